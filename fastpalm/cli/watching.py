"""Prints a training run's course. Under `torchrun` only the first process does."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from fastpalm.cli.palm_sets import summarize
from fastpalm.cli.terminal import Bar, progress_bar, say
from fastpalm.data import PalmSet
from fastpalm.train import Observer


class Watcher(Observer):
    def __init__(self, bar: Bar | None) -> None:
        self.bar, self.failed = bar, False
        self._told: set[int] = set()

    def loaded(self, palms: PalmSet) -> None:
        if self.bar and (mark := hash((palms.files.root, *palms.samples))) not in self._told:
            self._told.add(mark)  # several runs may read one set
            self.failed |= bool(palms.failed)
            summarize(palms)

    def say(self, text: str) -> None:
        if self.bar:
            self.bar.restart()
            say(text)

    def progress(self, done: int, total: int) -> None:
        if self.bar:
            self.bar(done, total)

    def losses(self, means: Mapping[str, float]) -> None:
        if self.bar:
            self.bar.remark = ", ".join(f"{name} {mean:.4g}" for name, mean in means.items())


@contextlib.contextmanager
def watched() -> Iterator[Watcher]:
    with progress_bar() if os.environ.get("RANK", "0") == "0" else contextlib.nullcontext() as bar:
        watcher = Watcher(bar)
        try:
            yield watcher
        except KeyboardInterrupt:
            watcher.say("The same command resumes from the last checkpoint")
            raise
