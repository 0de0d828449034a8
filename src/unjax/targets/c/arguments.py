"""Converts the arguments of a call from Python to the dense arrays that the C function takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Type, dtypes
from unjax.targets.arguments import as_array, is_small_number


def to_dense(label: str, expected: Type, argument: Any) -> NDArray[Any]:
    """A C-ordered, aligned array of exactly the expected type."""
    # A control loop passes these two on every call, and the policy takes them without a doubt.
    if is_small_number(argument, expected):
        return np.array(argument, expected.dtype.numpy)
    is_double = type(argument) is np.ndarray and argument.dtype == np.float64
    if is_double and expected.matches(Type(dtypes.F32, argument.shape)):
        return np.array(argument, np.float32, order="C")
    array = as_array(argument, expected, label)
    if array.flags.c_contiguous and array.flags.aligned:
        return array
    if expected.ref:
        raise ArgumentError(f"{label} is changed in place. Pass an aligned array in C order.")
    return array.copy(order="C")
