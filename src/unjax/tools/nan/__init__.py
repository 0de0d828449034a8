"""Finding the equation that makes a NaN which reaches a result."""

from unjax.tools.nan.report import NanReport
from unjax.tools.nan.search import find_nan

__all__ = ["NanReport", "find_nan"]
