"""An experiment's table and pictures, as Markdown."""

from collections.abc import Mapping
from typing import Any

from fastpalm.experiments.design import Design

Scores = Mapping[str, Mapping[str, Any]]  # a row's title -> what `fastpalm eval --json` writes

_FARS = ("1e-3", "1e-4", "1e-5", "1e-6")


def table(scores: Scores) -> list[str]:
    """Return the lines of a table, across captures where the set tells them apart."""
    rates = {title: found.get("across_captures", found) for title, found in scores.items()}
    fars = [far for far in _FARS if next(iter(rates.values()))["tar"][far] is not None]
    rows = [["Trained on", *(f"TAR at {far}" for far in fars), "EER", "Rank-1"]]
    for title, rate in rates.items():
        tars = (f"{rate['tar'][far]:.4f}" for far in fars)
        rows.append([title, *tars, f"{rate['eer']:.3%}", f"{rate['rank1']:.2%}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]


def markdown(design: Design, training_palms: int, scores: Scores, sheets: Mapping[str, str]) -> str:
    first = next(iter(scores.values()))
    rates = first.get("across_captures", first)
    pairs = "pairs across captures" if "across_captures" in first else "pairs"
    length = f", cut to {design.steps:,} steps a run" if design.steps else ""
    lines = [
        f"# The {design.paper} experiment",
        "",
        f"The `{design.preset}` presets{length}, seed {design.seed}. Generators and recognizers "
        f"saw {training_palms:,} real palms. The test has {first['palms']:,} others, with "
        f"{rates['genuine_pairs']:,} genuine and {rates['impostor_pairs']:,} impostor {pairs}. "
        "`scores/` has each row's figures and ROC.",
        "",
        *table(scores),
    ]
    for title, path in sheets.items():
        lines += ["", f"## {title}", "", "A row is one identity.", "", f"![{title}]({path})"]
    return "\n".join([*lines, ""])
