"""Converts an argument to its traced dtype, or refuses it. Every target applies this one rule."""

from typing import Any

import numpy as np

from unjax.runtime.sizes import with_sizes


def converted(value: Any, expected: str, path: str) -> Any:
    """The value with a type such as float32[8,5]. Floats are rounded; integers must fit."""
    name, sizes = expected[:-1].split("[")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    shape = ",".join(map(str, array.shape))
    if shape == sizes and array.dtype == name:
        return array[()]
    # Only for: sizes
    sizes = with_sizes(expected, array.shape)[len(name) + 1 : -1]
    # Only for: sizes
    if shape == sizes and array.dtype == name:
        return array[()]
    given = "int" if type(value) is int else array.dtype.name
    old, new = ([kind in x for kind in ("bool", "int", "float", "complex")] for x in (given, name))
    if shape != sizes or old < new:
        given = type(value).__name__ if array.dtype.hasobject else f"{array.dtype.name}[{shape}]"
        raise TypeError(f"{path}: expected {expected}, got {given}")
    with np.errstate(all="ignore"):
        numbers = array.astype(float) if array.dtype.hasobject else array
        result = numbers.astype(name)
    # Only for: narrow floats
    if result.itemsize < 4 and (np.isfinite(numbers) > np.isfinite(result)).any():
        raise OverflowError(f"{path}: expected {expected}, got a number outside its range")
    # Only for: integers
    if "int" in name and np.count_nonzero(result != array):
        raise OverflowError(f"{path}: expected {expected}, got a number outside its range")
    return result[()]
