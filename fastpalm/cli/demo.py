import itertools
import os
from dataclasses import dataclass, replace
from pathlib import Path

from fastpalm.cli.terminal import complain, say


@dataclass(frozen=True)
class Args:
    """Draw stand-in palms and patterns, run the ops, write a picture, and time pcem."""

    out: Path = Path()
    """The folder for fastpalm-demo.png. Another file of that name is not replaced."""
    device: str = "auto"
    """auto (a GPU where there is one), cpu, cuda, cuda:1..."""


def _place(folder: Path, picture: bytes) -> Path:
    """Return the first name that is free, or that holds this very picture."""
    tails = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (folder / f"fastpalm-demo{tail}.png" for tail in tails)
    return next(
        path
        for path in paths
        if not os.path.lexists(path) or (path.is_file() and path.read_bytes() == picture)
    )


def run(args: Args) -> int:
    from fastpalm import bench
    from fastpalm.cli.demo_picture import demo_picture
    from fastpalm.data.files import write_whole
    from fastpalm.data.images import encode
    from fastpalm.ops import cpu
    from fastpalm.ops.backends import auto_backend
    from fastpalm.ops.devices import pick_device

    device = pick_device(args.device)
    args.out.mkdir(parents=True, exist_ok=True)
    picture = encode(demo_picture(device))
    path = _place(args.out, picture)
    write_whole(path, picture)
    say(f"Wrote {path}")

    backend = auto_backend(device)
    core = f" (the C++ core, {cpu.instruction_set()})" if backend == "cpu" else ""
    say(f"Backend on {device}: {backend}{core}")
    if backend == "reference":
        say("That is the slow one, so it is not timed: `fastpalm info` says why.")
        return 0
    (case,) = bench.select(bench.HEADLINE[device.type][:1], device.type)
    if device.type == "cpu":
        case = replace(case, batch=4)  # or the slowest peer would take seconds
    (result,) = bench.run([case], seconds=0.3, compiled_peers=False)
    say(f"pcem at 256 x 256, batch {result.batch}, on {result.machine}:")
    for timing in sorted(result.timings, key=lambda timing: timing.seconds):
        name = f"fastpalm ({timing.name})" if timing.ours else timing.name
        ratio = f"  {result.speedup(timing):.1f}x the fastest peer here" if timing.ours else ""
        say(f"  {name:<18}{result.batch / timing.seconds:>10,.0f} images/s{ratio}")
    say("A torch.compile peer comes much closer: `fastpalm bench --compiled-peers` times it too.")
    for name, cause in result.failed.items():
        complain(f"{name} failed: {cause}")
    return 1 if result.failed else 0
