"""What an experiment compares, and at what sizes."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from fastpalm.ops.checks import check_choice, checked_count
from fastpalm.train.reading import MOST_IDS
from fastpalm.train.recipe import LARGEST_BATCH, MOST_STEPS, Preset

Paper = Literal["pce-palm", "lsap-pv"]
Teacher = Literal["patterns", "pce-palm", "diffusion"]

_TEACHERS: dict[Paper, tuple[Teacher, ...]] = {
    "pce-palm": ("patterns", "pce-palm", "diffusion"),
    "lsap-pv": ("patterns", "diffusion"),
}
_DIFFUSION_SETS: dict[Preset, tuple[int, int]] = {"paper": (4000, 20), "small": (4000, 4)}
_LSAP_RECOGNIZER = {
    "backbone": "iresnet50",
    "size": 128,
    "lfeb": False,
    "scale": 64.0,
    "epochs": 30,
    "rate": 0.1,
    "schedule": "steps",
    "warmup": 0.0,
}
_DIFF_PALM = {"schedule": "linear", "batch": 64, "mirror": True, "stretch": True}


@dataclass(frozen=True)
class Design:
    paper: Paper
    preset: Preset = "paper"
    teachers: tuple[Teacher, ...] = ()  # the kinds of synthetic palm. By default all the paper's
    ids: int | None = None  # of each synthetic source
    steps: int | None = None  # of every run, for a rehearsal
    seed: int = 0
    batch: int | None = None  # the most of any run

    def __post_init__(self) -> None:
        check_choice("paper", self.paper, get_args(Paper))
        check_choice("preset", self.preset, get_args(Preset))
        for teacher in self.teachers:
            check_choice(f"a teacher for {self.paper}", teacher, _TEACHERS[self.paper])
        for name, most in (("ids", MOST_IDS), ("steps", MOST_STEPS), ("batch", LARGEST_BATCH)):
            if getattr(self, name) is not None:
                checked_count(name, getattr(self, name), most)

    @property
    def veins(self) -> bool:
        return self.paper == "lsap-pv"

    @property
    def chosen_teachers(self) -> list[Teacher]:
        return [x for x in _TEACHERS[self.paper] if x in self.teachers or not self.teachers]

    @property
    def runs(self) -> int:
        """How many: the real one, and each teacher's two recognizers and generators."""
        others = {"patterns": 0, "pce-palm": 2, "diffusion": 3 if self.veins else 1}
        return 1 + sum(2 + others[teacher] for teacher in self.chosen_teachers)

    @property
    def diffusion_set(self) -> tuple[int, int]:
        """Its identities, and the samples of each."""
        ids, samples = _DIFFUSION_SETS[self.preset]
        return self.ids or ids, samples

    def settings(self, recipe: str) -> dict[str, Any]:
        """Return how this paper changes a recipe's preset."""
        changes: dict[str, Any] = {"seed": self.seed}
        if self.preset == "paper" and recipe == "recognizer" and self.veins:
            changes |= _LSAP_RECOGNIZER
        if self.preset == "paper" and recipe == "diffusion" and not self.veins:
            changes |= _DIFF_PALM
        return changes | ({"steps": self.steps, "epochs": None} if self.steps else {})
