"""Runs generated code beside the original, and names the first equation that differs."""

from unjax.check.report import MismatchError, Report, check

__all__ = ["MismatchError", "Report", "check"]
