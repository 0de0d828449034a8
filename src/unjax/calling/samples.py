"""Makes random arguments of a program's types, for a user who gives none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.errors import UnjaxError
from unjax.ir import Type
from unjax.read.installed import has_jax
from unjax.targets.arguments import for_jax

# Integers often index, count iterations or name a class, so they stay small.
_INTEGERS_BELOW = 4


def sample_leaves(types: Sequence[Type], seed: int) -> list[Any]:
    rng = np.random.default_rng(seed)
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
