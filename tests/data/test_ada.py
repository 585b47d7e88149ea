import math

import numpy as np
import pytest
import scipy.ndimage
import torch
from scipy.spatial.transform import Rotation
from torch.utils._python_dispatch import TorchDispatchMode

from fastpalm.data.ada import Ada, augmented
from fastpalm.data.crops import random_crops


def turn(angle):
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def oracle(image, amounts):
    """The changes one after another as matrices, in pixels from the centre, and SciPy's warp."""
    mirror, quarters, *jump, invert, angle, hue, dx, dy = amounts[:9]
    brightness, zoom, aspect, contrast, saturation = amounts[9:]
    side = image.shape[-1]
    jump = [round((draw if draw < 0.5 else draw - 1) * side / 4) for draw in jump]
    forward = shift(-(side - 1) / 2, -(side - 1) / 2)
    for change in (
        np.diag([-1 if mirror >= 1 else 1, 1, 1]),
        turn(int(quarters) * math.pi / 2),
        shift(*jump),
        np.diag([2**zoom, 2**zoom, 1]),
        turn(angle),
        np.diag([2**aspect, 2**-aspect, 1]),
        shift(dx * side + (side - 1) / 2, dy * side + (side - 1) / 2),
    ):
        forward = change @ forward
    back = np.linalg.inv(forward)
    planes = [scipy.ndimage.affine_transform(x.T, back, order=1, mode="reflect").T for x in image]
    axis = np.ones(3) / math.sqrt(3)
    grey = np.outer(axis, axis)
    colour = np.eye(3) - 2 * grey * (invert >= 1)
    colour = Rotation.from_rotvec(axis * hue).as_matrix() @ colour
    colour = (grey + (np.eye(3) - grey) * 2**saturation) @ colour
    pixels = (np.broadcast_to(planes, (3, side, side)) + brightness) * 2**contrast
    return np.tensordot(colour, pixels, 1)[: len(image)]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("p", [0.3, 1])
def test_it_equals_the_changes_made_one_after_another(channels, p):
    torch.manual_seed(0)
    images, amounts = torch.rand(24, channels, 16, 16) * 2 - 1, Ada(p).draw(24)
    with torch.autocast("cpu"):
        found = augmented(images, amounts)
    wanted = [oracle(x.double().numpy(), a.tolist()) for x, a in zip(images, amounts, strict=True)]
    np.testing.assert_allclose(found, wanted, atol=2e-4)


def test_each_change_fires_with_probability_p_at_its_strength():
    torch.manual_seed(0)
    amounts = Ada(0.3).draw(40_000).numpy()
    fired = amounts != 0
    np.testing.assert_allclose(fired.mean(0), 0.3, atol=0.01)
    together = np.argwhere(np.triu(np.corrcoef(fired.T), 1) > 0.03)
    assert together.tolist() == [[2, 3], [7, 8]]
    drawn = np.ma.masked_array(amounts, ~fired)
    np.testing.assert_allclose(drawn[:, :7].max(0), [2, 4, 1, 1, 2, math.tau, math.tau], 0.01)
    np.testing.assert_allclose(drawn[:, 7:].std(0), [0.125, 0.125, 0.2, 0.2, 0.2, 0.5, 1], 0.03)


@pytest.mark.parametrize("adaptive", [False, True])
def test_at_p_0_it_changes_nothing(adaptive):
    images = torch.rand(4, 3, 16, 16)
    torch.testing.assert_close(Ada(0, adaptive)(images), images)


def test_the_gradient_is_the_adjoint():
    torch.manual_seed(0)
    images, amounts = torch.rand(4, 3, 8, 8, requires_grad=True), Ada(1).draw(4)
    weights, change = torch.randn(2, 4, 3, 8, 8)
    (gradient,) = torch.autograd.grad(augmented(images, amounts), images, weights)
    moved = augmented(images + change, amounts) - augmented(images, amounts)
    torch.testing.assert_close(
        (moved * weights).sum(), (gradient * change).sum(), atol=1e-3, rtol=0
    )


def test_p_moves_every_fourth_step_towards_the_target():
    ada, sure = Ada(0.3, adaptive=True), torch.ones(50, 1, 3, 3)
    seen = []
    for scores in [sure] * 7 + [sure * 0.4] * 5:  # mean signs of 1, 0.5 and -1
        ada.observe(scores)
        seen.append(float(ada.p))
    assert seen == pytest.approx([0.3] * 3 + [0.3004] * 4 + [0.3] * 4 + [0.2996])
    for _ in range(4):
        ada.observe(sure, images=10**6)
    assert ada.p == 1
    fixed = Ada(0.25)
    for _ in range(4):
        fixed.observe(sure)
    assert fixed.p == 0.25


def test_a_graph_can_replay_it():
    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            calls[-1].append(func.__name__.partition(".")[0])
            return func(*args, **(kwargs or {}))

    ada, images, calls = Ada(0.3, adaptive=True), torch.rand(2, 3, 10, 10), []
    for _ in range(5):
        calls.append([])
        with Calls():
            ada.observe(ada(random_crops(images, 8, True)))
    assert all(step == calls[0] for step in calls)
    assert not {"_local_scalar_dense", "lift_fresh", "nonzero"} & set(calls[0])


@pytest.mark.parametrize("mirror", [False, True])
def test_crops_are_windows_at_every_place(mirror, device):
    torch.manual_seed(0)
    image = torch.arange(2 * 5 * 6, device=device).view(2, 5, 6)
    windows = [image[:, y : y + 4, x : x + 4] for y in range(2) for x in range(3)]
    windows += [window.flip(2) for window in windows if mirror]
    crops = random_crops(image.expand(300, -1, -1, -1), 4, mirror)
    assert torch.equal(crops.unique(dim=0), torch.stack(windows).unique(dim=0))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="from 0 to 1, got nan"):
        Ada(math.nan)
    with pytest.raises(ValueError, match="1 or 3"):
        Ada()(torch.zeros(1, 2, 4, 4))
    with pytest.raises(ValueError, match="crop of 5 does not fit"):
        random_crops(torch.zeros(1, 1, 4, 6), 5, True)
