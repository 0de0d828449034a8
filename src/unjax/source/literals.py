"""Numbers as source, in the fewest digits that give back the same bits."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.ir import DType, dtypes
from unjax.source.expr import Constant, Expr, list_of, unary

# Gives "inf" or "nan" from the array module, or the built-in "complex".
Special = Callable[[str], Expr]


def has_literal(values: NDArray[Any], dtype: DType) -> bool:
    """Whether digits can spell every element: a NaN with a payload of its own has none."""
    if not dtype.is_inexact:
        return True
    with np.errstate(all="ignore"):
        parts = np.stack([values.real, values.imag]) if dtype.kind == "c" else values.reshape(-1)
        wide = parts.astype(np.float64)
        spelled = np.where(np.isnan(wide), np.copysign(np.nan, wide), wide).astype(parts.dtype)
    return spelled.tobytes() == parts.tobytes()


def number(value: Any, dtype: DType, special: Special) -> Expr:
    """A Python number that converts to exactly this element."""
    if dtype.kind in "b0t":
        return Constant(bool(value))
    if dtype.kind in "iuk":
        return Constant(int(value))
    if dtype.kind == "f":
        return _real(float(value), dtype, special)
    real, imag = (
        _real(float(x), dtypes.real_part(dtype), special) for x in (value.real, value.imag)
    )
    if real.text == "0.0" and isinstance(imag, Constant) and imag.text[0] != "-":
        return Constant(complex(0, float(imag.text)))
    return special("complex")(real, imag)


def nested_lists(values: NDArray[Any], dtype: DType, special: Special) -> Expr:
    if values.ndim == 0:
        return number(values[()], dtype, special)
    return list_of(nested_lists(values[index, ...], dtype, special) for index in range(len(values)))


def _real(value: float, dtype: DType, special: Special) -> Expr:
    if math.isfinite(value):
        return Constant(math.copysign(_shortest(abs(value), dtype), value))
    magnitude = special("nan" if math.isnan(value) else "inf")
    return unary("-", magnitude) if math.copysign(1, value) < 0 else magnitude


@lru_cache(maxsize=4096)
def _shortest(value: float, dtype: DType) -> float:
    if dtype.bits == 64 or (value.is_integer() and value < 1e7):
        return value
    for digits in range(1, 10):
        candidate = float(f"{value:.{digits}g}")
        with np.errstate(all="ignore"):
            # JAX may round a Python float to float32 on the way, and NumPy does not.
            routes = np.array([candidate, float(np.float32(candidate))]).astype(dtype.numpy)
        if all(float(route) == value for route in routes):
            return candidate
    return value
