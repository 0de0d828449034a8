"""Rewrites that keep a program's values, effects, derivatives and compiler hints."""

from unjax.passes.dce import eliminate_dead_code
from unjax.passes.simplify import simplify

__all__ = ["eliminate_dead_code", "simplify"]
