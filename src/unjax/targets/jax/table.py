"""The JAX spelling of every operation."""

from unjax.targets.jax import (
    collective,
    control,
    definitions,
    derivative,
    effect,
    elementwise,
    handlers,
    indexing,
    jax_call,
    jnp_functions,
    linalg,
    pallas,
    random,
    reduce,
    shape,
    sharding,
    state,
)
from unjax.targets.jax.explicit import with_out_shardings
from unjax.targets.python.writer import Rule

_FAMILIES = (
    elementwise,
    shape,
    indexing,
    reduce,
    jax_call,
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
    jnp_functions,
    handlers,
)

RULES: dict[str, Rule] = with_out_shardings(
    {op: rule for family in _FAMILIES for op, rule in family.RULES.items()}
)
