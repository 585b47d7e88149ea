"""Tells from the names of a folder's images whose palms they are."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastpalm.data.finding import Listing
from fastpalm.ops.checks import check_choice

_HAND = "(?P<hand>[lr])"
# Each matches the end of a path, less its suffix.
_PUBLIC_SETS = {
    "tongji": r"session(?P<capture>[12])/(?P<number>\d{5})",
    "polyu": r"PolyU_(?P<palm>\d+)_((?P<capture>[FS])_)?\d+",
    "polyu-ms": r"(Multispectral_(?P<band>[^/]+)/)?(?P<palm>\d+)/(?P<capture>[12])_\d+_s",
    "iitd": r"Segmented/(?P<hand>Left|Right)/(?P<subject>\d+)_\d+",
    "casia": rf"(?P<subject>\d+)_[mf]_{_HAND}_\d+",
    "casia-ms": rf"(?P<subject>\d+)_{_HAND}_(?P<band>\d{{3}}|WHT)_\d+",
    "mpd": rf"(?P<subject>\d+)_(?P<capture>\d)_[a-z]_{_HAND}_\d+",
    "vera": rf"(?P<subject>\d+)_{_HAND}_(?P<capture>\d)_\d+",
}
LAYOUTS = ("folders", *_PUBLIC_SETS)
IDENTITY = ("subject", "palm", "hand")  # the fields that together name a palm

_SHOT = re.compile(r"(\d+)_\d+\.\w+")
_SIDE = re.compile(r"(?<![a-z])(l|r|left|right)(?![a-z])")
_NO_PALM = re.compile(
    r"((session|train(ing)?|test(ing)?|val(id|idation)?|gallery|probe|left|right|hands?|set)"
    r"[\d _-]*)+",
    re.IGNORECASE,
)
_EXAMPLE = r"--pattern '(?P<subject>\d+)_(?P<hand>[LR])_'"


class Sample(NamedTuple):
    name: str  # the file, from the set's root
    palm: str
    capture: str | None = None
    band: str | None = None


def sample_of(name: str, fields: Mapping[str, str | None]) -> Sample:
    palm = "_".join(filter(None, map(fields.get, IDENTITY)))
    return Sample(name, palm, fields.get("capture") or None, fields.get("band") or None)


def by_pattern(names: Sequence[str], pattern: str) -> list[Sample]:
    """Label the names in which a regular expression is found."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"--pattern is not a regular expression: {error}") from None
    groups = set(expression.groupindex)
    if not groups & {"palm", "subject"} or groups - {*IDENTITY, "capture", "band"}:
        raise ValueError(
            "--pattern needs a group named palm or subject, and may have hand, capture and band, "
            f"as in {_EXAMPLE}; it has {', '.join(expression.groupindex) or 'none'}"
        )
    matches = ((name, expression.search(name)) for name in names)
    samples = (sample_of(name, match.groupdict()) for name, match in matches if match)
    return [sample for sample in samples if sample.palm]


def _by_public_set(listing: Listing, layout: str) -> list[Sample]:
    expression = re.compile(rf"/{_PUBLIC_SETS[layout]}\.\w+$", re.IGNORECASE | re.ASCII)
    # The root may be a part of the layout, such as session1.
    above = "/".join(("", *os.path.abspath(listing.root).split(os.sep)[-2:], ""))
    samples = []
    for name in listing.images:
        if match := expression.search(above + name):
            texts = match.groupdict("").items()
            fields = {key: str(int(x)) if x.isdecimal() else x.lower() for key, x in texts}
            if "number" in fields:
                fields["palm"] = str((int(fields["number"]) - 1) // 10 + 1)
            samples.append(sample_of(name, fields))
    return samples


def _by_folder(names: Sequence[str]) -> list[Sample]:
    folders = {name: posixpath.dirname(name) for name in names if "/" in name}
    above = posixpath.commonpath([posixpath.dirname(x) for x in folders.values()] or [""])
    samples = [Sample(name, folder.removeprefix(f"{above}/")) for name, folder in folders.items()]
    shots = [_SHOT.fullmatch(posixpath.basename(sample.name)) for sample in samples]
    timed = [x._replace(capture=str(int(m[1]))) for x, m in zip(samples, shots, strict=True) if m]
    visits = {(sample.palm, sample.capture) for sample in timed}
    # Where no palm has two, the first number is not a capture: it may be the palm's own.
    if len(timed) == len(samples) and len(visits) > len({sample.palm for sample in samples}):
        return timed
    return samples


def _doubt_of_folders(samples: Sequence[Sample]) -> str | None:
    """Return why a folder may not be a palm."""
    sides: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        found = _SIDE.findall(posixpath.basename(sample.name).lower())
        sides[sample.palm].update(side[0] for side in found)
    parents = {posixpath.dirname(folder): folder for folder in sides}
    if len(parents) > 1:
        return "{} and {} lie in different folders, and may be one palm".format(*parents.values())
    if all(_NO_PALM.fullmatch(posixpath.basename(folder)) for folder in sides):
        return f"{samples[0].palm} does not look like the name of a palm"
    both = (f"{folder} seems to hold both hands" for folder in sides if len(sides[folder]) > 1)
    return next(both, None)


def _check_one_copy(samples: Sequence[Sample]) -> None:
    """Refuse a set that is there twice, such as photos beside their crops."""
    seen: dict[object, str] = {}
    for sample in samples:
        folder, file = posixpath.split(sample.name)
        other = seen.setdefault((*sample[1:], posixpath.splitext(file)[0]), sample.name)
        if posixpath.dirname(other) != folder:
            raise ValueError(
                f"{other} and {sample.name} seem to be one shot: give the folder of one version "
                "as the source, or choose files with --pattern"
            )


def _recognize(listing: Listing) -> str:
    counts = {layout: len(_by_public_set(listing, layout)) for layout in _PUBLIC_SETS}
    fitting = [layout for layout, count in counts.items() if count]
    in_folders = _by_folder(listing.images)
    doubt = _doubt_of_folders(in_folders) if in_folders else None
    if in_folders and not doubt and len(in_folders) > max(counts.values()):
        fitting.append("folders")
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        choices = " or ".join(f"--layout {layout}" for layout in fitting)
        raise ValueError(f"the names in {listing.root} fit more than one layout: choose {choices}")
    if doubt:
        raise ValueError(
            f"cannot tell the palms in {listing.root}: {doubt}. If each folder is one palm, pass "
            f"--layout folders; else say which part of a name is the palm, as in {_EXAMPLE}"
        )
    raise ValueError(
        f"cannot tell the palms in {listing.root} from names such as {listing.images[0]}: "
        f"say which part is the palm, as in {_EXAMPLE}, or give a list file"
    )


def by_layout(listing: Listing, layout: str | None) -> tuple[str, list[Sample]]:
    """Label the images that fit a layout; by default the only one that they can have."""
    layout = _recognize(listing) if layout is None else layout
    check_choice("layout", layout, LAYOUTS)
    if layout == "folders":
        return layout, _by_folder(listing.images)
    samples = _by_public_set(listing, layout)
    _check_one_copy(samples)
    return layout, samples
