"""Checks and converts the arguments of a generated NumPy function."""

import sys
from typing import Any

import numpy as np

from unjax.runtime.containers import AsArray, conformed
from unjax.runtime.conversion import converted


def checked(value: Any, wanted: Any, path: str) -> Any:
    """The argument with the containers and the types that are baked into this code."""
    return conformed(value, wanted, path, converted)


class Key:
    """A PRNG key, typed or as its data. It becomes its data."""

    def __init__(self, impl: str, data: str) -> None:
        self.impl, self.data = impl, data

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        if not hasattr(value, "flags") and str(getattr(value, "dtype", "")).startswith("key<"):
            random = sys.modules["jax"].random
            if str(random.key_impl(value)) != self.impl:
                raise TypeError(f"{path}: expected a {self.impl} key, got {value.dtype}")
            value = random.key_data(value)
        return as_array(value, self.data, path)


class Reference:
    """An array that is changed in place, and so cannot be converted."""

    def __init__(self, expected: str) -> None:
        self.expected = expected

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        is_writable = isinstance(value, np.ndarray) and value.flags.writeable
        if not is_writable or value.dtype != as_array(value, self.expected, path).dtype:
            raise TypeError(
                f"{path} is changed in place, so it must be a writable NumPy array "
                f"of exactly {self.expected}"
            )
        return value


class Empty:
    """A token, or the gradient of an integer. It holds no data, so any value will do."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        # Only for: sizes
        if -1 in self.shape:
            return np.zeros(np.shape(value), bool)
        return np.zeros(self.shape, bool)[()]
