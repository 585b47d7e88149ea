"""Verification rates, and a matcher that needs no training."""

from fastpalm.metrics.codes import CodeMatcher
from fastpalm.metrics.evaluation import Matcher, compare, evaluate
from fastpalm.metrics.rates import Verification, cosine, verification
from fastpalm.metrics.reports import read_threshold, report

__all__ = [
    "CodeMatcher",
    "Matcher",
    "Verification",
    "compare",
    "cosine",
    "evaluate",
    "read_threshold",
    "report",
    "verification",
]
