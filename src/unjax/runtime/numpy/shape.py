"""Padding, selecting among cases, and applying a scalar function to each element."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array, ArrayFunction


def pad(x: Array, value: Array, config: Sequence[tuple[int, int, int]]) -> Array:
    """Pads each axis by (before, after, between elements). A negative amount crops."""
    shape, sources, targets = [], [], []
    for size, (before, after, between) in zip(x.shape, config):
        step = between + 1
        length = before + max(size * step - between, 0) + after
        first = max(-(before // step), 0)
        count = max(min(size, -((before - length) // step)) - first, 0)
        start = before + first * step
        shape.append(length)
        sources.append(slice(first, first + count))
        targets.append(slice(start, start + count * step, step))
    result = np.full((*shape, *x.shape[len(config) :]), value, x.dtype)
    result[tuple(targets)] = x[tuple(sources)]
    return result


def select_case(which: Array, *cases: Array) -> Array:
    """cases[which] for each element, with `which` clamped into range."""
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = np.where(which >= number, case, result)
    return result


def elementwise_function(function: ArrayFunction, dtypes: Sequence[Any]) -> ArrayFunction:
    """Applies a function of NumPy scalars to each element. np.vectorize would pass Python's."""

    def apply(*arrays: Array) -> Any:
        elements = np.broadcast(*arrays)
        rows = [function(*scalars) for scalars in elements]
        if len(dtypes) == 1:
            return np.array(rows, dtypes[0]).reshape(elements.shape)
        return tuple(
            np.array([row[index] for row in rows], dtype).reshape(elements.shape)
            for index, dtype in enumerate(dtypes)
        )

    return apply
