"""Finds which elements of a block's results depend on which elements of its parameters."""

from unjax.sparse.pattern.dependence import TooDenseError, dependence_matrix

__all__ = ["TooDenseError", "dependence_matrix"]
