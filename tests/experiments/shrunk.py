"""The command line, with tiny networks for the `small` presets."""

import sys

from fastpalm.cli import main
from fastpalm.experiments import Design
from tests.train.tiny import tiny


def shrink(setattr=setattr):
    settings = Design.settings
    setattr(Design, "settings", lambda self, recipe: tiny(recipe) | settings(self, recipe))


if __name__ == "__main__":
    shrink()
    sys.exit(main())
