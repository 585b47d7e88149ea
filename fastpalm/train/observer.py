"""What a run tells its caller as it goes."""

import warnings
from collections.abc import Mapping

from fastpalm.data import PalmSet


class Observer:
    """Is silent, but for warnings. The command line prints instead."""

    def loaded(self, palms: PalmSet) -> None:
        for name, cause in palms.failed.items():
            warnings.warn(f"left out {name}: {cause}", stacklevel=2)
        for group in palms.duplicates:
            warnings.warn(f"one file has several labels: {', '.join(group)}", stacklevel=2)

    def say(self, text: str) -> None:
        pass

    def progress(self, done: int, total: int) -> None:
        """Count files as they are read, and then steps."""

    def losses(self, means: Mapping[str, float]) -> None:
        pass
