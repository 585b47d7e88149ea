"""What the commands print. File names pass through here, so nothing is markup or an escape."""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TextIO

_SECONDS_A_LOG_LINE = 10
_SECONDS_A_FRAME = 0.2
_MARKS = 100  # the time left goes by the pace of this many showings


def printable(text: str) -> str:
    """Return text on one line, with control characters and undecodable bytes spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    line = printable(text).encode(encoding, "backslashreplace").decode(encoding)
    print(line, file=stream, flush=True)


def complain(text: str) -> None:
    say(f"fastpalm: {text}", sys.stderr)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def a_few(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


class Bar:
    """Called with (done, total), it shows those, the time left and the `remark`."""

    def __init__(self, show: Callable[[int, int, str], None], seconds: float) -> None:
        self._show, self._seconds = show, seconds
        self.restart()

    def restart(self) -> None:
        self.remark, self._shown = "", time.monotonic()
        self._marks: deque[tuple[float, int]] = deque(maxlen=_MARKS)

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if self._marks and done < self._marks[-1][1]:  # another count has begun
            self.restart()
        if not self._marks:
            self._marks.append((now, done))
        elif now - self._shown >= self._seconds:
            then, before = self._marks[0]
            left = timedelta(seconds=round((now - then) * (total - done) / max(done - before, 1)))
            self._show(done, total, f"{done:,} of {total:,}, {left} left  {self.remark}".rstrip())
            self._marks.append((now, done))
            self._shown = now


@contextlib.contextmanager
def progress_bar() -> Iterator[Bar]:
    """Yield a bar in a terminal, and else a line now and then."""
    if not sys.stderr.isatty():
        yield Bar(lambda _done, _total, text: say(text, sys.stderr), _SECONDS_A_LOG_LINE)
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    # Or what is printed meanwhile would leave stdout for the terminal, even if that is a file.
    shared = sys.stdout.isatty()
    with Progress(*columns, console=console, transient=True, redirect_stdout=shared) as bar:
        task = bar.add_task("", total=None)

        def show(done: int, total: int, text: str) -> None:
            bar.update(task, completed=done, total=total, description=text)

        yield Bar(show, _SECONDS_A_FRAME)
