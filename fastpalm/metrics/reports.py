"""The JSON of an evaluation, and the thresholds that are read back from it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastpalm import __version__
from fastpalm.data.files import AnyPath
from fastpalm.data.loading import PalmSet
from fastpalm.metrics.evaluation import Matcher
from fastpalm.metrics.rates import Verification

TITLE = "Verification scores by fastpalm"  # in reports and pictures, which tells them from others


def far_name(far: float) -> str:
    """0.0001 -> "1e-4"."""
    return np.format_float_scientific(far, trim="-", exp_digits=1)


def _rates(result: Verification) -> dict[str, Any]:
    return {
        "genuine_pairs": result.genuine_pairs,
        "impostor_pairs": result.impostor_pairs,
        "eer": result.eer,
        "rank1": result.rank1,
        "tar": {far_name(far): tar for far, tar in result.tar.items()},
        "thresholds": {far_name(far): score for far, score in result.thresholds.items()},
    }


def report(
    matcher: Matcher, palms: PalmSet, result: Verification, trained_palms: Sequence[str] = ()
) -> dict[str, Any]:
    """Return what `fastpalm eval --json` writes. `fastpalm.runs.seen` finds the trained palms."""
    across = result.across_captures
    return {
        "title": TITLE,
        "version": __version__,
        "matcher": matcher.name,
        "layout": palms.files.layout,
        "palms": len(palms.palms),
        "images": len(palms.images),
        **_rates(result),
        **({"across_captures": _rates(across)} if across else {}),
        "trained_palms": list(trained_palms),
        "duplicates": palms.duplicates,
        "repeats": palms.repeats,
        "failed": palms.failed,
    }


def read_threshold(path: AnyPath, matcher: Matcher, far: float) -> float:
    """Return the threshold that a report of this matcher gives for a FAR, over all its pairs."""
    try:
        found = json.loads(Path(path).read_bytes())
        name, impostors = found["matcher"], int(found["impostor_pairs"])
        scores = {
            float(key): x if x is None else float(x) for key, x in found["thresholds"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ValueError(f"{path} was not written by `fastpalm eval --json`") from None
    if name != matcher.name:
        raise ValueError(f"{path} is for {name!r}, not {matcher.name!r}: run `fastpalm eval` again")
    if far not in scores:
        raise ValueError(
            f"{path} has no FAR {far_name(far)}, only {', '.join(map(far_name, scores))}: "
            "choose one, or run `fastpalm eval` with --far"
        )
    if (threshold := scores[far]) is None:
        raise ValueError(
            f"{path} has too few impostor pairs ({impostors:,}) for FAR {far_name(far)}: "
            "choose a higher one, or evaluate more palms"
        )
    return threshold
