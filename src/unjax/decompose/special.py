"""Computes the gamma function, its relatives and Bessel functions by series, in float64.

digamma(x), for x > 0   ->   series(x + 10) - 1 / (x + 9) - ... - 1 / x
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.value import Value, apply, formulas
from unjax.ir import dtypes

# The Bernoulli numbers B(2), B(4), ...
_BERNOULLI = [
    Fraction(*pair)
    for pair in zip(
        (1, -1, 1, -1, 5, -691, 7, -3617, 43867, -174611),
        (6, 30, 42, 30, 66, 2730, 6, 510, 798, 330),
    )
]
# The asymptotic series below are exact to float64 from here on; recurrences get there.
_SHIFT = 10


def in_double(function: Callable[..., Value]) -> Callable[..., Value]:
    def widened(*operands: Value) -> Value:
        return function(*(x.astype(dtypes.F64) for x in operands)).astype(operands[0].dtype)

    return widened


def _bernoulli_series(z: Value, divisor: Callable[[int], int]) -> Value:
    """The sum over even n of B(n) / divisor(n) / z^(n - 2)."""
    terms = [float(number / divisor(2 * k)) for k, number in enumerate(_BERNOULLI[:8], 1)]
    return xp.polyval(terms[::-1], 1 / (z * z))


def _lgamma(x: Value) -> Value:
    reflected = x < 0
    y = abs(x)
    small = y < _SHIFT
    z = where(small, y + _SHIFT, y)
    stirling = (z - 0.5) * (xp.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2
    value = stirling + _bernoulli_series(z, lambda n: n * (n - 1)) / z
    skipped = math.prod((y + k for k in range(1, _SHIFT)), start=y)
    value = where((y == 1) | (y == 2), 0, where(small, value - xp.log(skipped), value))
    sine = xp.sin(abs(y - xp.rint(y)) * math.pi)
    mirrored = math.log(math.pi) - xp.log(sine) - xp.log(y) - value
    return where(y == math.inf, y, where(reflected, mirrored, value))


def _digamma(x: Value) -> Value:
    reflected = x < 0
    y = where(reflected, 1 - x, x)
    z = y + _SHIFT
    value = xp.log(z) - 0.5 / z - _bernoulli_series(z, lambda n: n) / (z * z)
    for k in reversed(range(_SHIFT)):
        value = value - 1 / (y + k)
    turn = x - xp.rint(x)
    cotangent = xp.sin((0.5 - abs(turn)) * math.pi) / xp.sin(turn * math.pi)
    value = where(reflected, value - math.pi * cotangent, value)
    return where(x == 0, -1 / x, where(reflected & xp.is_whole(x), math.nan, value))


def _zeta(s: Value, q: Value) -> Value:
    """The Euler-Maclaurin formula."""
    total = sum(((q + k) ** -s for k in range(1, _SHIFT)), start=q**-s)
    z = q + _SHIFT
    rest, factor = z / (s - 1) + 0.5, s / z
    for k, number in enumerate(_BERNOULLI, 1):
        rest = rest + factor * float(number / math.factorial(2 * k))
        factor = factor * ((s + (2 * k - 1)) / z) * ((s + 2 * k) / z)
    last = z**-s
    value = where(last == 0, total, total + last * rest)
    value = where((s < 1) | ((q <= 0) & ~xp.is_whole(s)), math.nan, value)
    at_pole = where(s % 2 == 0, xp.full_like(s, math.inf), math.nan)
    return where(s == 1, math.inf, where((q <= 0) & xp.is_whole(q), at_pole, value))


def _polygamma(n: Value, x: Value) -> Value:
    value = (2 * (n % 2) - 1) * xp.exp(xp.lgamma(n + 1)) * apply("zeta", n + 1, x)
    return where((n >= 0) & xp.is_whole(n), where(n == 0, xp.digamma(x), value), math.nan)


def _scaled_bessel(order: int, x: Value) -> Value:
    """exp(-|x|) I(order, x), from the power series up to 18 and the asymptotic one beyond."""
    size = abs(x)
    # In units of 16, which keep the coefficients within the range of float32.
    powers = [64**k / (math.factorial(k) * math.factorial(k + order)) for k in range(34)]
    near = xp.polyval(powers[::-1], size * size * (1 / 256)) * xp.exp(-size)
    inverse_powers = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, 26):
        inverse_powers.append(inverse_powers[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    far = xp.polyval(inverse_powers[::-1], 1 / size) / xp.sqrt(size)
    return (
        where(size <= 18, near * x * 0.5, far * xp.sign(x))
        if order
        else where(size <= 18, near, far)
    )


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "lgamma": _lgamma,
    "digamma": _digamma,
    "zeta": _zeta,
    "polygamma": _polygamma,
    "bessel_i0e": partial(_scaled_bessel, 0),
    "bessel_i1e": partial(_scaled_bessel, 1),
}
DECOMPOSITIONS = formulas({name: in_double(function) for name, function in _FUNCTIONS.items()})
