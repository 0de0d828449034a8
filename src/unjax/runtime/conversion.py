"""Converts an argument to its traced dtype, or refuses it. Every target applies this one rule."""

import functools
from typing import Any

import numpy as np


@functools.cache
def keeps_kind(given: np.dtype[Any], wanted: str) -> bool:
    """Whether numbers keep their kind, or move to a more general one."""
    kinds = ("bool", "int", "float", "complex")
    before, after = ([kind in name for kind in kinds] for name in (given.name, wanted))
    return any(before) and before.index(True) <= after.index(True)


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
    if shape != sizes or not keeps_kind(np.dtype(int) if type(value) is int else array.dtype, name):
        given = type(value).__name__ if array.dtype.hasobject else f"{array.dtype.name}[{shape}]"
        raise TypeError(f"{path}: expected {expected}, got {given}")
    with np.errstate(all="ignore"):
        numbers = array.astype(float) if array.dtype.hasobject else array
        result = numbers.astype(name)
        overflows = result.itemsize < 4 and (np.isfinite(numbers) > np.isfinite(result)).any()
    if overflows or ("int" in name and np.count_nonzero(result != array)):
        raise OverflowError(f"{path}: expected {expected}, got a number outside its range")
    return result[()]
