"""Verification rates, a matcher that needs no training, and the quality of generated sets."""

from fastpalm.metrics.assessment import Quality, quality
from fastpalm.metrics.codes import CodeMatcher
from fastpalm.metrics.evaluation import Matcher, compare, evaluate
from fastpalm.metrics.features import Extractor
from fastpalm.metrics.frechet import frechet_distance
from fastpalm.metrics.rates import Verification, cosine, verification
from fastpalm.metrics.reports import read_threshold, report

__all__ = [
    "CodeMatcher",
    "Extractor",
    "Matcher",
    "Quality",
    "Verification",
    "compare",
    "cosine",
    "evaluate",
    "frechet_distance",
    "quality",
    "read_threshold",
    "report",
    "verification",
]
