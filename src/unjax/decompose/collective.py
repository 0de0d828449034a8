"""Removes sharding and placement hints, which mean nothing without XLA.

y = sharding_constraint(x)   ->   y = x
"""

from unjax.decompose.rule import Decomposition, pass_through
from unjax.errors import CannotExpress
from unjax.ir import Eqn
from unjax.ops.builder import Builder
from unjax.ops.sharding import ANNOTATIONS


def _one_sided(builder: Builder, eqn: Eqn) -> None:
    raise CannotExpress("only XLA on a GPU can send and receive apart", "Use `lax.ppermute`.")


DECOMPOSITIONS: dict[str, Decomposition] = {
    **{op.name: pass_through for op in ANNOTATIONS},
    **dict.fromkeys(("pcast", "done"), pass_through),
    **dict.fromkeys(("psend", "precv"), _one_sided),
}
