"""Finds the values through which a gradient can pass, so that only those pay for exact kinks.

In `abs(x) < 1` and in `abs(stop_gradient(x))`, none passes through the `abs`.
"""

from unjax.ir import Atom, Block, Eqn, Var, dtypes
from unjax.ops.table import has_effects

_CONSTANT = ("stop_gradient", "sign", "floor", "ceil", "round", "bitcast_convert_type")


def active_values(block: Block) -> set[Var]:
    """Those on a path from a parameter to a result, all of which may be differentiated."""
    varied = set(filter(_has_tangent, block.params))
    for eqn in block.eqns:
        if eqn.op not in _CONSTANT and (_reads(eqn, varied) or eqn.op == "pack"):
            varied.update(filter(_has_tangent, eqn.outputs))
    active = {x for x in block.results if type(x) is Var and x in varied}
    for eqn in reversed(block.eqns):
        if not active.isdisjoint(eqn.outputs) or has_effects(eqn):
            active.update([x for x in eqn.inputs if type(x) is Var and x in varied])
    return active


def _reads(eqn: Eqn, values: set[Var]) -> bool:
    return any(type(x) is Var and x in values for x in eqn.inputs)


def _has_tangent(atom: Atom) -> bool:
    return atom.type.dtype.is_inexact or atom.type.dtype is dtypes.CONTAINER
