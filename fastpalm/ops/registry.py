"""Registers a primitive with `torch.library`, and skips the dispatcher where nothing listens."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

_LIBRARY = torch.library.Library("fastpalm", "DEF")  # type: ignore[no-untyped-call]
_PLAIN = (Tensor, torch.nn.Parameter)


def _unobserved(tensors: list[Tensor]) -> bool:
    """Whether these tensors' memory holds their values, and no tracer or mode wants to see them."""
    for tensor in tensors:
        if type(tensor) not in _PLAIN or not torch._C._has_storage(tensor):
            return False
        if tensor.is_neg() or not tensor.data_ptr():  # negated or zero in name only, or meta
            return False
    return not (torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state())


def _forward_mode() -> bool:
    """Whether tangents may be about: autograd must then refuse them, not let them drop."""
    return bool(torch.autograd.forward_ad._current_level >= 0)


def wants_grad(*tensors: Tensor) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return bool(torch._C._get_tracing_state())  # a trace must not depend on the grad mode


def _without_gaps(function: Callable[..., Any]) -> Callable[..., Any]:
    """Put an empty index for one that was not asked for: tracers take tensors alone."""

    def filled(first: Tensor, *args: Any) -> Any:
        outputs = function(first, *args)
        if isinstance(outputs, Tensor):
            return outputs
        return tuple(first.new_empty(0, dtype=torch.uint8) if o is None else o for o in outputs)

    return filled


def _mapped(op: Callable[..., Any], info: Any, dims: tuple[int | None, ...], *args: Any) -> Any:
    """The rule for `vmap`. Every tensor starts with the batch, but for LFEB's 1-D scale."""
    count, given = info.batch_size, list(zip(args, dims, strict=True))
    if count and any(dim is not None and arg.ndim == 2 for arg, dim in given):  # a scale each
        calls = [
            op(*(a if dim is None else a.select(dim, i) for a, dim in given)) for i in range(count)
        ]
        return tuple(map(torch.stack, zip(*calls, strict=True))), 0

    def merged(arg: Any, dim: int | None) -> Any:
        if not isinstance(arg, Tensor) or arg.ndim == 1:
            return arg
        return (arg.expand(count, *arg.shape) if dim is None else arg.movedim(dim, 0)).flatten(0, 1)

    outputs = op(*(merged(*pair) for pair in given))
    rows = -1 if count else args[0].shape[1 if dims[0] == 0 else 0]
    return tree_map(lambda out: out.unflatten(0, (count, rows)), outputs), 0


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
        ctx.arguments = len(inputs)
        ctx.set_materialize_grads(False)
        if save is not None:
            save(ctx, inputs, output)

    def differentiate(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if backward is None:
            raise RuntimeError(f"this op has no second derivative: {name} is not differentiable")
        leading = () if all(grad is None for grad in grads) else backward(ctx, *grads)
        return leading + (None,) * (int(ctx.arguments) - len(leading))

    def run_and_save(ctx: Any, *args: Any) -> Any:
        outputs = run(*args)
        setup_context(ctx, args, outputs)
        return outputs

    def function(**methods: Callable[..., Any]) -> Any:
        static = {key: staticmethod(method) for key, method in methods.items()}
        return type(name, (torch.autograd.Function,), static)

    _LIBRARY.define(schema, tags=torch.Tag.pt2_compliant_tag)  # type: ignore[no-untyped-call]
    _LIBRARY.impl(name, _without_gaps(run), "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
    registered = getattr(torch.ops.fastpalm, name).default
    torch.library.register_fake(registered, _without_gaps(allocate), lib=_LIBRARY)
    torch.library.register_autograd(
        registered, differentiate, setup_context=setup_context, lib=_LIBRARY
    )
    direct = function(forward=run_and_save, backward=differentiate)
    # The form that torch.func needs, which is slower to call.
    transformable = function(
        forward=lambda *args: registered(*args),
        setup_context=setup_context,
        backward=differentiate,
        vmap=lambda *args: _mapped(transformable.apply, *args),
    )

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling():
            return registered(*args)
        if torch._C._are_functorch_transforms_active() or _forward_mode():
            return transformable.apply(*args)
        # At batch 1 a trip through the dispatcher and back to Python costs more than the kernel.
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if not _unobserved(tensors):
            return registered(*args)
        return direct.apply(*args) if wants_grad(*tensors) else run(*args)

    return call
