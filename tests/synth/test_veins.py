import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from fastpalm.ops import Absorption, rasterize_vessels
from fastpalm.synth import growth, trees, trunks, vein_patterns, vein_strokes, vein_trees, veins
from fastpalm.synth.curves import on_border
from fastpalm.synth.randomness import Draws, identity_keys
from fastpalm.synth.vein_creases import vein_creases

COUNT = 120


@pytest.fixture(scope="module")
def forest():
    return vein_trees(range(COUNT))


def terminals_fed(parents):
    fed = np.zeros(len(parents), int)
    for node in set(np.flatnonzero(parents >= 0)) - set(parents):
        for _ in parents:
            if parents[node] < 0:
                break
            fed[node] += 1
            node = parents[node]
        assert node in (0, np.flatnonzero(parents < 0)[1]), "every terminal leads back to the wrist"
    return fed


def volume(junction, ends, fed):
    """Murray's law: a radius cubed is in proportion to the terminals fed."""
    radii = np.cbrt([fed + 1, fed, 1])
    return (radii**2 * np.linalg.norm(ends - junction, axis=1)).sum()


def test_trees_are_connected_and_radii_follow_the_terminals_fed(forest):
    for nodes, parents, radii in zip(
        forest.nodes, forest.parents.numpy(), forest.radii, strict=True
    ):
        fed = terminals_fed(parents)
        assert ((fed > 0) == (parents >= 0)).all()
        np.testing.assert_allclose(2 * radii, 0.27 * (1.5 + 0.08 * fed) * (fed > 0), rtol=1e-6)
        assert (nodes[np.flatnonzero(parents < 0)[:2], 1] <= 2).all()


def test_trees_have_the_size_of_the_releases(forest):
    vessels = (forest.parents >= 0).sum(1)
    assert vessels.float().mean() == pytest.approx(183, rel=0.02)
    assert forest.steps.diff(dim=2).norm(dim=3).sum((1, 2)).mean() == pytest.approx(980, rel=0.06)
    added = (vessels - torch.tensor([25, 24, 22, 21])[forest.layouts]) / 2
    assert added.unique().tolist() == list(range(70, 91))
    assert forest.layouts.bincount().min() > 18


def test_an_identity_jitters_its_trunk_and_its_finger_ends_less(forest):
    for index, layout in enumerate(trunks.LAYOUTS):
        size, tips = trunks.SIZES[index], 2 * len(layout.fingers)
        moves = (forest.nodes[forest.layouts == index].numpy() - trunks.NODES[index])[:, :size]
        assert np.abs(moves[:, :-tips]).max((0, 1)) == pytest.approx((3, 5, 7), rel=0.05)
        assert np.abs(moves[:, -tips:]).max((0, 1)) == pytest.approx((1.5, 2, 7), rel=0.05)


def test_vessels_wind_from_end_to_end_in_unit_steps(forest):
    cosines = []
    for row in range(4):
        nodes, parents = forest.nodes[row], forest.parents[row]
        for vessel in (parents >= 0).nonzero()[:, 0]:
            starts, ends = forest.steps[row, forest.vessels[row] == vessel].unbind(1)
            assert torch.equal(starts, torch.cat([nodes[parents[vessel]][None], ends[:-1]]))
            assert torch.equal(ends[-1], nodes[vessel])
            lengths = (ends - starts).norm(dim=1)
            assert (lengths[:-1] - 1).abs().le(1e-4).all()
            assert lengths[-1] <= 1 + 1e-4
            cosines.append(torch.cosine_similarity(ends - starts, nodes[vessel] - starts)[:-1])
    cosines = torch.cat(cosines)
    assert cosines.min() == pytest.approx(3**0.5 / 2, abs=1e-3)
    assert cosines.mean() == pytest.approx(1 - 0.5**2 / 3, abs=0.005)


def test_each_terminal_joins_its_nearest_vessel_where_the_blood_volume_is_least(forest):
    saved = []
    for row in range(3):
        nodes, parents = forest.nodes[row].double().numpy(), forest.parents[row].numpy().copy()
        # Takes the tree apart, the last terminal first.
        for tip in range(np.flatnonzero(parents >= 0)[-1], trunks.SIZES[forest.layouts[row]], -2):
            fork = tip - 1
            split, same_tip = np.flatnonzero(parents == fork)
            assert same_tip == tip
            parents[[split, fork, tip]] = parents[fork], -1, -1
            vessels = np.flatnonzero(parents >= 0)
            along = np.linspace(nodes[parents[vessels]], nodes[vessels], 200)
            distances = np.linalg.norm(along - nodes[tip], axis=2)
            own = distances[:, vessels == split]
            assert own.min() < distances.min() + 0.02

            ends, fed = nodes[[parents[split], split, tip]], terminals_fed(parents)[split]
            ours = volume(nodes[fork], ends, fed)
            assert ours <= volume(ends.mean(0), ends, fed) + 1e-3
            if np.linalg.norm(ends - nodes[fork], axis=1).min() > 1.001:
                best = minimize(volume, ends.mean(0), (ends, fed)).fun
                assert ours <= best + 1e-3
                saved.append(1 - ours / volume(along[own.argmin(), vessels == split], ends, fed))
    assert len(saved) > 50
    assert min(saved) > -1e-5
    assert np.mean(saved) > 0.005  # beside a junction on the vessel itself


@given(
    st.lists(st.integers(-40, 40), min_size=9, max_size=9),
    st.integers(1, 100),
    st.sampled_from([0.05, 1]),
)
def test_a_junction_is_the_optimum_or_stops_at_an_arm_of_one(numbers, fed, scale):
    ends = (np.reshape(numbers, (3, 3)) * scale).astype(np.float32)
    best = growth.least_volume(ends, growth.COTANGENTS[fed])
    searched = minimize(volume, ends.mean(0), (ends, fed), method="Nelder-Mead").fun
    assert volume(best, ends, fed) <= min(searched, *(volume(e, ends, fed) for e in ends)) + 1e-2
    junction = growth.junction(ends, growth.COTANGENTS[fed])
    shortest, at_first = (np.linalg.norm(ends - p, axis=1).min() for p in (junction, ends.mean(0)))
    assert shortest >= min(at_first, 1) - 1e-2
    assert shortest <= 1 + 1e-2 or np.allclose(junction, best, atol=1e-4)


def test_a_tree_grows_once_however_many_samples_it_has(monkeypatch):
    grown = []
    monkeypatch.setattr(trees, "grow", lambda *a: grown.append(len(a[0])) or growth.grow(*a))
    vein_patterns([4, 9, 4, 4, 9], range(5), size=8)
    assert grown == [2]


def test_skin_spans_the_papers_table():
    skin = vein_trees(range(600)).skin
    table = [
        (0.085, 0.145),
        (0.015, 0.015),
        (1.31, 3.31),
        (0.008, 0.43),
        (0.0025, 0.02),
        (0.15, 0.3),
    ]
    for field, (low, high) in zip(skin, table, strict=False):
        assert (field.min(), field.max()) == pytest.approx(
            (low, high), abs=(high - low) * 0.02 + 1e-8
        )
    effective = torch.tensor(Absorption()) / torch.tensor([140, 100, 80, 10])
    assert skin.gain.min() * effective == pytest.approx([0.004] * 4, abs=1e-4)
    assert skin.gain.max() * effective == pytest.approx([0.01] * 4, abs=1e-4)


def test_contrast_differs_between_identities_and_holds_within_one(device):
    ids, samples = torch.cartesian_prod(torch.arange(32), torch.arange(6)).T
    grey = vein_patterns(ids, samples, creases=False, device=device).cpu().reshape(32, 6, -1) * 255
    inked = grey < 245
    medians = grey.where(inked, torch.nan).nanmedian(2).values
    assert medians.mean(1).std() > 15
    assert medians.std(1).mean() < 3
    assert 165 < medians.mean() < 213  # the release's range


def test_veins_cover_about_as_much_as_the_releases():
    # Those are resampled pictures with 11-17% darker than 245, so edges count for much: sharp ones
    # fall just short of that range, and softened ones lie within it.
    sharp = vein_patterns(range(64), [0] * 64, creases=False)
    soft = torch.nn.functional.avg_pool2d(sharp, 3, 1)
    assert (
        0.10 < (sharp < 245 / 255).float().mean() < 0.11 < (soft < 245 / 255).float().mean() < 0.17
    )


def test_other_coefficients_change_the_contrast_alone():
    usual, clear = (
        vein_strokes([0, 1], [0, 0], absorption=a) for a in (Absorption(), Absorption(0, 0, 0, 0))
    )
    assert torch.equal(usual.control, clear.control)
    assert (clear.darkness == 1).all()
    assert usual.darkness.median() < 0.7


def test_a_sample_drops_whole_vessels(forest):
    strokes = vein_strokes(range(COUNT), [0] * COUNT, creases=False)
    shown = torch.zeros_like(forest.radii).scatter_add(
        1, forest.vessels, (strokes.widths > 0).float()
    )
    steps = torch.zeros_like(shown).scatter_add(1, forest.vessels, torch.ones_like(strokes.widths))
    assert ((shown == 0) | (shown == steps)).all()
    assert (shown == 0)[forest.parents >= 0].float().mean() == pytest.approx(0.07, abs=0.006)


def test_the_roi_is_the_upright_palm_turned_clockwise_and_cut():
    views = veins._views(np.arange(4), Draws(identity_keys(0, "", np.arange(4)), 1))
    rois = [(26, -0.8, -2.3, 49), (26, -1.8, 3.2, 49), (14, 0.2, -2.7, 45), (20, -3.1, 2.5, 50)]
    for view, (degrees, right, down, side) in zip(views, rois, strict=True):
        turn = cv2.getRotationMatrix2D((35, 40), -degrees, 1)
        for x, z in ((35, 40), (10, 70), (60, 25)):
            expected = (turn @ (x, 80 - z, 1) - (35 + right, 40 + down)) / side + 0.5
            assert (view @ (x, z, 0, 1))[:2] == pytest.approx(expected, abs=1e-3)
        assert (view @ (35, 40, 5, 1))[2] == pytest.approx(1.8, abs=1e-3)
        assert 0 < abs(view[2, 0]) < 0.1 * np.sin(np.radians(2))


def test_the_perspective_moves_each_corner_as_stated():
    matrices = veins._perspectives(Draws(identity_keys(0, "", np.arange(3000)), 10))
    square = np.array([[(0, 0), (1, 0), (1, 1), (0, 1)]], float)
    moves = np.concatenate([cv2.perspectiveTransform(square, m) - square for m in matrices]) * 256
    inward = moves * (1 - 2 * square)
    np.testing.assert_allclose(inward.min(0), -9, atol=1)
    np.testing.assert_allclose(inward.max(0), 13, atol=1)


def test_three_black_creases_lie_over_the_veins_and_are_partly_erased():
    u = np.array([0.25, 1.25, 2.25, 3.25])[:, None]
    assert on_border(u).tolist() == [[0.25, 0], [1, 0.25], [0.75, 1], [0, 0.75]]
    creases = vein_creases(np.zeros(500, np.int64), np.arange(500), 0, torch.device("cpu"))
    assert (creases.control == creases.control[0]).all()
    widths = creases.widths.unique() * 256
    assert len(widths) == 4
    assert 3.2 <= widths[1] < widths[3] <= 3.75
    assert 0.6 < (creases.widths == 0).any(1).float().mean() < 0.93
    both, bare = (vein_patterns(range(8), [0] * 8, creases=drawn) for drawn in (True, False))
    assert (both <= bare).all()
    assert both.min() == 0 < bare.min()


def test_a_tree_goes_straight_into_the_op(device):
    tree = vein_trees([7], device=device)
    view = torch.tensor([[[3.0, 0, 0, 20], [0, -3, 0, 250], [0, 0, 0.1, 1.3]]], device=device)
    image = rasterize_vessels(tree.steps, tree.radii.gather(1, tree.vessels), view, tree.skin, 256)
    components, _ = cv2.connectedComponents((image[0, 0] > 0).byte().cpu().numpy())
    assert components - 1 in (1, 2)  # two trees, which may cross


def test_off_the_cpu_geometry_is_made_with_nothing_read_back():
    strokes, expected = (vein_strokes([1, 1, 2], [0, 1, 2], device=d) for d in ("meta", "cpu"))
    assert strokes.control.is_meta
    assert strokes.control.shape == expected.control.shape
