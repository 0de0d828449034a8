"""Removes sharding and placement hints, which mean nothing without XLA.

y = sharding_constraint(x)   ->   y = x
"""

from unjax.decompose.rule import Decomposition, pass_through
from unjax.ops.sharding import ANNOTATIONS

DECOMPOSITIONS: dict[str, Decomposition] = {
    **{op.name: pass_through for op in ANNOTATIONS},
    "pcast": pass_through,
}
