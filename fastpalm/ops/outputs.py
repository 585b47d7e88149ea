"""The dtypes and layouts of the ops' results."""

import torch
from torch import Tensor


def sum_dtype(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def image_like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Return an empty image, channels-last where x's channels lie closer than its pixels."""
    if dtype is None:
        dtype = torch.float32 if x.dtype == torch.uint8 else x.dtype
    strides = x.stride()
    last = 0 < strides[1] < strides[3] and x.shape[1] > 1
    layout = torch.channels_last if last else torch.contiguous_format
    return torch.empty_like(x, dtype=dtype, memory_format=layout)
