from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage

from fastpalm.ops.cpu import instruction_sets, use_instruction_set
from fastpalm.synth import Strokes, crease_strokes, paper


def segments(device="cpu"):
    control = torch.rand(2, 5, 2, 2, generator=torch.Generator().manual_seed(0))
    return Strokes(control.to(device), torch.full((2, 5), 0.02, device=device))


def test_an_affine_warp_moves_the_picture(device):
    strokes = crease_strokes([1, 2], [0, 0], device=device)
    matrices = torch.tensor([[[-1.0, 0, 1], [0, 1, 0]], [[0, -1, 1], [1, 0, 0]]], device=device)
    before, after = strokes.draw(), strokes.warped(matrices).draw()
    expected = torch.stack([before[0].flip(2), before[1].rot90(-1, (1, 2))])
    torch.testing.assert_close(after, expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(strokes.warped(3 * matrices).widths, 3 * strokes.widths)


def test_a_perspective_warp_agrees_with_opencv_and_widths_follow_its_scale(device):
    strokes, matrix = segments(device), np.array([[1.2, 0.1, 0], [-0.2, 0.9, 0.1], [0.3, -0.2, 1]])
    warped = strokes.warped(torch.tensor(matrix, device=device).expand(2, 3, 3))

    def mapped(shift):
        points = strokes.control.cpu().double().numpy() + shift
        return cv2.perspectiveTransform(points.reshape(1, -1, 2), matrix).reshape(points.shape)

    np.testing.assert_allclose(warped.control.cpu(), mapped(0), atol=1e-6)
    jacobian = np.stack(
        [(mapped(1e-6 * axis) - mapped(0))[:, :, 0] / 1e-6 for axis in np.eye(2)], -1
    )
    np.testing.assert_allclose(
        warped.widths.cpu(), 0.02 * np.linalg.det(jacobian) ** 0.5, rtol=1e-4
    )


def test_a_matrix_or_marks_of_the_wrong_shape_are_named():
    with pytest.raises(ValueError, match=r"blurred must be \(2,\) torch.bool on cpu"):
        replace(segments(), blurred=torch.tensor([True])).draw()
    with pytest.raises(ValueError, match=r"matrix must have shape \(2, 3, 3\)"):
        segments().warped(torch.eye(3))


def ink_and_its_picture(size, taps):
    ink = torch.rand(3, 1, size, size, generator=torch.Generator().manual_seed(0))
    ink[2] = 1
    expected = ink.double().numpy()
    window = np.outer(taps, taps)[None, None] / sum(taps) ** 2
    expected[1:] = ndimage.correlate(expected[1:], window, mode="nearest")
    return ink, torch.tensor([False, True, True]), torch.from_numpy(1 - expected).float()


BOXES = [(1, [1, 1, 1]), (150, [1, 1, 1]), (21, [0.25, 1, 0.25]), (40, [0.5, 1, 1, 1, 1, 1, 0.5])]


@pytest.mark.parametrize("differentiable", [False, True])
@pytest.mark.parametrize(("size", "taps"), [*BOXES, (1024, [1, 1, 1]), (30, [1] * 13)])
def test_the_blur_is_a_mean_over_a_box(device, size, taps, differentiable):
    ink, blurred, expected = ink_and_its_picture(size, taps)
    ink = ink.to(device).requires_grad_(differentiable)
    picture = paper.on_paper(ink, blurred.to(device), sum(taps))
    torch.testing.assert_close(picture.cpu(), expected, atol=3e-6, rtol=0)
    assert picture.min() >= 0


@pytest.mark.parametrize("taps", [[1, 1, 1], [0.5, 1, 1, 1, 0.5]])
def test_every_instruction_set_blurs_alike_at_every_small_size(taps):
    for size in range(1, 40):
        ink, blurred, expected = ink_and_its_picture(size, taps)
        pictures = []
        for name in instruction_sets():
            with use_instruction_set(name):
                pictures.append(paper.on_paper(ink.clone(), blurred, sum(taps)))
        assert all(torch.equal(picture, pictures[0]) for picture in pictures)
        torch.testing.assert_close(pictures[0], expected, atol=3e-6, rtol=0)


@pytest.mark.parametrize(("size", "taps"), BOXES)
def test_the_triton_blur_is_a_mean_over_a_box(size, taps):
    pytest.importorskip("triton")
    from fastpalm.kernels.triton.paper import on_paper

    device = "cuda" if torch.cuda.is_available() else "cpu"
    ink, blurred, expected = ink_and_its_picture(size, taps)
    box = torch.from_numpy(paper._box(sum(taps)).host)
    picture = on_paper(ink.to(device), blurred.to(device), box.to(device))
    torch.testing.assert_close(picture.cpu(), expected, atol=3e-6, rtol=0)
    assert picture.min() >= 0
