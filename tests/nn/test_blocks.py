import copy

import pytest
import torch
from torch import nn

from fastpalm import ops
from fastpalm.nn import LFEB, PCEM
from tests.ops.line_cases import noise


def test_modules_pass_their_options_on():
    x = noise((2, 3, 20, 24))
    options = {"kernel_size": 5, "directions": 6, "dilation": 3, "polarity": "dark"}
    assert torch.equal(LFEB(3, **options)(x), ops.lfeb(x, torch.ones(3), **options))
    options = {"fraction": 0.3, "preset": "release-labels"}
    assert torch.equal(PCEM(**options)(x), ops.pcem(x, **options))


def test_scale_is_all_the_state_there_is():
    model = nn.Sequential(LFEB(3), PCEM())
    assert list(model.state_dict()) == ["0.scale"]
    assert not any(isinstance(module, nn.Conv2d) for module in model.modules())
    copied = copy.deepcopy(model).bfloat16()
    copied(noise((1, 3, 16, 16), dtype=torch.bfloat16)).sum().backward()
    assert copied[0].scale.grad.all()


def test_bad_options_fail_at_construction():
    with pytest.raises(ValueError, match="kernel_size"):
        LFEB(3, kernel_size=4)
    with pytest.raises(ValueError, match="fraction"):
        PCEM(10)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.trace")
def test_a_traced_or_exported_block_may_be_cast():
    x = noise((2, 3, 12, 14))
    expected = LFEB(3).bfloat16()(x.bfloat16())
    for block in (torch.jit.trace(LFEB(3), x), torch.export.export(LFEB(3), (x,)).module()):
        assert torch.equal(block.bfloat16()(x.bfloat16()), expected)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lfeb, self.conv, self.pcem = LFEB(2, polarity="dark"), nn.Conv2d(2, 1, 3), PCEM()

    def forward(self, x):
        features = self.conv(self.lfeb(x))
        mirrored = ops.line_energy(x, kernel_size=5, directions=4, padding="reflect")
        return features, self.pcem(features), mirrored, ops.binarize_top(x, 0.123456789)


@pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_onnx_gives_the_same_output(tmp_path, dynamo):
    runtime = pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    model, path = Model().eval(), tmp_path / "model.onnx"
    free = torch.export.Dim.DYNAMIC
    sizes = (
        {"dynamic_shapes": ({0: free, 2: free, 3: free},)}
        if dynamo
        else {"dynamic_axes": {"x": [0, 2, 3]}}
    )
    torch.onnx.export(
        model, (noise((2, 2, 24, 30)),), path, input_names=["x"], dynamo=dynamo, **sizes
    )
    x = noise((4, 2, 61, 39), 1)
    x[2], x[3, :, 5, 5] = 0.4, torch.nan
    outputs = runtime.InferenceSession(path).run(None, {"x": x.numpy()})
    for actual, expected in zip(map(torch.from_numpy, outputs), model(x), strict=True):
        torch.testing.assert_close(actual[:3], expected[:3], rtol=0, atol=1e-5)
        assert actual[3].isnan().any()
