"""Reductions by any function, sorting and selection."""

import math
from collections.abc import Sequence

import numpy as np

from unjax.runtime.numpy.aliases import Array, ArrayFunction, Ints
from unjax.runtime.numpy.elementwise import total_order


def tree_reduce(
    combine: ArrayFunction, operands: Sequence[Array], initial: Sequence[Array], axes: Ints
) -> list[Array]:
    """Reduces several arrays together, by combining neighbours until one element is left."""
    shape = operands[0].shape
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    count = math.prod(shape[axis] for axis in axes)
    rows = [
        np.concatenate(
            [
                np.full((1, *kept), start, x.dtype),
                np.moveaxis(x, axes, range(len(axes))).reshape((count, *kept)),
            ]
        )
        for x, start in zip(operands, initial)
    ]
    while (count := len(rows[0])) > 1:
        pairs = combine(*[x[0 : count - 1 : 2] for x in rows], *[x[1::2] for x in rows])
        rows = [
            np.concatenate([np.broadcast_to(pair, x[1::2].shape), x[count - count % 2 :]])
            for pair, x in zip(pairs if len(rows) > 1 else [pairs], rows)
        ]
    return [x[0] for x in rows]


def sort_by_keys(operands: Sequence[Array], axis: int, num_keys: int = 1) -> list[Array]:
    """Sorts arrays alike and stably, by the first `num_keys` of them. NaN goes last."""
    keys = []
    for key in operands[:num_keys]:
        if key.dtype.kind == "c":
            keys += [key.real, key.imag]
        else:
            # The types of ml_dtypes do not order NaN.
            keys.append(key if key.dtype.type.__module__ == "numpy" else key.astype(np.float32))
    order = np.lexsort(keys[::-1], axis=axis)
    return [np.take_along_axis(x, order, axis) for x in operands]


def top_k(x: Array, k: int, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    """The k largest elements and their positions. Floats are in their total order."""
    rank = x if x.dtype.kind in "biu" else total_order(x)
    order = np.argsort(~rank if largest else rank, axis=axis, kind="stable")
    order = np.take(order, np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order.astype(np.int32)
