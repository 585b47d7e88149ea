"""Measures how PCE-Palm's images follow their patterns, and how one identity's samples differ.

python benchmarks/pce_following.py CREASES_RUN TEXTURE_RUN [--count 200]

Each correlation stands beside the same with another identity's picture.
"""

import argparse

import numpy as np
import torch
from torch import Tensor

from fastpalm.generate.pce import PceSampling, PceStream
from fastpalm.generate.poses import half_mirrored
from fastpalm.models.images import at_size
from fastpalm.models.pce_images import crease_masks
from fastpalm.runs import load_model
from fastpalm.synth.stage_curves import identity_curves


def compare(name: str, first: Tensor, second: Tensor) -> None:
    first, second = (x.flatten(1) - x.flatten(1).mean(1, keepdim=True) for x in (first, second))
    own, other = (torch.cosine_similarity(first, second.roll(by, 0)).mean() for by in (0, 1))
    print(f"| {name} | {own:.2f} | {other:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("creases")
    parser.add_argument("texture")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    creases = load_model(args.creases, recipe="pce-creases")
    texture = load_model(args.texture, recipe="pce-texture")
    posed, still = (PceStream(creases, texture, 1, PceSampling(pose=x)) for x in (True, False))
    ids, size = np.arange(args.count), posed.size

    def found(images: Tensor) -> Tensor:
        return 1 - at_size(crease_masks(images, texture.spec.labels), size)

    curves = identity_curves(creases.spec.family, ids, seed=1, size=size, device="cpu")
    first, second = still(ids, 0 * ids), still(ids, 0 * ids + 1)
    print("| Correlation of | Same identity | Another |\n|---|---|---|")
    compare("curves and PCE image", half_mirrored(curves, 1, ids), still.patterns(ids, 0 * ids))
    compare("PCE image and `pcem` of the palm", posed.patterns(ids, ids), found(posed(ids, ids)))
    compare("`pcem` of two samples in one pose", found(first), found(second))
    apart = [255 * (first - second.roll(by, 0)).abs().mean() for by in (0, 1)]
    print(
        "\nTwo samples in one pose differ by {:.0f} grey levels, two palms by {:.0f}".format(*apart)
    )


if __name__ == "__main__":
    main()
