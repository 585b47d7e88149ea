"""List files: a path and a label on each line, or a table with a header."""

import csv
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from fastpalm.data.files import AnyPath
from fastpalm.data.finding import SUFFIXES
from fastpalm.data.images import read_encoded
from fastpalm.data.layouts import IDENTITY, Sample, sample_of

_COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath"),
    "palm": ("label", "palm", "palmid", "identity", "class"),
    "subject": ("subject", "subjectid"),
    "hand": ("hand", "side"),
    "capture": ("capture", "session"),
    "band": ("band",),
}
_FIELDS = {title: field for field, titles in _COLUMNS.items() for title in titles}
_DELIMITERS = ",;\t|"
_SUFFIX = rf"""(?:{"|".join(map(re.escape, SUFFIXES))})(?![^\s,;|"])"""
_IMAGE = re.compile(_SUFFIX, re.IGNORECASE)
_ENTRY = re.compile(rf'"?(.+?{_SUFFIX})"?[\s,;|]+(?:"([^"]+)"|([^\s,;|"]+))[\s,;|]*', re.IGNORECASE)
_PATH = re.compile(rf'"?(.+{_SUFFIX})"?[\s,;|]*', re.IGNORECASE)
_EXCELS_HINT = re.compile(r"sep=.?")
_MISSING = re.compile(r"|nan|null|#?n/a|#\S+[!?]", re.IGNORECASE)  # as spreadsheets write it
_LONGEST_LINE = 10_000
_Rows = Iterator[tuple[int, dict[str, str]]]  # a line's number and its fields


def _is_remark(line: str) -> bool:
    """An empty row or a comment. A row may start with a name such as #1."""
    comment = line.startswith("# ") or (line.startswith("#") and not _IMAGE.search(line))
    return comment or bool(_EXCELS_HINT.fullmatch(line)) or not line.strip(_DELIMITERS + ' "')


def _field(title: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\s_#-]", "", title).lower())


def _table_rows(lines: Sequence[str], start: int, delimiter: str, titles: list[str]) -> _Rows:
    for field in _COLUMNS:
        if len(rivals := [title for title in titles if _field(title) == field]) > 1:
            choice = " and ".join(rivals)
            raise ValueError(f"line {start}: either of {choice} may be the {field}: rename one")
    fields, rest = list(map(_field, titles)), (f"{line}\n" for line in lines[start:])
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    for cells in reader:
        number = start + reader.line_num
        if cells == titles or _is_remark(delimiter.join(cells)):
            continue
        if any(cells[len(fields) :]):
            raise ValueError(f"line {number} has more cells than the header: quote them")
        cells += [""] * len(fields)
        yield number, {key: x.strip() for key, x in zip(fields, cells, strict=False) if key}


def _plain_rows(lines: Sequence[str]) -> _Rows:
    for number, line in enumerate(lines, 1):
        if _is_remark(line):
            continue
        if len(_IMAGE.findall(line)) == 1 and (entry := _ENTRY.fullmatch(line)):
            yield number, {"path": entry[1], "palm": entry[2] or entry[3]}
        elif list(map(_field, line.split())) != ["path", "palm"]:
            raise ValueError(
                f"line {number} is neither one image and its label, nor a header such as "
                f"path,label: {line[:80]!r}"
            )


def _rows(lines: Sequence[str]) -> _Rows:
    for number, line in enumerate(lines, 1):  # titles may stand above a header
        if _ENTRY.fullmatch(line) and not _is_remark(line):
            break
        for delimiter in _DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            fields = set(map(_field, titles))
            if "path" in fields and fields & {"palm", "subject"}:
                return _table_rows(lines, number, delimiter, titles)
    return _plain_rows(lines)


def _paths_alone(lines: Sequence[str]) -> _Rows | None:
    """Return the rows of a list that holds no label at all."""
    rows: list[tuple[int, dict[str, str]]] = []
    for number, line in enumerate(lines, 1):
        if _is_remark(line) or _field(line.strip(_DELIMITERS + '"')) == "path":
            continue
        if len(_IMAGE.findall(line)) != 1 or not (path := _PATH.fullmatch(line)):
            return None
        rows.append((number, {"path": path[1]}))
    return iter(rows)


def _spelling(label: str) -> str:
    """Return a label less what a spreadsheet or a typist may change in it."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return re.sub(r"(?<!\d)0+(?=\d)|\.0+$", "", label)


def _samples(rows: _Rows) -> Iterator[Sample]:
    spellings: dict[tuple[str, str], str] = {}
    for number, fields in rows:
        if not (path := fields.pop("path")).lower().endswith(SUFFIXES):
            raise ValueError(f"line {number}: {path!r} is not the name of an image")
        known = {field: text for field, text in fields.items() if not _MISSING.fullmatch(text)}
        for field in IDENTITY:
            if field in fields and field not in known:
                raise ValueError(f"line {number} has no {field}, but {fields[field]!r}")
        for field, text in known.items():
            if (other := spellings.setdefault((field, _spelling(text)), text)) != text:
                raise ValueError(
                    f"line {number}: {text!r} and {other!r} may be one {field}: "
                    "write them alike, or further apart"
                )
        name = posixpath.normpath(path.replace("\\", "/"))
        yield sample_of(name, known or {"palm": name})


def _entries(path: Path, encoding: str, labelled: bool) -> list[Sample]:
    try:
        with open(path, encoding=encoding) as file:
            lines = [line.rstrip() for line in file]
        if max(map(len, lines), default=0) > _LONGEST_LINE:
            raise ValueError(f"a line is longer than the limit of {_LONGEST_LINE:,} characters")
        lines = [line.lstrip("\ufeff ") for line in lines]
        rows = (None if labelled else _paths_alone(lines)) or _rows(lines)
        return list(dict.fromkeys(_samples(rows)))
    except UnicodeError:
        raise ValueError(
            f"{path} is neither an image of a supported kind nor a list in {encoding}: save a list "
            "as UTF-8 text, or pass --encoding (such as utf-16, gbk or cp1252)"
        ) from None
    except (ValueError, LookupError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _is_image(path: Path) -> bool:
    try:
        return path.name.lower().endswith(SUFFIXES) or bool(read_encoded(path))
    except ValueError:
        return False


def read_list(
    source: Path, root: AnyPath | None, encoding: str, labelled: bool
) -> tuple[Path, list[Sample]] | None:
    """Return where a list's paths start, and its entries, each once. None for a folder or image.

    Unless it must be `labelled`, it may hold paths alone, and each is then a palm of its own.
    """
    if not source.is_file() or _is_image(source):
        if root is not None:
            raise ValueError(f"--root is for a list file, which {source} is not")
        return None
    start, samples = Path(root or source.parent), _entries(source, encoding, labelled)
    if not samples:
        raise ValueError(f"no images in {source}")
    if not any((start / sample.name).exists() for sample in samples):
        first = samples[0].name
        advice = "--root names the folder that its paths start from"
        if PureWindowsPath(first).anchor:  # /a or C:/a
            advice = "its paths are absolute, so correct them, or make them relative to --root"
        raise ValueError(f"no file of {source} exists, such as {start / first}: {advice}")
    return start, samples
