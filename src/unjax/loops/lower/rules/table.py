"""Finds the rule for an equation: elementwise, one of a family's, or a call of a routine."""

from unjax.ir import Eqn
from unjax.loops.lower.context import Backend, Rule
from unjax.loops.lower.rules import control, indexing, products, reduce, shape, tiles
from unjax.loops.lower.rules.elementwise import elementwise
from unjax.loops.lower.rules.routines import call_routine

RULES: dict[str, Rule] = {
    **shape.RULES,
    **indexing.RULES,
    **reduce.RULES,
    **products.RULES,
    **control.RULES,
    **tiles.RULES,
}


def has_rule(eqn: Eqn) -> bool:
    """Whether the equation becomes loops with no help from the target."""
    return eqn.op in RULES and not eqn.attrs.get("views")


def find_rule(backend: Backend, eqn: Eqn) -> Rule:
    if backend.is_elementwise(eqn):
        return elementwise
    return RULES[eqn.op] if has_rule(eqn) else call_routine
