"""PCE-Palm's two blocks as modules."""

from fastpalm.nn.blocks import LFEB, PCEM

__all__ = ["LFEB", "PCEM"]
