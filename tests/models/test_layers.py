import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from fastpalm.models.images import local_means
from fastpalm.models.layers import Doubling, channels_last


@pytest.mark.parametrize(("after", "bias"), [(1, False), (3, True), (8, True)])
def test_doubling_is_the_transposed_convolution(device, after, bias):
    layer = Doubling(5, after, bias).to(device, torch.float64, memory_format=torch.channels_last)
    x = torch.randn(2, 5, 3, 7, dtype=torch.float64, device=device, requires_grad=True)
    results = [
        (out, *torch.autograd.grad(out.square().sum(), [x, *layer.parameters()]))
        for out in (layer(x), F.conv_transpose2d(x, layer.weight, layer.bias, 2, 1))
    ]
    torch.testing.assert_close(*results)
    assert layer(x[:0]).shape == (0, after, 6, 14)


@pytest.mark.parametrize("channels", [1, 3])
def test_local_means_of_channels_last_images_have_the_right_gradient(device, channels):
    x = torch.rand(2, channels, 6, 7, dtype=torch.float64)
    sums, counts = (ndimage.uniform_filter(y, (1, 1, 3, 3), mode="constant") for y in (x, x**0))
    x = channels_last(x.to(device)).requires_grad_()
    expected = torch.tensor(sums / counts)[..., ::2, ::2]
    torch.testing.assert_close(local_means(x, 3, 2).cpu(), expected)
    assert torch.autograd.gradcheck(lambda y: local_means(y, 3, 2), x, fast_mode=True)
