"""Trains an experiment's runs in turn. Each resumes by itself, and so the whole does."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from fastpalm import synth
from fastpalm.data import PalmSet, load_palms, output_folder, write_image_set
from fastpalm.data.files import AnyPath, json_file
from fastpalm.data.folders import SHEET, OutputFolder
from fastpalm.experiments.design import Design, Teacher
from fastpalm.experiments.report import markdown
from fastpalm.experiments.split import Split, open_set_split
from fastpalm.generate import generate_set
from fastpalm.metrics import CodeMatcher, Matcher, evaluate, report
from fastpalm.metrics.plots import plot
from fastpalm.runs import load_model
from fastpalm.set_options import SetOptions
from fastpalm.train import Observer, Reading, Speed
from fastpalm.train.plans import Plan
from fastpalm.train.processes import joined
from fastpalm.train.reading import is_stream
from fastpalm.train.trainer import Trainer, check_outside

REPORT = "report.md"
_TITLES = {"patterns": "Patterns", "pce-palm": "PCE-Palm", "diffusion": "Diffusion"}
_SHOWN = 6  # identities and samples of a stream


@dataclass
class _Experiment:
    design: Design
    source: AnyPath
    split: Split
    folder: OutputFolder
    trainer: Trainer
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    sheets: dict[str, str] = field(default_factory=dict)
    _tests: dict[int, PalmSet] = field(default_factory=dict)  # by size
    _begun: int = 0  # runs

    def _train(
        self, name: str, recipe: str, data: Sequence[AnyPath], init: Path | None = None, **more: Any
    ) -> Path:
        """Train on real palms, on synthetic ones, or on both."""
        design, real = self.design, self.source in data
        ids = design.ids if any(map(is_stream, data)) else None
        reading = Reading(**vars(self.split.training) if real else {}, ids=ids)
        plan = Plan.of(recipe, data, design.preset, init, reading)
        plan = plan.changed(**design.settings(recipe), **more)
        plan = plan.changed(batch=min(plan.config.batch, design.batch or plan.config.batch))
        self._begun += 1
        self.trainer.observer.say(f"== Run {self._begun} of {design.runs}: {name}")
        return self.trainer.run(plan, self.folder.root / "runs" / name).path

    def _synthetic(self, teacher: Teacher) -> list[AnyPath]:
        """Train a generator, write images of it, and return what a recognizer takes as its data."""
        design, team, images = self.design, self.trainer.team, self.folder.root / "images" / teacher
        self.sheets[_TITLES[teacher]] = f"images/{teacher}/{SHEET}"
        if teacher == "patterns":
            palms = synth.vein_palms if design.veins else synth.crease_palms
            draw = functools.partial(palms, seed=design.seed, size=128)
            sizes: dict[str, Any] = {"ids": _SHOWN, "samples": _SHOWN}
            write_image_set(images, draw, **sizes, command="experiment", settings={}, team=team)
            return ["synth:veins" if design.veins else "synth:creases"]
        if teacher == "pce-palm":
            runs = [self._train(x, x, [self.source]) for x in ("pce-creases", "pce-texture")]
            ids = samples = _SHOWN
        else:
            more = {"vpem": str(self._train("vpem", "vpem", [self.source]))} if design.veins else {}
            runs = [self._train("diffusion", "diffusion", [self.source], None, **more)]
            ids, samples = design.diffusion_set  # too slow to draw anew in each epoch
        self.trainer.observer.say(f"== {ids:,} x {samples} images of {teacher}")
        options: dict[str, Any] = {"seed": design.seed, "device": team.device, "team": team}
        progress = self.trainer.observer.progress
        generate_set(images, runs, ids=ids, samples=samples, progress=progress, **options)
        return [*runs] if teacher == "pce-palm" else [images]

    def _score(self, title: str, run: Path | None) -> None:
        if not self.trainer.team.leads:
            return
        device, name = self.trainer.team.device, f"scores/{run.name if run else 'code-matcher'}"
        matcher: Matcher = load_model(run, device) if run else CodeMatcher()
        path = self.folder.root / f"{name}.json"
        found = json.loads(path.read_bytes()) if path.exists() else {}
        if found.get("matcher") != matcher.name:
            if matcher.size not in self._tests:
                self._tests[matcher.size] = load_palms(self.split.test, matcher.size)
                self.trainer.observer.loaded(self._tests[matcher.size])
            palms = self._tests[matcher.size]
            result = evaluate(matcher, palms, device=device)
            found = report(matcher, palms, result)
            self.folder.write(f"{name}.png", plot(result, "png"))
            self.folder.write(f"{name}.json", json_file(found))
        self.scores[title] = found
        text = markdown(self.design, self.split.training_palms, self.scores, self.sheets)
        self.folder.write(REPORT, text.encode())

    def run(self) -> None:
        self._score("Nothing (the code matcher)", None)
        self._score("Real", self._train("real", "recognizer", [self.source]))
        for teacher in self.design.chosen_teachers:
            title, data = _TITLES[teacher], self._synthetic(teacher)
            self._score(title, alone := self._train(f"{teacher}-alone", "recognizer", data))
            tuned = self._train(f"{teacher}-then-real", "recognizer", [self.source], alone)
            self._score(f"{title}, then real", tuned)
            if self.design.veins and teacher == "diffusion":
                pooled = self._train("diffusion-with-real", "recognizer", [self.source, *data])
                self._score(f"{title} pooled with real", pooled)


def run_experiment(
    design: Design,
    source: AnyPath,
    out: AnyPath,
    *,
    options: SetOptions | None = None,
    test_palms: str | None = None,
    device: str | torch.device = "auto",
    speed: Speed | None = None,
    observer: Observer | None = None,
) -> dict[str, dict[str, Any]]:
    """Do an experiment in the folder `out`, or finish it, and return each row's scores.

    It trains on `options.palms`. Under `torchrun` only the first process gets the scores.
    """
    check_outside(Path(out), [source])
    split = open_set_split(source, options or SetOptions(), test_palms)
    files = hashlib.sha256("".join(split.digests).encode()).hexdigest()[:8]
    settings = asdict(design) | {"split": f"{split.training_palms} training palms ({files})"}
    del settings["teachers"], settings["batch"]  # which may change for the runs still to come
    with joined(device) as team, contextlib.ExitStack() as held:
        if team.leads:
            held.enter_context(output_folder(out, "experiment", settings))
        team.opinions(0)
        trainer = Trainer(team, speed or Speed(), observer=observer or Observer())
        experiment = _Experiment(design, source, split, OutputFolder(Path(out)), trainer)
        experiment.run()
        team.opinions(0)
    return experiment.scores
