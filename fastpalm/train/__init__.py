"""One training loop, and a recipe for each network of the papers."""

from fastpalm.speed_options import Speed
from fastpalm.train.loop import Saving
from fastpalm.train.observer import Observer
from fastpalm.train.reading import Reading
from fastpalm.train.trainer import train

__all__ = ["Observer", "Reading", "Saving", "Speed", "train"]
