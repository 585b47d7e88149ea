"""A run's `model.safetensors`, which holds all that it takes to rebuild and use the model."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fastpalm.data.files import AnyPath
from fastpalm.models.model import Model
from fastpalm.runs.tensor_files import read_description, read_tensors, write_tensors

MODEL = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"

# A file chooses among these by its recipe's name, and never names a class itself.
MODELS = {
    "recognizer": "fastpalm.models.recognizer:Recognizer",
    "pce-creases": "fastpalm.models.pce_creases:CreaseTranslator",
    "pce-texture": "fastpalm.models.pce_texture:TextureRenderer",
    "palm-gan": "fastpalm.models.palm_gan:PalmGan",
    "vpem": "fastpalm.models.vpem:Vpem",
    "diffusion": "fastpalm.models.diffusion:Denoiser",
}


@dataclass(frozen=True)
class Run:
    path: Path  # the folder
    recipe: str
    preset: str
    steps: int
    digest: str  # of the model's spec and weights


def _model_file(run: AnyPath) -> Path:
    path = Path(run)
    return path if path.suffix == ".safetensors" and path.is_file() else path / MODEL


def is_run(path: AnyPath) -> bool:
    """Whether this is a run's folder, finished or not, or its model file."""
    return _model_file(path).is_file() or Path(path, CHECKPOINT).is_file()


def _described(run: AnyPath) -> tuple[Path, dict[str, Any]]:
    path = _model_file(run)
    if not path.is_file():
        if is_run(run):
            raise ValueError(f"{run} is not finished: run its `fastpalm train` command again")
        raise ValueError(f"{run} is not a trained run: there is no {path}")
    about = read_description(path)
    if "spec" not in about:
        raise ValueError(f"{path} is not a model: give the run's folder")
    if about["recipe"] not in MODELS:
        raise ValueError(f"{path} is of recipe {about['recipe']!r}: it needs a newer fastpalm")
    return path, about


def read_run(run: AnyPath) -> Run:
    """Describe a finished run, given its folder or its model file, without loading it."""
    path, about = _described(run)
    return Run(path.parent, about["recipe"], about["preset"], about["steps"], about["digest"])


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def load_model(
    run: AnyPath, device: str | torch.device = "cpu", *, recipe: str | None = None
) -> Any:
    """Return a run's model, in eval mode. With `recipe`, a run of another recipe is refused."""
    path, about = _described(run)
    if recipe not in (None, about["recipe"]):
        raise ValueError(f"{run} is a {about['recipe']} run, where a {recipe} run is needed")
    kind = pkgutil.resolve_name(MODELS[about["recipe"]])
    try:
        spec = kind.spec_type(**{name: _tupled(value) for name, value in about["spec"].items()})
    except TypeError as error:
        raise ValueError(f"{path} needs a newer fastpalm: {error}") from None
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = kind(spec)
    model.load_state_dict(read_tensors(path))
    return model.to(device).eval()


def save_model(folder: Path, model: Model[Any], recipe: str, preset: str, steps: int) -> None:
    about = {"recipe": recipe, "preset": preset, "steps": steps, "digest": model.digest()}
    write_tensors(folder / MODEL, model.state_dict(), about | {"spec": model.described()})
