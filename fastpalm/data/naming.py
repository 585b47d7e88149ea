"""Names outputs after their sources, so that no two are one file."""

import itertools
import os
from collections import Counter
from collections.abc import Collection, Sequence


def output_stems(names: Sequence[str], suffixes: Collection[str]) -> dict[str, str]:
    """Map each name to a stem that is its own under any of `suffixes`, even with case ignored.

    That is the name less its suffix where it can be: a.jpg gives a, but a.jpg beside a.png.
    """
    stems = {name: os.path.splitext(name)[0] for name in names}
    rivals = Counter(stem.casefold() for stem in stems.values())
    taken = set()
    for folder in {os.path.dirname(name).casefold() for name in names}:
        while folder:
            stem, suffix = os.path.splitext(folder)
            if suffix in suffixes:
                taken.add(stem)
            folder = os.path.dirname(folder)
    for name in sorted(names, key=lambda name: (not name.endswith(".png"), name)):
        plain = name.endswith(".png") or rivals[stems[name].casefold()] == 1
        numbered = (f"{name}~{number}" for number in itertools.count(2))
        choices = itertools.chain([stems[name]] if plain else [], [name], numbered)
        stems[name] = next(stem for stem in choices if stem.casefold() not in taken)
        taken.add(stems[name].casefold())
    return stems
