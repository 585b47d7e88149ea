"""Times `verification` beside scikit-learn, checks it on a large set, and times the code matcher.

python benchmarks/verification.py peer     [--count 10000] [--width 512]
python benchmarks/verification.py large    [--count 60000] [--width 512]
python benchmarks/verification.py matcher  [--count 4000]
"""

import argparse
import math
import resource
import sys
import time

import numpy as np
import torch

from fastpalm.metrics import CodeMatcher, verification


def embeddings(count: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Ten noisy samples of each identity, in a random order."""
    torch.manual_seed(0)
    labels = torch.randperm(count) // 10
    return torch.randn(count // 10 + 1, width)[labels].add_(
        torch.randn(count, width), alpha=2
    ), labels


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def peer(count: int, width: int, device: str) -> None:
    from sklearn.metrics import roc_curve

    x, labels = embeddings(count, width)

    def with_scikit_learn():
        unit, upper = torch.nn.functional.normalize(x), ~np.tri(count, dtype=bool)
        scores, same = (unit @ unit.T).numpy(), (labels[:, None] == labels).numpy()
        return roc_curve(same[upper], scores[upper], drop_intermediate=False)

    runs = [timed(lambda: verification(x.to(device), labels)) for _ in range(3)]
    result, ours = runs[0][0], sorted(seconds for _, seconds in runs)[1]
    (fars, tars, _), theirs = timed(with_scikit_learn)
    for far, tar in result.tar.items():
        assert tar is None or abs(tars[fars <= far][-1] - tar) < 1e-4
    print(f"fastpalm {ours:.2f} s, roc_curve {theirs:.2f} s: {theirs / ours:.1f}x")


def large(count: int, width: int, device: str) -> None:
    x, labels = (tensor.to(device) for tensor in embeddings(count, width))
    result, seconds = timed(lambda: verification(x, labels))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    pairs = result.genuine_pairs + result.impostor_pairs
    print(f"{pairs:,} pairs in {seconds:.1f} s; the process's peak is {peak / 1e9:.2f} GB")

    # The definition, checked by plain counting on the scores at or above the lowest threshold.
    thresholds = {far: score for far, score in result.thresholds.items() if score is not None}
    unit, lowest = torch.nn.functional.normalize(x.double()), min(thresholds.values())
    high, alike = [], []
    for top in range(0, count, 256):
        scores = (unit[top : top + 256] @ unit[top:].T).triu_(1)
        rows, columns = (scores > lowest - 1e-6).nonzero().T
        high.append((scores[rows, columns] * 2**30).round() / 2**30)
        alike.append(labels[top + rows] == labels[top + columns])
    scores, same = torch.cat(high), torch.cat(alike)
    impostors = scores[~same].sort(descending=True).values
    for far, threshold in thresholds.items():
        assert impostors[math.floor(far * result.impostor_pairs + 1e-6)] == threshold
        assert int((scores[same] > threshold).sum()) / result.genuine_pairs == result.tar[far]
    print(f"Thresholds and TARs equal a plain count: {result.tar}")


def matcher(count: int, _width: int, device: str) -> None:
    """Its time does not depend on what the images show."""
    torch.manual_seed(0)
    images = torch.randint(256, (count, 1, 128, 128), dtype=torch.uint8, device=device)
    order, codes = torch.arange(count), CodeMatcher()
    result, seconds = timed(
        lambda: verification(
            codes.encode(images), order // 10, captures=order % 2, score=codes.score
        )
    )
    pairs = result.genuine_pairs + result.impostor_pairs
    print(f"{count:,} images encoded, and {pairs:,} pairs scored and counted, in {seconds:.1f} s")


if __name__ == "__main__":
    cases = {"peer": (peer, 10_000), "large": (large, 60_000), "matcher": (matcher, 4000)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--count", type=int)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    case, count = cases[args.case]
    case(args.count or count, args.width, args.device)
