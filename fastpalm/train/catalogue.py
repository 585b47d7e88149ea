"""The recipes by name. Each is imported only when it is asked for."""

import pkgutil
from typing import Any

from fastpalm.ops.checks import check_choice
from fastpalm.train.recipe import Recipe

RECIPES = {
    "recognizer": "fastpalm.train.recipes.recognizer:RecognizerRecipe",
    "pce-creases": "fastpalm.train.recipes.pce_creases:PceCreasesRecipe",
    "pce-texture": "fastpalm.train.recipes.pce_texture:PceTextureRecipe",
    "palm-gan": "fastpalm.train.recipes.palm_gan:PalmGanRecipe",
    "vpem": "fastpalm.train.recipes.vpem:VpemRecipe",
    "diffusion": "fastpalm.train.recipes.diffusion:DiffusionRecipe",
}


def recipe_named(name: str) -> type[Recipe[Any]]:
    check_choice("recipe", name, tuple(RECIPES))
    kind: type[Recipe[Any]] = pkgutil.resolve_name(RECIPES[name])
    return kind
