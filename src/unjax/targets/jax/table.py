"""The JAX spelling of every operation."""

from unjax.targets.jax import control, elementwise, indexing, linalg, random, reduce, shape
from unjax.targets.python.dialect import Rule

_FAMILIES = (elementwise, shape, indexing, reduce, linalg, random, control)

RULES: dict[str, Rule] = {op: rule for family in _FAMILIES for op, rule in family.RULES.items()}
