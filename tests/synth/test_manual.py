import re
from pathlib import Path


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[2] / "docs" / "patterns.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["veins"].shape == (64, 1, 128, 128)
    assert names["ink"].any()
