"""A run's losses and sample sheets, as files and for TensorBoard."""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor

from fastpalm.data import contact_sheet, write_image
from fastpalm.data.files import write_whole
from fastpalm.data.folders import METRICS


class Logs:
    """Opened at a checkpoint's step, it drops what a killed run logged past that."""

    def __init__(self, folder: Path, step: int) -> None:
        self._folder, path = folder, folder / METRICS
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        kept = (x for x in lines if x.endswith(b"}\n") and json.loads(x)["step"] <= step)
        write_whole(path, b"".join(kept))
        (folder / "tensorboard").mkdir(exist_ok=True)
        self._events = folder / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"
        self._tell(Event(file_version="brain.Event:2"))
        self._tell(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def _tell(self, event: Event) -> None:
        # Not through SummaryWriter, whose thread turns a full disk into a traceback.
        event.wall_time = time.time()
        with open(self._events, "ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with open(self._folder / METRICS, "a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        scalars = [Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
        self._tell(Event(step=step, summary=Summary(value=scalars)))

    def sheet(self, step: int, tiles: Tensor) -> None:
        """Write (rows, columns, C, H, W) images in [0, 1]."""
        pixels = contact_sheet(tiles.flatten(0, 1), tiles.shape[1])
        path = self._folder / "samples" / f"{step:08}.png"
        path.parent.mkdir(exist_ok=True)
        write_image(path, pixels)
        height, width = pixels.shape[:2]
        image = Summary.Image(height=height, width=width, encoded_image_string=path.read_bytes())
        summary = Summary(value=[Summary.Value(tag="samples", image=image)])
        self._tell(Event(step=step, summary=summary))
