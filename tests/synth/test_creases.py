import numpy as np
import pytest
import torch

from fastpalm.synth import crease_patterns, crease_strokes
from fastpalm.synth.bezier_creases import sample_bezier_creases
from fastpalm.synth.curves import blossom, control_point
from fastpalm.synth.polynomial_creases import sample_quartics
from fastpalm.synth.randomness import Draws, identity_keys
from fastpalm.synth.strands import walk_strands

COUNT = 4000


@pytest.fixture(scope="module")
def palms():
    return crease_strokes(range(COUNT), [0] * COUNT)


def fills(values, low, high, slack):
    return abs(values.min() - low) <= slack and abs(values.max() - high) <= slack


def test_all_five_templates_are_equally_likely(palms):
    distal, proximal, thenar, fourth = (palms.widths[:, :4] > 0).T
    assert (proximal & thenar).all()
    reach, head = palms.control[:, 1, 2, 0], palms.control[:, 3, 0]
    plain = distal & ~fourth
    templates = {
        "normal": (plain & (reach < 0.805), 0.45, 0.8),
        "simian": (~distal & ~fourth, 0.89, 1),
        "sydney": (plain & (reach > 0.805), 0.81, 1),
        "bridge": (distal & fourth & (head[:, 1] < 0.25), 0.54, 1),
        "fork": (distal & fourth & (head[:, 1] > 0.25), 0.43, 0.52),
    }
    assert (sum(chosen for chosen, *_ in templates.values()).int() == 1).all()
    for chosen, low, high in templates.values():
        assert chosen.float().mean() == pytest.approx(0.2, abs=0.02)
        assert fills(reach[chosen], low, high, 0.02)


def test_every_principal_crease_is_drawn_the_bridge_and_fork_too(palms):
    images = crease_patterns(range(40), [0] * 40)
    middles = (palms.control[:40, :4] * torch.tensor([0.25, 0.5, 0.25])[:, None]).sum(2)
    image, crease = palms.widths[:40, :4].nonzero().T
    x, y = (middles[image, crease] * 256).long().T
    assert (crease == 3).sum() > 8
    assert images[image, 0, y, x].max() < 0.02


def test_principal_creases_bend_as_a_palms_do(palms):
    head, middle, tail = palms.control[:, :3].unbind(2)
    bend = middle - (head + tail) / 2
    assert (bend[:, 0, 1] >= 0).all()  # the distal crease sags,
    assert (bend[:, 1, 1] < 0).all()  # the proximal one arches,
    assert (bend[:, 2, 0] > 0).all()  # and the thenar one goes round the thumb


def test_widths_wrinkles_and_blur_fill_their_ranges(palms):
    principal, wrinkles = palms.widths[:, :4] * 256, palms.widths[:, 4:] * 256
    assert fills(principal[principal > 0], 4.8, 5.6, 0.01)
    assert fills(wrinkles[wrinkles > 0], 1.25, 1.5, 0.01)
    assert (wrinkles > 0).sum(1).unique().tolist() == list(range(5, 15))
    lengths = (palms.control[:, 4:, 2] - palms.control[:, 4:, 0]).norm(dim=2)
    assert fills(lengths, 0.1, 0.5, 10 * 2**0.5 / 256)
    assert palms.blurred.float().mean() == pytest.approx(0.8, abs=0.02)


def test_a_sample_moves_the_wrinkles_alone(palms):
    other = crease_strokes(range(COUNT), [1] * COUNT)
    assert torch.equal(other.control[:, :4], palms.control[:, :4])
    assert torch.equal(other.widths > 0, palms.widths > 0)
    assert fills((other.control - palms.control)[:, 4:, ::2] * 256, -10, 10, 0.2)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_torch_samples_the_bits_that_the_host_does(device, count):
    ids, samples = np.arange(count) - 5, np.arange(count) % 7
    ours = sample_bezier_creases(
        torch.tensor(ids, device=device), torch.tensor(samples, device=device), 9
    )
    for tensor, array in zip(ours, sample_bezier_creases(ids, samples, 9), strict=True):
        np.testing.assert_array_equal(tensor.cpu().numpy(), array, strict=True)


def test_sampling_on_a_device_reads_nothing_back():
    ids = torch.arange(5, device="meta")
    assert sample_bezier_creases(ids, ids, 0)[0].shape == (5, 18, 3, 2)


def test_control_points_and_parts_of_curves_worked_by_hand():
    head, tail = np.array([1.0, 2.0]), np.array([5.0, 0.0])
    middle = control_point(head, tail, 0.25, 0.5)
    assert middle.tolist() == [4 - 0.5 * 2, 0.5 + 0.5 * -4]
    assert blossom(head, middle, tail, 0.5, 0.5).tolist() == [3, -0.25]
    assert blossom(head, middle, tail, 0, 0.5).tolist() == [2, 0.25]


@pytest.mark.parametrize("variance", [1, 0.25])
def test_quartics_have_the_published_spread(variance):
    quartics, ends = sample_quartics(Draws(identity_keys(0, "", np.arange(40_000)), 21), variance)
    assert quartics.mean(0)[:, 4] == pytest.approx([-0.467, 0.154, 0.545], abs=0.005)
    covariance = np.cov(quartics[:, 0, :2].T) / variance
    expected = [[1.201**2, 1.201 * 1.462], [1.201 * 1.462, 1.462**2 + 0.877**2]]
    np.testing.assert_allclose(covariance, expected, rtol=0.03)
    assert abs(np.corrcoef(quartics[:, 0, 0], quartics[:, 1, 0])[0, 1]) < 0.02
    np.testing.assert_allclose(ends.std(0), [(0, 0.196), (0, 0.234), (0.044, 0.193)], rtol=0.03)


def test_less_variance_makes_identities_more_alike():
    def likeness(variance):
        images = crease_patterns(
            range(48), [0] * 48, size=24, family="polynomial", variance=variance
        )
        return torch.corrcoef(images.flatten(1)).mean()

    assert likeness(0) > likeness(0.25) > likeness(1) > likeness(4)


def test_strands_follow_their_curves_in_steps_of_a_hundredth():
    curves = np.array(
        [[[0, 0, -0.5, -1, -0.2], [0, 0, 0, 0.5, 0], [0.3, 0, 0.2, -0.4, 0.3]]], np.float32
    )
    ends = np.array([[(-1, 0.3), (-1, 0.7), (1, -0.4)]], np.float32)
    labels, none = np.arange(12, dtype=np.float32)[None], np.zeros((1, 2, 0, 2), np.float32)
    points, strand = walk_strands(
        np.array([1]), curves, ends, labels.reshape(1, 3, 4) * 0, labels, none, labels[:, :0]
    )
    turns = []
    for label in range(12):
        curve, (first, last) = np.poly1d(curves[0, label // 4]), ends[0, label // 4]
        x, y = points[0][:, strand[0] == label].astype(float)
        x, y = 2 * x - 1, 1 - 2 * y
        assert (x[0, 0], x[-1, 1]) == pytest.approx((first, last), abs=0.01)
        np.testing.assert_array_equal(x[1:, 0], x[:-1, 1])
        np.testing.assert_allclose(np.hypot(np.diff(x), np.diff(y)), 0.01, atol=1e-5)
        angle = np.arctan(curve.deriv()(x[:, 0]))
        aside = (y[:, 0] - curve(x[:, 0])) * np.cos(angle)
        sense = -np.sign(first)
        turn = np.arctan2(sense * np.diff(y), sense * np.diff(x))[:, 0] - angle
        astray = np.abs(aside) > 0.0101
        assert np.abs(aside).max() < 0.02
        assert ((turn * aside * sense)[astray] < 1e-6).all()
        turns.extend(turn[np.abs(aside) < 0.0099])
    assert np.std(turns) == pytest.approx(0.3, rel=0.06)


def test_polynomial_palms_have_their_wrinkles_and_about_five_percent_of_ink():
    strokes = crease_strokes(range(200), [0] * 200, family="polynomial")
    assert (strokes.widths[:, :8] > 0).sum(1).unique().tolist() == [4, 5, 6, 7, 8]
    way = strokes.control[:, :8, 1] - strokes.control[:, :8, 0]
    assert fills(way.norm(dim=2), 0.1 * 0.95, 0.3 * 1.05, 0.005)
    assert (way[..., 1] < 0).float().mean() == pytest.approx(0.5, abs=0.06)
    assert 1 - strokes.draw().mean() == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "spline"}, "family must be one of 'bezier', 'polynomial'"),
        ({"family": "polynomial", "variance": -1}, "variance must be from 0 to 100"),
        ({"family": "polynomial", "variance": float("nan")}, "variance must be from 0 to 100"),
        ({"variance": 0.5}, "variance belongs to family='polynomial'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        crease_patterns([0], [0], **options)


def test_the_largest_variance_gives_finite_pictures():
    images = crease_patterns(range(64), [0] * 64, size=32, family="polynomial", variance=100)
    assert images.isfinite().all()
