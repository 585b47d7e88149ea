"""The `fastpalm` command.

Each name in `COMMANDS` is a module of this package, imported only when asked for. It has a frozen
dataclass `Args`, whose docstring and fields are its help, and `run(args)`, which returns the exit
status. `run` imports torch and the library, so that help and usage errors come at once.
One whose options depend on its first words has `main(words)` instead.
A `ValueError` or `OSError` is the user's to fix, and is printed as one line.
"""

import ctypes
import gc
import importlib
import os
import platform
import re
import sys
import warnings
from collections.abc import Sequence

from fastpalm import __version__
from fastpalm.cli.parsing import UsageError, parse, usage
from fastpalm.cli.terminal import complain

COMMANDS = {
    "demo": "Draw palms, run the ops, write a picture and time them. Needs no data",
    "extract": "Write the crease map of every image in a folder",
    "synth": "Write crease or vein patterns of new identities",
    "train": "Train a recognizer or a generator, or resume its run",
    "generate": "Write realistic images of new identities, by trained generators",
    "quality": "Measure generated palms: realism, identities, nearness to real ones",
    "eval": "Score all pairs of a labelled set: TAR at FAR, EER, rank-1",
    "compare": "Score two palms, and say whether they match",
    "experiment": "Do a paper's whole experiment on your palms, and write a report",
    "export": "Write a trained recognizer as ONNX",
    "bench": "Measure throughput on this machine beside the peers",
    "info": "Show versions, devices, and the backend that the ops use on each",
}
_NO_MEMORY = re.compile("out of memory|can't allocate memory")
_EXTRAS = {
    **dict.fromkeys(("diffusers", "safetensors", "tensorboard", "timm", "torchvision"), "train"),
    **dict.fromkeys(("onnx", "onnxscript"), "onnx"),
    "torch_fidelity": "inception",
}
_USAGE = usage("[--help] [--version] COMMAND ...", "command", COMMANDS, "fastpalm")


def _dispatch(name: str = "--help", *words: str) -> int:
    if name in ("-h", "--help", "--version"):
        print(f"fastpalm {__version__}" if name == "--version" else _USAGE)
        return 0
    if name not in COMMANDS:
        raise UsageError(f"no command {name!r}: choose from {', '.join(COMMANDS)}")
    command = importlib.import_module(f"{__name__}.{name}")
    if hasattr(command, "main"):
        return int(command.main(words))
    return int(command.run(parse(command.Args, words, f"fastpalm {name}")) or 0)


def main(words: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        warnings.filterwarnings("ignore", module="PIL")  # about files that we then refuse by name
        try:
            return _dispatch(*(sys.argv[1:] if words is None else words))
        except KeyboardInterrupt:
            complain("interrupted")
            return 130
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except UsageError as error:
            complain(str(error))
            return 2
        except OSError as error:
            complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except (ValueError, FloatingPointError) as error:
            complain(str(error))
        except (MemoryError, RuntimeError) as error:  # torch has no class for a CPU's
            if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
                raise
            complain("out of memory: try a smaller --batch or --size, or fewer images")
        except ModuleNotFoundError as error:
            if (library := (error.name or "").partition(".")[0]) not in _EXTRAS:
                raise
            complain(f'this needs {library}: pip install ".[{_EXTRAS[library]}]" in the checkout')
        return 1


def _keep_freed_memory() -> None:
    """glibc hands a step's tensors back to the system, and the next step pages them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def launch() -> int:
    """Run as the whole process, which may set what a library must not."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # we name a bad file ourselves
    # Importing torch makes many objects that live to the end: scan them seldom, and not at exit.
    gc.set_threshold(50_000)
    _keep_freed_memory()
    status = main()
    gc.freeze()
    return status
