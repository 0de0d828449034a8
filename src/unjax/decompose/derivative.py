"""Removes the operations that matter only to JAX's transformations, and keeps their values.

y = stop_gradient(x)   ->   y = x
"""

from collections.abc import Sequence

from unjax.decompose.rule import Decomposition, pass_through
from unjax.decompose.value import Value, constant, formula
from unjax.ir import Atom, Eqn, dtypes
from unjax.ops.builder import Builder
from unjax.ops.control import split_at


def _solve(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    _, _, constants, _, rhs = split_at(eqn.inputs, *eqn.attrs["const_lengths"])
    return builder.inline(eqn.attrs["solve"], [*constants, *rhs])


@formula
def _unvmap(x: Value, *, reduction: str) -> Value:
    return x.reduce({"all": "and", "any": "or", "max": "max"}[reduction])


DECOMPOSITIONS: dict[str, Decomposition] = {
    "custom_linear_solve": _solve,
    "name": pass_through,
    "stop_gradient": pass_through,
    "optimization_barrier": pass_through,
    "unvmap": _unvmap,
    "true_unless_batched": formula(lambda flag: constant(True, dtypes.BOOL)),
}
