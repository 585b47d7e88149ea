"""The Python examples that need no files of the user's run as they are printed."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("page", "name", "shape"),
    [
        ("README.md", "palms", (3, 1, 256, 256)),
        ("docs/ops.md", "ink", (1, 1, 256, 256)),
        ("docs/patterns.md", "veins", (64, 1, 128, 128)),
        ("docs/patterns.md", "ink", (1, 1, 256, 256)),
    ],
)
def test_examples_run(page, name, shape):
    text, names = (Path(__file__).parents[1] / page).read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert names[name].shape == shape
    assert names[name].any()
