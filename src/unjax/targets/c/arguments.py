"""Turning what a caller passes into the dense arrays that C takes."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Type

_KINDS_TAKING = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}


def to_dense(label: str, expected: Type, argument: Any) -> NDArray[Any]:
    """A C-ordered, aligned array of exactly the expected type."""
    storage = expected.dtype.numpy
    if expected.ref:
        array = _writable(label, expected, argument)
    elif expected.dtype.kind in "0t":
        return np.zeros(expected.shape, storage)
    elif expected.dtype.kind in _KINDS_TAKING.get(type(argument), ""):
        array = _from_number(label, expected, argument)
        if not expected.shape:
            return array
    else:
        array = _from_array(label, expected, argument)
    if array.dtype != storage or array.shape != expected.storage_shape:
        given = f"{array.dtype}[{','.join(map(str, array.shape))}]"
        raise _refuse(label, expected, type(argument).__name__ if array.dtype.hasobject else given)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")


def _refuse(label: str, expected: Type, given: str) -> ArgumentError:
    return ArgumentError(
        f"{label} should be {expected}, not {given}. "
        "Convert it, or trace the function again for arguments of that type."
    )


def _writable(label: str, expected: Type, argument: Any) -> NDArray[Any]:
    if not (isinstance(argument, np.ndarray) and argument.flags.carray):
        raise ArgumentError(
            f"{label} is a reference, {expected}, which is changed in place. "
            "Pass a writable NumPy array in C order."
        )
    return argument


def _from_number(label: str, expected: Type, number: complex) -> NDArray[Any]:
    try:
        return np.array(number, expected.dtype.numpy)
    except OverflowError:
        raise _refuse(label, expected, "a number outside its range") from None


def _from_array(label: str, expected: Type, argument: Any) -> NDArray[Any]:
    if expected.dtype.kind == "k" and str(getattr(argument, "dtype", "")) == expected.dtype.name:
        argument = sys.modules["jax"].random.key_data(argument)
    try:
        array = np.asarray(argument)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{label} should be {expected}, but is no array: {error}") from None
    storage = expected.dtype.numpy
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype == storage or not _is_narrowed_by_jax(array.dtype, storage):
        return array
    narrowed = array.astype(storage, order="C")
    if storage.kind in "iu" and not np.array_equal(narrowed, array):
        raise _refuse(label, expected, "numbers outside its range")
    return narrowed


def _is_narrowed_by_jax(given: np.dtype[Any], storage: np.dtype[Any]) -> bool:
    """NumPy's default types are taken for 32-bit ones, as JAX takes them without x64."""
    narrow_size = 8 if storage.kind == "c" else 4
    sizes = (given.itemsize, storage.itemsize)
    return given.kind == storage.kind and sizes == (2 * narrow_size, narrow_size)
