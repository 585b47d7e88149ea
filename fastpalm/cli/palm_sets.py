"""What a command prints of a labelled set that it has read."""

from pathlib import Path
from typing import TYPE_CHECKING

from fastpalm.cli.terminal import a_few, complain, counted, progress_bar, say
from fastpalm.set_options import SetOptions

if TYPE_CHECKING:
    from fastpalm.data import PalmSet

_GROUPS_SHOWN = 20
_SQUARE = 1.1  # the longer side over the shorter, at most


def summarize(palms: "PalmSet") -> None:
    """Print what was understood, and what could not be read."""
    from fastpalm.data.labelling import in_natural_order

    files, first = palms.files, palms.samples[0]
    each, images = palms.labels.bincount(), counted(len(palms.images), "image")
    if files.layout == "unlabelled":
        say(f"Layout unlabelled: {images}, each taken for a palm of its own")
    else:
        say(
            f"Layout {files.layout}: {counted(len(palms.palms), 'palm')} ({palms.palms[0]} to "
            f"{palms.palms[-1]}), {images}, "
            f"{' to '.join(map(str, sorted({int(each.min()), int(each.max())})))} a palm"
        )
        capture = "" if palms.captures is None else f", capture {first.capture}"
        say(f"  {first.name} is palm {first.palm}{capture}")
    captures = in_natural_order(sample.capture for sample in palms.samples)
    if palms.captures is not None:
        say(f"  Captures: {a_few(captures, 8)}")
    else:
        say(f"  Captures are not told apart{': some images have none' if captures else ''}")
    if bands := in_natural_order(sample.band for sample in palms.samples):
        say(f"  Bands: {a_few(bands, 8)}{' (mixed: --band picks one)' if bands[1:] else ''}")
    shapes = [f"{width}x{height}" for (height, width), _ in palms.shapes.most_common()]
    size = palms.images.shape[-1]
    say(f"  Sizes: {a_few(shapes)}, read at {size}x{size}")
    for white in palms.whites:
        say(f"  Files that stay within {white:,} are read with that for white")
    if any(max(shape) > _SQUARE * min(shape) for shape in palms.shapes):
        say("  Some images are not square: photos of a hand must be cropped to the palm first")
    for names, why in ((files.skipped, "not input"), (files.unlabelled, "outside the layout")):
        if names:
            say(f"  Skipped {len(names):,}, as {why}: {a_few(names)}")
    for groups, labels in ((palms.duplicates, "different labels"), (palms.repeats, "one label")):
        if groups:
            say(f"  Byte-identical files under {labels}, {counted(len(groups), 'group')}:")
        for group in groups[:_GROUPS_SHOWN]:
            say(f"    {a_few(group, 8)}")
        if len(groups) > _GROUPS_SHOWN:
            say(f"    and {len(groups) - _GROUPS_SHOWN:,} more")
    for name, cause in palms.failed.items():
        complain(f"{name}: {cause}")


def read_set(source: Path, options: SetOptions, size: int, *, labelled: bool = True) -> "PalmSet":
    from fastpalm.data import find_palms, load_palms

    files = find_palms(source, **vars(options), labelled=labelled)
    with progress_bar() as progress:
        palms = load_palms(files, size, progress=progress)
    summarize(palms)
    return palms
