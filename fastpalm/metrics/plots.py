"""The picture of an evaluation."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastpalm.metrics.rates import Verification
from fastpalm.metrics.reports import TITLE, far_name

_BARS = 128


def _draw_roc(axes: Axes, result: Verification, name: str, colour: str) -> None:
    accepted = result.histograms[:, ::-1].cumsum(1)
    far, tar = (accepted / accepted[:, -1:])[:, accepted[0] > 0]
    axes.semilogx(far, tar, color=colour, label=f"{name}: EER {result.eer:.3%}")
    points = [(far, tar) for far, tar in result.tar.items() if tar is not None]
    axes.plot(*np.reshape(points, (-1, 2)).T, "o", color=colour, markersize=4)


def _draw_scores(axes: Axes, result: Verification, name: str, filled: bool, bars: range) -> None:
    edges = np.array(bars) / (result.histograms.shape[1] // 2) - 1
    kinds = zip(result.histograms, ("Impostor", "Genuine"), ("C3", "C2"), strict=True)
    for counts, kind, colour in kinds:
        shares = np.add.reduceat(counts, bars[:-1]) / counts.sum()
        label, alpha = f"{kind}, {name.lower()}", 0.3 if filled else 1
        axes.stairs(shares, edges, fill=filled, color=colour, alpha=alpha, label=label)


def plot(result: Verification, kind: str = "png") -> bytes:
    """Return the ROC beside the distributions of scores, as a PNG, SVG or PDF file."""
    figure = Figure((11, 4.6), dpi=120, layout="constrained")
    roc, scores = figure.subplots(1, 2)
    low, high = np.flatnonzero(result.histograms.sum(0))[[0, -1]]
    width = (high - low) // _BARS + 1
    bars = range(low, high + width + 1, width)
    subsets = ("All pairs", result, "C0"), ("Across captures", result.across_captures, "C1")
    for name, subset, colour in subsets:
        if subset is not None:
            _draw_roc(roc, subset, name, colour)
            _draw_scores(scores, subset, name, subset is result, bars)
    if known := [(far, x) for far, x in result.thresholds.items() if x is not None]:
        far, threshold = min(known)
        label = f"Threshold at FAR {far_name(far)}"
        scores.axvline(threshold, color="black", linestyle="--", linewidth=1, label=label)
    roc.set(title="ROC", xlabel="False accept rate", ylabel="True accept rate")
    roc.ticklabel_format(axis="y", useOffset=False)
    roc.set_ylim(top=1 + (1 - roc.get_ylim()[0]) / 30)
    scores.set(title="Scores", xlabel="Score", ylabel="Share of the pairs", yscale="log")
    for axes in (roc, scores):
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"Title": TITLE})
    return file.getvalue()
