"""Fit Bézier curves to a crease map by gradient descent, and picture the map, the fit and both."""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from fastpalm.data.images import check_writable, read_image, to_bytes, write_image
from fastpalm.ops import rasterize_bezier
from fastpalm.synth import crease_patterns

GUESSES = 1000  # for each new curve
COARSE = 64  # the longer side of the canvas on which guesses are compared
# From a quadratic's points at t = 0, 1/2 and 1 to the control points of the same curve as a cubic.
THROUGH = torch.tensor([[3.0, 0, 0], [0, 4, -1], [-1, 4, 0], [0, 0, 3]]) / 3


def best_guess(ink: Tensor, drawn: Tensor, width: float, random: torch.Generator) -> Tensor:
    """Return the best of many curves through ink that is not yet drawn: (1, 1, 4, 2).

    A gradient reaches only as far as a curve's rim, so descent needs a start that touches a crease.
    """
    missing = (ink - drawn)[0, 0].clamp(min=0) + 1e-9
    running = missing.flatten().double().cumsum(0)
    picks = torch.searchsorted(running, torch.rand(GUESSES, 2, generator=random) * running[-1])
    head, tail = (torch.stack(torch.unravel_index(picks, missing.shape)[::-1], 2) + 0.5).unbind(1)
    bend = 0.15 * torch.randn(GUESSES, 1, generator=random) * torch.tensor([-1, 1])
    middle = (head + tail) / 2 + bend * (tail - head).flip(1)
    control = (THROUGH @ torch.stack([head, middle, tail], 1))[:, None]

    shrink = -(-max(missing.shape) // COARSE)
    worth = F.avg_pool2d((1.5 * ink - 0.5) * (1 - drawn), shrink, ceil_mode=True)
    widths = torch.full((GUESSES, 1), width / shrink)
    guesses = rasterize_bezier(control / shrink, widths, worth.shape[2:])
    return control[None, (guesses.flatten(1) @ worth.flatten()).argmax()]


def descend(control: Tensor, widths: Tensor, ink: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Return the curves after some steps of Adam on their squared error."""
    control, widths = control.clone().requires_grad_(), widths.clone().requires_grad_()
    stride = max(ink.shape) / 256  # pixels a step, at first
    optimizer = torch.optim.Adam(
        [{"params": control}, {"params": widths, "lr": stride / 8}], stride
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        F.mse_loss(rasterize_bezier(control, widths, ink.shape[2:]), ink).backward()
        optimizer.step()
        schedule.step()
    return control.detach(), widths.detach()


def fit(ink: Tensor, curves: int, steps: int) -> tuple[Tensor, Tensor]:
    """Fit at most `curves` cubics to a (1, 1, H, W) map that is 1 on creases, adding one at a time.

    Returns their control points (1, C, 4, 2) and widths (1, C), in pixels.
    """
    random = torch.Generator().manual_seed(0)
    control, widths, drawn = torch.empty(1, 0, 4, 2), torch.empty(1, 0), torch.zeros_like(ink)
    width = max(ink.shape) / 100
    for _ in range(curves):
        more = descend(
            torch.cat([control, best_guess(ink, drawn, width, random)], 1),
            F.pad(widths, (0, 1), value=width),
            ink,
            steps,
        )
        redrawn = rasterize_bezier(*more, ink.shape[2:])
        if F.mse_loss(redrawn, ink) < F.mse_loss(drawn, ink):
            (control, widths), drawn = more, redrawn
    return control, widths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("map", nargs="?", help="as `fastpalm extract` writes; else a synthetic one")
    parser.add_argument("--curves", type=int, default=48, help="at most")
    parser.add_argument("--steps", type=int, default=120, help="after each new curve")
    parser.add_argument("--out", type=Path, default=Path("fit_bezier.png"))
    args = parser.parse_args()
    if args.curves < 1 or args.steps < 1:
        parser.error("--curves and --steps must be at least 1")
    try:
        check_writable(args.out)
        if args.map is None:
            image = crease_patterns([0], [0])
        else:
            image = torch.from_numpy(read_image(args.map)).float()[None, None]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if args.map and args.out.exists() and args.out.samefile(args.map):
        parser.error("--out would overwrite the map")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    ink = (image - image.median()).abs()  # white on black or black on white
    if not ink.max() > 0:
        parser.error("the map has no creases")
    ink /= ink.max()

    control, widths = fit(ink, args.curves, args.steps)
    drawn = rasterize_bezier(control, widths, ink.shape[2:])
    left = F.mse_loss(drawn, ink) / ink.square().mean()
    print(f"{widths.numel()} curves leave {left:.1%} of a blank canvas's squared error")
    panels = [(ink, ink, ink), (drawn, drawn, drawn), (ink, drawn, drawn)]
    picture = torch.cat([torch.cat(colours, 1) for colours in panels], 3)
    write_image(args.out, to_bytes(picture[0].permute(1, 2, 0)))
    print(f"wrote {args.out}")


if __name__ == "__main__":
    main()
