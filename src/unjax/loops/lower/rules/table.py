"""Finds the rule for an equation: elementwise, one of a family's, or a call of a routine."""

from unjax.decompose.products import is_plain_fft
from unjax.ir import Eqn
from unjax.loops.lower.context import Backend, Rule
from unjax.loops.lower.rules import control, indexing, products, reduce, routines, shape, tiles
from unjax.loops.lower.rules.elementwise import elementwise

RULES: dict[str, Rule] = {
    **shape.RULES,
    **indexing.RULES,
    **reduce.RULES,
    **products.RULES,
    **routines.RULES,
    **control.RULES,
    **tiles.RULES,
}


def has_rule(eqn: Eqn) -> bool:
    """Whether the equation can be lowered as it is, whatever other routines the target has."""
    if eqn.op == "fft":
        return is_plain_fft(eqn.attrs["fft_type"], eqn.attrs["fft_lengths"])
    return eqn.op in RULES and not eqn.attrs.get("views")


def find_rule(backend: Backend, eqn: Eqn) -> Rule:
    if backend.is_elementwise(eqn):
        return elementwise
    return RULES[eqn.op] if has_rule(eqn) else routines.call_routine
