"""Registers a primitive with `torch.library`, and skips the dispatcher where nothing listens."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("fastpalm", "DEF")  # type: ignore[no-untyped-call]
_PLAIN = (Tensor, torch.nn.Parameter)


def _unobserved(tensors: list[Tensor]) -> bool:
    """Whether these are real tensors that no tracer, mode or transform wants to see."""
    for tensor in tensors:
        if type(tensor) not in _PLAIN or tensor.is_meta:
            return False
    return not (
        torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
    )


def primitive(
    schema: str,
    allocate: Callable[..., Any],
    fill: Callable[..., None],
    save: Callable[..., None] | None = None,
    backward: Callable[..., tuple[Tensor | None, ...]] | None = None,
) -> Callable[..., Any]:
    """Define `torch.ops.fastpalm.<name>` and return the function that calls it.

    `allocate(*args)` returns the empty outputs, and so is the fake kernel too.
    `fill(outputs, *args)` computes them. `save(ctx, args, outputs)` and `backward(ctx, *grads)`
    are autograd's; the latter returns gradients for the leading arguments alone.
    """
    name = schema.partition("(")[0]

    def run(*args: Any) -> Any:
        outputs = allocate(*args)
        fill(outputs, *args)
        return outputs

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        assert save is not None
        ctx.arguments = len(inputs)
        ctx.set_materialize_grads(False)
        save(ctx, inputs, output)

    def differentiate(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        assert backward is not None
        leading = () if all(grad is None for grad in grads) else backward(ctx, *grads)
        return leading + (None,) * (int(ctx.arguments) - len(leading))

    def forward(ctx: Any, *args: Any) -> Any:
        outputs = run(*args)
        setup_context(ctx, args, outputs)
        return outputs

    _LIBRARY.define(schema, tags=torch.Tag.pt2_compliant_tag)  # type: ignore[no-untyped-call]
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"fastpalm::{name}", allocate, lib=_LIBRARY)
    if backward is not None:
        torch.library.register_autograd(
            f"fastpalm::{name}", differentiate, setup_context=setup_context, lib=_LIBRARY
        )
    registered = getattr(torch.ops.fastpalm, name).default
    methods = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    direct: Any = type(name, (torch.autograd.Function,), methods)

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling():
            return registered(*args)
        # At batch 1 a trip through the dispatcher and back to Python costs more than the kernel.
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if not _unobserved(tensors):
            return registered(*args)
        if backward is not None and (wants_grad(*tensors) or _forward_mode()):
            return direct.apply(*args)
        return run(*args)

    return call


def _forward_mode() -> bool:
    """Whether tangents may be about: autograd must then refuse them, not let them drop."""
    return bool(torch.autograd.forward_ad._current_level >= 0)


def wants_grad(*tensors: Tensor) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return False
