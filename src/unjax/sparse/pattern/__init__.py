"""Finds which elements of a block's results depend on which elements of its parameters."""

from unjax.sparse.pattern.dependence import dependence_matrix

__all__ = ["dependence_matrix"]
