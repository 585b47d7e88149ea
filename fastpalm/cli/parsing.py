"""Parses a command's words with tyro."""

import contextlib
import io
import re
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import make_dataclass
from typing import Any, TypeVar

Args = TypeVar("Args")


class UsageError(ValueError):
    """The words are not a command line."""


def usage(line: str, kind: str, choices: Mapping[str, str], program: str) -> str:
    """Return the help of a program whose first word chooses what it does."""
    width = max(map(len, choices)) + 2
    listed = "\n".join(f"  {name:<{width}}{summary}" for name, summary in choices.items())
    advice = f"`{program} {kind.upper()} --help` lists a {kind}'s options."
    return f"usage: {program} {line}\n\n{kind}s:\n{listed}\n\n{advice}"


def parse(kind: type[Args], words: Sequence[str], program: str) -> Args:
    """Return the dataclass that the words describe. `--help` prints and exits."""
    import tyro

    try:
        with contextlib.redirect_stderr(io.StringIO()) as box:
            return tyro.cli(kind, args=words, prog=program)
    except SystemExit as stop:
        if not stop.code:
            raise
        cause: BaseException | None = stop
        while cause := cause and cause.__context__:
            if isinstance(cause, ValueError) and "__post_init__" in "".join(
                traceback.format_tb(cause.__traceback__)
            ):
                raise cause from None  # a dataclass refused its values, in words of its own
    # tyro draws a box: a title, the mistake, and then a rule before each piece of advice.
    mistake = re.split(r"\n[│ ]*[─-]{9}", box.getvalue().partition("\n")[2].lstrip("- \n"))[0]
    if "Missing from" in mistake:  # each name has its help below it, further in
        mistake = "missing " + ", ".join(re.findall(r"^[│ ] {5}(\S+)", mistake, re.MULTILINE))
    raise UsageError(f"{' '.join(mistake.replace('│', ' ').split())} (see {program} --help)")


def split_at_equals(option: str, words: Sequence[str]) -> list[str]:
    """Write `--option=a b` as `--option a b`, or argparse would take `a` alone."""
    return [x for word in words for x in word.split("=", int(word.startswith(f"{option}=")))]


def parse_with(base: type[Any], words: Sequence[str], program: str, **groups: Any) -> Any:
    """Parse `base`'s options, and those of more dataclasses, whose values are their defaults."""
    import tyro

    flat: Any = tyro.conf.OmitArgPrefixes
    options = [(name, flat[type(group)], group) for name, group in groups.items()]
    kind = make_dataclass("Args", options, bases=(base,), frozen=True, kw_only=True)
    kind.__doc__ = base.__doc__
    return parse(kind, words, program)
