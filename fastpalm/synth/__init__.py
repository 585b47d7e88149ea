"""Endless palm identities: crease and vein patterns, as images or as geometry."""

from fastpalm.synth.creases import crease_patterns, crease_strokes
from fastpalm.synth.dataset import PatternDataset
from fastpalm.synth.palms import crease_palms, vein_palms
from fastpalm.synth.strokes import Strokes
from fastpalm.synth.trees import VeinTrees, vein_trees
from fastpalm.synth.veins import vein_patterns, vein_strokes

__all__ = [
    "PatternDataset",
    "Strokes",
    "VeinTrees",
    "crease_palms",
    "crease_patterns",
    "crease_strokes",
    "vein_palms",
    "vein_patterns",
    "vein_strokes",
    "vein_trees",
]
