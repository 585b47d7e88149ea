"""Scores how well a VPEM run and `pcem` recover vein patterns that no training has seen.

python benchmarks/vpem_recovery.py RUN [--count 200] [--ink 2.5]

The overlap is Dice's, with each method marking as many pixels as the true pattern has, so neither
its threshold nor its grey scale counts. The correlation is with the true ink, and `pcem` gives the
better of its mask and its energy. For each figure `pcem` gets its best preset and image size.
"""

import argparse
import itertools
from pathlib import Path

import torch
from torch import Tensor

from fastpalm.models.images import at_size
from fastpalm.ops import crease_energy, pcem
from fastpalm.ops.options import PRESETS
from fastpalm.runs import load_model
from fastpalm.synth import vein_palms, vein_patterns
from fastpalm.train.recipes.vpem import VpemConfig, darkened

SIZE = 128
FAINTEST_INK = 0.1


def overlap(found: Tensor, ink: Tensor) -> float:
    truth = ink.flatten(1) > FAINTEST_INK
    best_first = truth.gather(1, found.flatten(1).argsort(descending=True))
    marked = torch.arange(SIZE**2) < truth.sum(1, keepdim=True)
    return ((best_first & marked).sum(1) / truth.sum(1)).mean().item()


def correlation(found: Tensor, ink: Tensor) -> float:
    centred = (x.flatten(1) - x.flatten(1).mean(1, keepdim=True) for x in (found, ink))
    return torch.cosine_similarity(*centred).mean().item()


def pcem_at_its_best(images: Tensor, ink: Tensor) -> tuple[float, float]:
    overlaps, correlations = [], []
    for preset, side in itertools.product(PRESETS, (128, 256, 512)):
        enlarged = at_size(images, side)
        energy, mask = (at_size(op(enlarged, preset=preset), SIZE) for op in (crease_energy, pcem))
        overlaps.append(overlap(energy, ink))
        correlations += [correlation(energy, ink), correlation(mask, ink)]
    return max(overlaps), max(correlations)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--ink", type=float, default=VpemConfig.ink, help="as the run had it")
    args = parser.parse_args()
    vpem, renderer = load_model(args.run, recipe="vpem"), load_model(args.run / "renderer")
    ids = -1 - torch.arange(args.count)  # training counts up from 0
    patterns = vein_patterns(ids, 0 * ids, size=SIZE)
    torch.manual_seed(0)
    sets = {
        "the run's renderer": torch.cat(
            [renderer(part) for part in darkened(patterns, args.ink).split(8)]
        ),
        "vein_palms": vein_palms(ids, 0 * ids, size=SIZE),
    }
    print("| Images by | Method | Overlap | Correlation |\n|---|---|---|---|")
    for name, images in sets.items():
        found, ink = 1 - torch.cat([vpem.patterns(part) for part in images.split(8)]), 1 - patterns
        scores = {
            "VPEM": (overlap(found, ink), correlation(found, ink)),
            "`pcem`": pcem_at_its_best(images, ink),
        }
        for method, figures in scores.items():
            print(f"| {name} | {method} | {figures[0]:.2f} | {figures[1]:.2f} |")


if __name__ == "__main__":
    main()
