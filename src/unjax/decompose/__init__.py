"""Composite operations in terms of core ones."""

from unjax.decompose.lowering import decompose, lower, why_not

__all__ = ["decompose", "lower", "why_not"]
