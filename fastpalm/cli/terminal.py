"""What the commands print. File names pass through here, so nothing is markup or an escape."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TextIO

_SECONDS_A_LOG_LINE = 10


def printable(text: str) -> str:
    """Return text on one line, with control characters and undecodable bytes spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    line = printable(text).encode(encoding, "backslashreplace").decode(encoding)
    print(line, file=stream, flush=True)


def complain(text: str) -> None:
    say(f"fastpalm: {text}", sys.stderr)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def a_few(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total): a bar in a terminal, else a line now and then."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last >= _SECONDS_A_LOG_LINE:
                last = time.monotonic()
                say(f"{done:,} of {total:,}", sys.stderr)

        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
