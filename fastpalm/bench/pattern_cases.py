"""New identities, sampled and drawn, beside peers that are handed the geometry and only draw it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from fastpalm import synth
from fastpalm.bench.case import Call, Case, Contender, Trial, relative_error
from fastpalm.bench.stroke_cases import PEERS, drawing_peers, middle, reference_middle
from fastpalm.synth.paper import on_paper

_SIZE = 256


@dataclass(frozen=True, kw_only=True)
class PatternCase(Case):
    kind: Literal["bezier", "polynomial", "veins"]

    def contender_names(self) -> list[str]:
        return ["auto", *PEERS[self.device]]

    def trial(self) -> Trial:
        veins = self.kind == "veins"
        pairs = list(range(self.batch)), [0] * self.batch
        options: dict[str, Any] = {"device": self.device} | ({} if veins else {"family": self.kind})
        geometry = (synth.vein_strokes if veins else synth.crease_strokes)(*pairs, **options)
        patterns = synth.vein_patterns if veins else synth.crease_patterns
        control, widths, window = geometry.control * _SIZE, geometry.widths * _SIZE, middle(_SIZE)

        def ours() -> Call:
            return lambda: (patterns(*pairs, size=_SIZE, **options),)

        @functools.cache
        def expected_ink(shaded: bool) -> Tensor:
            if not shaded:
                return reference_middle(control, widths, _SIZE)
            blurred = None if geometry.blurred is None else geometry.blurred[[0, -1]]
            ink = reference_middle(control, widths, _SIZE, geometry.darkness)
            return 1 - on_paper(ink, blurred, 3)

        def error(contender: Contender, found: Sequence[Tensor]) -> float:
            seen = found[0][[0, -1]][..., window, window]
            return relative_error(
                1 - seen if contender.ours else seen, expected_ink(contender.ours)
            )

        # The window's rim is blurred without its neighbours.
        auto = Contender("auto", ours, 0.02, ours=True, compiles=True)
        return Trial([auto, *drawing_peers(control, widths, _SIZE)], error)
