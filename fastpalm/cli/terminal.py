"""What the commands print. File names pass through here, so nothing is markup or an escape."""

import sys


def printable(text: str) -> str:
    """Return text on one line, with control characters and undecodable bytes spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(f"fastpalm: {printable(text)}", file=sys.stderr)
