"""The JAX spelling of every operation."""

from unjax.targets.jax import (
    collective,
    control,
    definitions,
    derivative,
    effect,
    elementwise,
    handlers,
    highlevel,
    indexing,
    library,
    linalg,
    pallas,
    random,
    reduce,
    shape,
    sharding,
    state,
)
from unjax.targets.jax.explicit import with_out_shardings
from unjax.targets.python.dialect import Rule

_FAMILIES = (
    elementwise,
    shape,
    indexing,
    reduce,
    library,
    linalg,
    random,
    control,
    collective,
    sharding,
    definitions,
    derivative,
    state,
    pallas,
    effect,
    highlevel,
    handlers,
)

RULES: dict[str, Rule] = with_out_shardings(
    {op: rule for family in _FAMILIES for op, rule in family.RULES.items()}
)
