"""Rewrites of the IR. Each keeps a program's values, effects, derivatives and compiler hints.

`pipelines.py` says which of them each target runs, and in what order.
"""

from unjax.passes.dce import eliminate_dead_code
from unjax.passes.simplify import simplify

__all__ = ["eliminate_dead_code", "simplify"]
