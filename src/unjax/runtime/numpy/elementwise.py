"""Elementwise operations that NumPy lacks, or defines differently at the edges."""

from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array


def int_div(x: Array, y: Array) -> Array:
    """Rounds towards zero. Division by zero sets every bit."""
    quotient = (x - np.fmod(x, y)) // y
    return np.where(y == 0, ~quotient.dtype.type(0), quotient)


def int_rem(x: Array, y: Array) -> Array:
    """Has the sign of x, and is x where y is zero."""
    return np.where(y == 0, x, np.fmod(x, y))


def maximum(x: Array, y: Array) -> Array:
    """np.maximum, with -0.0 below 0.0."""
    result = np.maximum(x, y)
    return result if result.all() else np.where((x == 0) & (y == 0), x + y, result)


def minimum(x: Array, y: Array) -> Array:
    """np.minimum, with -0.0 below 0.0."""
    result = np.minimum(x, y)
    return result if result.all() else np.where((x == 0) & (y == 0), -(-x - y), result)


def complex_extreme(wins: np.ufunc, x: Array, y: Array) -> Array:
    """x where it wins by its real part, or on a tie by its imaginary part; otherwise y."""
    return np.where(np.where(x.real == y.real, wins(x.imag, y.imag), wins(x.real, y.real)), x, y)


def float_sign(x: Array) -> Array:
    """np.sign, keeping the sign of a zero."""
    return np.copysign(np.sign(x), x)


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def power_by_squaring(x: Array, exponent: int) -> Array:
    result = np.ones_like(x)
    for bit in f"{exponent:b}":
        result = result * result * x if bit == "1" else result * result
    return result


def make_complex(real: Array, imag: Array) -> Array:
    """real + 1j * imag, which itself would turn infinities into NaN."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, np.complex64))
    result.real, result.imag = real, imag
    return result


def complex_log1p(z: Array) -> Array:
    """np.log1p, which for complex numbers loses its accuracy near zero."""
    x, y = z.real, z.imag
    near_zero = make_complex(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
    return np.where(np.abs(z) < 0.5, near_zero, np.log1p(z))


def complex_arctan2(y: Array, x: Array) -> Array:
    """np.arctan2, continued to complex numbers."""
    angle = np.log((x + make_complex(-y.imag, y.real)) / np.sqrt(x * x + y * y))
    return make_complex(angle.imag, -angle.real)


def saturating_cast(x: Array, dtype: Any) -> Array:
    """Floats to integers: values out of range give the nearest limit, and NaN gives zero."""
    limits = np.iinfo(dtype)
    wide = np.asarray(x, np.float64)
    clipped = np.where(np.isnan(wide), 0, np.maximum(wide, limits.min))
    return np.where(wide >= limits.max, limits.max, clipped.astype(dtype))


def popcount(x: Array) -> Array:
    return np.bitwise_count(x.astype(f"u{x.itemsize}")).astype(x.dtype)


def leading_zeros(x: Array) -> Array:
    bits = x.astype(f"u{x.itemsize}")
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return np.bitwise_count(~bits).astype(x.dtype)


def multiply_high(x: Array, y: Array) -> Array:
    """The upper half of the product of two integers, from products of their halves."""
    half = 4 * x.itemsize
    mask = (1 << half) - 1
    a, b = x.astype(f"u{x.itemsize}"), y.astype(f"u{y.itemsize}")
    first = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    second = (a & mask) * (b >> half) + (first & mask)
    high = ((a >> half) * (b >> half) + (first >> half) + (second >> half)).astype(x.dtype)
    return high - (x < 0) * y - (y < 0) * x


def total_order(x: Array) -> Array:
    """Integers that order floats as -NaN < -inf < -0.0 < 0.0 < inf < NaN."""
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def reduce_precision(x: Array, exponent_bits: int, mantissa_bits: int) -> Array:
    """Rounds to the nearest value of a narrower format, which has no subnormals."""
    info = np.finfo(x.dtype)
    result = x
    if mantissa_bits < info.nmant:
        dropped = info.nmant - mantissa_bits
        bits = x.view(f"u{x.itemsize}")
        bits = bits + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)
        result = (bits >> dropped << dropped).view(x.dtype)
    if exponent_bits < info.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        size = np.abs(result)
        size = np.where(size < 2.0 ** (1 - bias), 0, size)
        result = np.copysign(np.where(size >= 2.0 ** (bias + 1), np.inf, size), x)
    return np.where(np.isnan(x), x, result)
