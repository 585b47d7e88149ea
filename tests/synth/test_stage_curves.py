"""The curves that PCE-Palm's first stage starts from."""

import numpy as np
import pytest
import torch

from fastpalm.synth import crease_patterns
from fastpalm.synth.stage_curves import identity_curves


def drawn(family, ids):
    return identity_curves(family, np.array(ids), seed=3, size=128, device="cpu")


@pytest.mark.parametrize("family", ["bezier", "polynomial"])
def test_a_family_gives_its_first_sample(family):
    expected = crease_patterns([4, 9], [0, 0], seed=3, size=128, family=family)
    assert torch.equal(drawn(family, [4, 9]), expected)


def test_without_templates_three_lines_leave_the_top_left_corner():
    pictures = drawn("no-templates", range(40))[:, 0]
    assert torch.equal(pictures[7], drawn("no-templates", [7])[0, 0])
    heads = pictures[:, 0, :28], pictures[:, :34, 0], pictures[:, 24:66, 0]
    tails = pictures[:, 24:79, -1], pictures[:, -1, 24:92]
    assert all((ends.amin(1) < 0.3).all() for ends in (*heads, *tails))
