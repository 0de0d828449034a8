"""How NumPy computes each operation on arrays. The evaluator and the NumPy target share these."""

from unjax.evaluate.rules import elementwise, indexing, linalg, random, reduce, shape
from unjax.evaluate.terms import Rule, Term
from unjax.ir import Eqn

RULES: dict[str, Rule] = {
    name: rule
    for family in (elementwise, shape, indexing, reduce, linalg, random)
    for name, rule in family.RULES.items()
}


def term_for(eqn: Eqn) -> Term | None:
    """The equation's results in terms of its operands, or None if it has to be decomposed."""
    rule = RULES.get(eqn.op)
    return None if rule is None else rule(eqn, *eqn.inputs)
