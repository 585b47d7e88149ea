"""What a run is to do, with every default filled in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, cast, get_args

from fastpalm.data.files import AnyPath
from fastpalm.data.workers import Progress
from fastpalm.ops.checks import check_choice, checked_count
from fastpalm.runs import is_run, load_model, read_run
from fastpalm.speed_options import Speed
from fastpalm.train.batches import TrainingData
from fastpalm.train.catalogue import recipe_named
from fastpalm.train.processes import Team
from fastpalm.train.reading import Opener, Reading, is_synthetic
from fastpalm.train.recipe import MOST_STEPS, Config, Preset
from fastpalm.train.sources import Source
from fastpalm.train.stepper import Stepper, reseed


@dataclass(frozen=True)
class Plan:
    recipe: str
    data: Sequence[AnyPath]
    preset: Preset
    config: Config
    init: AnyPath | None = None
    reading: Reading = Reading()  # noqa: RUF009 - it is frozen

    @classmethod
    def of(
        cls,
        recipe: str,
        data: Sequence[AnyPath],
        preset: Preset | None = None,
        init: AnyPath | None = None,
        reading: Reading | None = None,
    ) -> Self:
        """Plan a run of a preset: by default that of `init`, or else the paper's."""
        kind = recipe_named(recipe)
        model = None if init is None else load_model(init, recipe=recipe)
        if preset is None:
            preset = "paper" if init is None else cast(Preset, read_run(init).preset)
        check_choice("preset", preset, get_args(Preset))
        config = kind.defaults(preset, init=model, streamed=any(map(is_synthetic, data)))
        return cls(recipe, data, preset, config, init, reading or Reading())

    def changed(self, **changes: Any) -> Self:
        """Return the plan with other settings. `epochs` replaces a preset's `steps`."""
        for name in changes:
            check_choice("setting", name, tuple(field.name for field in fields(self.config)))
        if changes.get("epochs") is not None:
            if changes.get("steps") is not None:
                raise ValueError("give --steps or --epochs, not both")
            changes["steps"] = None
        return replace(self, config=replace(self.config, **changes))

    @property
    def parents(self) -> list[AnyPath]:
        """The runs that this one builds on."""
        named = [*filter(None, [self.init]), *self.config.other_runs.values()]
        return [*named, *filter(is_run, self.data)]

    def sources(self, team: Team, progress: Progress | None = None) -> list[Source]:
        kind, config = recipe_named(self.recipe), self.config
        ids = config.stream_ids if self.reading.ids is None else self.reading.ids
        opener = Opener(
            self.reading, config.read_size, ids, kind.labelled, kind.colour, team.device
        )
        return opener.open(self.data, config.seed, progress)

    def stepper(self, sources: Sequence[Source], team: Team, speed: Speed, batch: int) -> Stepper:
        """Build the recipe at its first step. Every process gets the same weights."""
        kind, config = recipe_named(self.recipe), replace(self.config, batch=batch)
        data = TrainingData(
            sources,
            team,
            batch=batch,
            seed=config.seed,
            shares=self.reading.shares,
            colour=kind.colour,
        )
        steps = config.steps or math.ceil((config.epochs or 0) * data.facts.images / batch)
        reseed(team.device, config.seed, "weights")
        recipe = kind(config, data.facts)
        if self.init is not None:
            recipe.start_from(load_model(self.init))
        return Stepper(recipe, data, checked_count("steps", steps, MOST_STEPS), speed)
