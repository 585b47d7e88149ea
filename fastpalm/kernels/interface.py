"""What a backend supplies: inner loops that fill tensors which the ops have allocated.

No tensor is empty. Inputs have any strides. Images that are written, and every `index`, are dense:
contiguous or channels-last, not always alike. Sums are at least float32.
"""

from typing import Protocol

from torch import Tensor

from fastpalm.kernels.bank import LineFilter


class Kernels(Protocol):
    def filter_max(self, x: Tensor, bank: LineFilter, out: Tensor, index: Tensor | None) -> None:
        """Write the largest response and, if asked, the lowest direction that has it (uint8).

        uint8 `x` stands for x / 255. `out` is NaN at least where `x` is not finite.
        """

    def filter_at(self, x: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
        """Write each pixel's response along its direction in `index`."""

    def filter_adjoint(self, grad: Tensor, index: Tensor, bank: LineFilter, out: Tensor) -> None:
        """Write the transpose of `filter_at`, padding and blur included, applied to `grad`.

        A plane of `grad` that is not finite gives a plane with NaN in it.
        """

    def enhance(
        self,
        x: Tensor,
        scale: Tensor,
        bank: LineFilter,
        dark: bool,
        out: Tensor,
        index: Tensor | None,
    ) -> None:
        """Write x + scale * (the largest response, or the smallest if `dark`, less x's mean).

        `scale` is (C,), contiguous, in the dtype of the sums. The bank replicates and has no blur.
        """

    def enhance_backward(
        self,
        grad: Tensor,
        x: Tensor,
        scale: Tensor,
        index: Tensor,
        bank: LineFilter,
        grad_x: Tensor,
        grad_scale: Tensor,
    ) -> None:
        """With a = filter_adjoint(grad) - mean(grad), write grad + scale * a, and sum(a * x).

        `grad_scale` is (N, C), contiguous, in the dtype of `scale`: one sum a plane.
        """

    def binarize(self, x: Tensor, keep: int, out: Tensor, threshold: Tensor) -> None:
        """Write each plane's `keep`-th largest value, and 1 where x >= it and x > the minimum.

        `threshold` is (N, C), contiguous, in the dtype of the sums. A plane that is not finite
        comes back all NaN, and so does its threshold.
        """

    def pcem(self, x: Tensor, bank: LineFilter, keep: int, out: Tensor, threshold: Tensor) -> None:
        """`binarize` the unrounded `filter_max`, but keep no energy that is within ROUND_OFF."""

    def draw(self, control: Tensor, widths: Tensor, values: Tensor | None, out: Tensor) -> None:
        """Write max(0, value * coverage) over the strokes, flattened as `flattening` says.

        `control` is (B, S, 2 to 4, 2), `widths` and `values` (B, S), `out` (B, 1, H, W): all
        contiguous, in the dtype of the sums. An image with an input that is not finite is all NaN.
        """

    def draw_backward(
        self,
        grad: Tensor,
        control: Tensor,
        widths: Tensor,
        values: Tensor | None,
        grad_control: Tensor,
        grad_widths: Tensor,
        grad_values: Tensor,
    ) -> None:
        """Write `draw`'s gradients for a contiguous `grad`.

        Each inked pixel's goes to the first piece of the first stroke that attains its value.
        All are NaN for an image with an input that is not finite.
        """
