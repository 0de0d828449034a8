"""Makes random arguments of a program's types, for a user who gives none."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unjax.errors import UnjaxError
from unjax.ir import Type
from unjax.ir.sizes import NamedSizes
from unjax.read.installed import has_jax
from unjax.targets.arguments import for_jax

# Integers often index, count iterations or name a class, so they stay small.
_INTEGERS_BELOW = 4
_LONG = 37  # A size that fills some vectors, and leaves a rest.


def sample_sizes(sizes: NamedSizes) -> list[dict[str, int]]:
    """Several choices. The first is small, and its sizes differ, so that no mix-up goes unseen."""
    places = range(len(sizes.names))
    usual = [3 + 2 * at for at in places]
    wishes = [usual, [1 for _ in places], [2 for _ in places]]
    for size in (1, _LONG):
        wishes += [[size if at == chosen else usual[at] for at in places] for chosen in places]
    return list({tuple(x.values()): x for x in map(sizes.near, wishes)}.values())


def sample_leaves(
    types: Sequence[Type], seed: int, values: Mapping[str, int] | None = None
) -> list[Any]:
    """`values` are those of the named sizes; by default, small ones."""
    if values is None:
        shapes = [type.shape for type in types]
        values = sample_sizes(NamedSizes(shapes, [f"argument {at}" for at in range(len(types))]))[0]
    rng, types = np.random.default_rng(seed), [type.at(values) for type in types]
    try:
        return [_sample(rng, type) for type in types]
    except (MemoryError, ValueError):
        largest = max(types, key=lambda type: type.nbytes)
        raise UnjaxError(f"there is not enough memory for an argument of type {largest}") from None


def _sample(rng: np.random.Generator, type: Type) -> Any:
    dtype, shape = type.dtype, type.storage_shape
    values: Any
    if dtype.kind == "k":
        values = rng.integers(0, 1 << 32, shape, np.uint32)
        return for_jax(values, type) if has_jax() else values
    if dtype.is_inexact:
        values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    else:
        values = rng.integers(0, min(_INTEGERS_BELOW, dtype.limits[1] + 1), shape)
    return np.asarray(values).astype(dtype.numpy)
