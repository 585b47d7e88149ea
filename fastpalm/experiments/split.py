"""An open-set split: no test palm, and no copy of one of its files, is trained on."""

import warnings
from dataclasses import dataclass, replace

from fastpalm.data import PalmFiles, find_palms, load_palms
from fastpalm.data.files import AnyPath
from fastpalm.data.labelling import in_natural_order
from fastpalm.set_options import SetOptions


@dataclass(frozen=True)
class Split:
    training: SetOptions
    training_palms: int
    test: PalmFiles
    digests: list[str]  # of the training files, and then the test files


def _palms(files: PalmFiles) -> list[str]:
    return in_natural_order(sample.palm for sample in files.samples)


def _digests(files: PalmFiles) -> list[tuple[str, str]]:
    palms = load_palms(files, 1)
    return [(x.palm, digest) for x, digest in zip(palms.samples, palms.digests, strict=True)]


def _without(files: PalmFiles, palms: set[str]) -> PalmFiles:
    return replace(files, samples=[x for x in files.samples if x.palm not in palms])


def open_set_split(source: AnyPath, options: SetOptions, test_palms: str | None) -> Split:
    """Train on `options.palms` and test on `test_palms`: by default each half of the set."""

    def found(palms: str | None) -> PalmFiles:
        return find_palms(source, **vars(replace(options, palms=palms)))

    if options.palms is None:
        if test_palms is not None:
            raise ValueError("--test-palms needs --palms, the ones to train on")
        options = replace(options, palms=f"1-{max(len(_palms(found(None))) // 2, 1)}")
    training, test = found(options.palms), found(test_palms)
    trained = set(_palms(training))
    if test_palms is not None and (both := [x for x in _palms(test) if x in trained]):
        raise ValueError(f"--palms and --test-palms must not overlap, but both have {both[0]}")
    test = _without(test, trained)
    if len(trained) < 2 or len(_palms(test)) < 2:
        counts = f"{len(trained):,} and {len(_palms(test)):,}"
        raise ValueError(f"training and testing need at least two palms each, got {counts}")
    seen, unseen = [digest for _, digest in _digests(training)], _digests(test)
    known = set(seen)
    if leaked := {palm for palm, digest in unseen if digest in known}:
        names = ", ".join(in_natural_order(leaked))
        warnings.warn(
            f"not tested, as they share a file with a training palm: {names}", stacklevel=2
        )
    return Split(options, len(trained), _without(test, leaked), seen + [x for _, x in unseen])
