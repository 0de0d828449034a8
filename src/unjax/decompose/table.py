"""Every decomposition, by the name of its operation."""

from collections.abc import Mapping

from unjax.decompose import (
    collective,
    control,
    derivative,
    effect,
    elementwise,
    incomplete,
    jnp_functions,
    linalg,
    pallas,
    products,
    random,
    reduce,
    samplers,
    shape,
    special,
)
from unjax.decompose.rule import Decomposition

DECOMPOSITIONS: Mapping[str, Decomposition] = {
    **elementwise.DECOMPOSITIONS,
    **special.DECOMPOSITIONS,
    **incomplete.DECOMPOSITIONS,
    **shape.DECOMPOSITIONS,
    **reduce.DECOMPOSITIONS,
    **products.DECOMPOSITIONS,
    **linalg.DECOMPOSITIONS,
    **random.DECOMPOSITIONS,
    **samplers.DECOMPOSITIONS,
    **control.DECOMPOSITIONS,
    **collective.DECOMPOSITIONS,
    **derivative.DECOMPOSITIONS,
    **pallas.DECOMPOSITIONS,
    **effect.DECOMPOSITIONS,
    **jnp_functions.DECOMPOSITIONS,
}
