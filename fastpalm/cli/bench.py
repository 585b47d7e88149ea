import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from fastpalm.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from fastpalm.bench import Result


@dataclass(frozen=True)
class Args:
    """Time fastpalm beside its peers on this machine, checking each result first."""

    cases: tyro.conf.Positional[tuple[str, ...]] = ()
    """Names or shell patterns, such as 'lfeb*'. With none, a short headline set."""
    list: bool = False
    """Name the cases, and time nothing."""
    device: str = "auto"
    """auto, cpu or cuda."""
    compiled_peers: bool = False
    """Also time the peers under torch.compile: often the fastest, but slow to compile."""
    workers: int = 0
    """Compile this many cases at once, each in its own process. Timing is still one by one."""
    seconds: float = 0.5
    """How long to time each contender."""
    out: Path | None = None
    """Append each result to this JSON lines file as it comes."""
    markdown: bool = False
    """Print the table as Markdown."""


def _print(results: "list[Result]", as_markdown: bool) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from fastpalm.bench.results import markdown, notes, table

    if as_markdown:
        print(markdown(results), end="")
        return
    header, *rows = table(results)
    shown = Table(*(Column(title, overflow="fold") for title in header), box=None)
    for row in rows:
        shown.add_row(*row)
    Console(markup=False, width=None if sys.stdout.isatty() else 200).print(shown)
    for note in notes(results):
        say(note)


def run(args: Args) -> int:
    from fastpalm import bench
    from fastpalm.ops.devices import pick_device

    device = pick_device(args.device)
    if device.type not in bench.HEADLINE or device.index:
        raise ValueError(
            f"cannot time {device}: choose cpu or cuda, and a GPU by CUDA_VISIBLE_DEVICES"
        )
    default = ("*",) if args.list else bench.HEADLINE[device.type]
    cases = bench.select(args.cases or default, device.type)
    if args.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    results: list[bench.Result] = []
    try:
        with progress_bar() as show:
            show(0, len(cases))
            for result in bench.run(
                cases,
                out=args.out,
                seconds=args.seconds,
                workers=args.workers,
                compiled_peers=args.compiled_peers,
            ):
                results.append(result)
                show(len(results), len(cases))
    finally:  # Ctrl-C, or a case that needs a missing extra, loses none of those before it
        if results:
            _print(results, args.markdown)
    return int(any(result.failed for result in results))
