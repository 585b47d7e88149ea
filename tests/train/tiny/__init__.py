"""A module for each recipe: `CHANGES` to `small` make it tiny, and `OTHER` takes other branches."""

import importlib


def _module(recipe):
    return importlib.import_module(f"{__name__}.{recipe.replace('-', '_')}")


def tiny(recipe):
    batch = 8 if recipe == "recognizer" else 4  # each of two processes needs two pairs
    return _module(recipe).CHANGES | {"steps": 4, "batch": batch, "epochs": None}


def switched_on(recipe):
    """Tiny networks of the paper's kind, with the branches that are off by default."""
    return [tiny(recipe), tiny(recipe) | _module(recipe).OTHER]
