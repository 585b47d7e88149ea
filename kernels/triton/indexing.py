"""Device functions that find a program's pixels."""

import triton
import triton.language as tl

# For kernels over `block_of`. Knowing no alignment, the compiler gives neighbouring lanes
# neighbouring pixels, which suits unaligned taps; and one build serves every size.
per_pixel = triton.jit(
    do_not_specialize=["channels", "height", "width", "parts", "directions", "reach", "rim"],
    do_not_specialize_on_alignment=["out", "index", "grad", "x", "raw", "padded", "sums"],
)


@triton.jit
def block_of(height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Return this program's plane, and the row and column of each of its pixels."""
    across = tl.cdiv(width, COLUMNS)
    blocks = across * tl.cdiv(height, ROWS)
    block = tl.program_id(0) % blocks
    # Flat, so that a warp's lanes run along a row. Given two axes and a clamped index, the
    # compiler runs them down a column, which is four times slower.
    pixel = tl.arange(0, ROWS * COLUMNS)
    rows = block // across * ROWS + pixel // COLUMNS
    columns = block % across * COLUMNS + pixel % COLUMNS
    return (tl.program_id(0) // blocks).to(tl.int64), rows, columns


@triton.jit
def plane_offset(strides, plane, channels):
    return plane // channels * strides[0] + plane % channels * strides[1]


@triton.jit
def pixel_offsets(strides, plane, channels, rows, columns):
    start = plane_offset(strides, plane, channels)
    return start + rows.to(tl.int64) * strides[2] + columns.to(tl.int64) * strides[3]


@triton.jit
def source(position, size, PADDING: tl.constexpr):
    """Return the pixel that a position along an axis shows. For zeros, any that is safe to read."""
    if PADDING == "replicate" or PADDING == "zeros":
        pixel = tl.minimum(tl.maximum(position, 0), size - 1)
    else:
        repeats: tl.constexpr = 1 if PADDING == "symmetric" else 0
        period = tl.maximum(2 * (size - 1 + repeats), 1)
        phase = tl.where(position < 0, -position - repeats, position) % period
        pixel = tl.where(phase < size, phase, period - repeats - phase)
    return pixel


@triton.jit
def load_wide(pointers, mask):
    """Load pixels as float32. A byte stands for value / 255."""
    values = tl.load(pointers, mask=mask, other=0).to(tl.float32)
    if pointers.dtype.element_ty == tl.uint8:
        values *= 1 / 255
    return values
