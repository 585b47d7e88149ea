"""What was measured, and its table."""

from collections.abc import Sequence
from dataclasses import dataclass

BASELINE = "eager float32"  # a peer that has a column of its own


@dataclass(frozen=True)
class Timing:
    name: str
    ours: bool
    seconds: float  # the median call, waited for
    first_call: float
    peak_bytes: int | None
    queued_seconds: float | None  # on a GPU, a call among many with no wait between them


@dataclass(frozen=True)
class Result:
    case: str
    batch: int
    machine: str
    h100_floor: float | None
    timings: list[Timing]
    skipped: dict[str, str]  # by contender: why
    failed: dict[str, str]

    @property
    def fastest_peer(self) -> Timing | None:
        peers = (timing for timing in self.timings if not timing.ours)
        return min(peers, key=lambda timing: timing.seconds, default=None)

    def speedup(self, timing: Timing) -> float | None:
        return self.fastest_peer.seconds / timing.seconds if self.fastest_peer else None


def duration(seconds: float) -> str:
    unit, scale = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"


def _row(result: Result, ours: Timing) -> dict[str, str]:
    peer, speedup = result.fastest_peer, result.speedup(ours)
    pair = [ours, peer] if peer else [ours]
    plain = next((timing for timing in result.timings if timing.name == BASELINE), None)
    floor, queued = result.h100_floor, ours.queued_seconds
    return {
        "Case": result.case,
        "Backend": ours.name,
        "A call": duration(ours.seconds),
        "Images/s": f"{result.batch / ours.seconds:,.0f}",
        "Fastest peer": f"{duration(peer.seconds)} ({peer.name})" if peer else "",
        "Ratio": f"{speedup:.2f}x" if speedup else "",
        "Over eager float32": f"{plain.seconds / ours.seconds:.2f}x" if plain else "",
        "Queued": duration(queued) if queued else "",
        "H100 floor / queued": f"{floor / queued:.0%}" if floor and queued else "",
        "First call, ours / peer": " / ".join(duration(t.first_call) for t in pair),
        "Peak MiB, ours / peer": " / ".join(
            f"{t.peak_bytes / 2**20:,.1f}" for t in pair if t.peak_bytes is not None
        ),
    }


def table(results: Sequence[Result]) -> list[list[str]]:
    """Return a header, then a row for each of our backends in each case."""
    rows = [_row(result, timing) for result in results for timing in result.timings if timing.ours]
    header = [title for title in (rows[0] if rows else ()) if any(row[title] for row in rows)]
    return [header, *([row[title] for title in header] for row in rows)]


def notes(results: Sequence[Result]) -> list[str]:
    """Return what a table alone would hide: the machine, losses, and who was not timed."""
    lines = [f"Measured on {machine}." for machine in {r.machine: None for r in results}]
    lost = [
        f"{result.case} ({timing.name})"
        for result in results
        for timing in result.timings
        if timing.ours and (result.speedup(timing) or 1) < 1
    ]
    lines.append(f"Slower than a peer: {', '.join(lost) or 'none'}.")
    skipped = {name: why for result in results for name, why in result.skipped.items()}
    lines += [f"Skipped {name}: {why}." for name, why in skipped.items()]
    return lines + [
        f"Failed in {result.case}, {name}: {' '.join(why.split())}"
        for result in results
        for name, why in result.failed.items()
    ]


def markdown(results: Sequence[Result]) -> str:
    header, *rows = table(results)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", *(f"- {note}" for note in notes(results)), ""])
