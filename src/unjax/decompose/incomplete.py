"""Computes the incomplete gamma and beta functions by series and continued fractions, in float64.

igamma(a, x)   ->   while loops that add terms until every element has converged
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.blocks import while_loop
from unjax.decompose.special import in_double
from unjax.decompose.value import Value, constant, formulas
from unjax.ir import dtypes

# For a result in float64, and in less. Pairs of floats can meet the second; see runtime/c/pair.h.
_TOLERANCES = {True: 2**-51, False: 2**-36}
_TINY = 1e-36
_MOST_STEPS = 1_000_000

# (step number from 1, *state) -> (whether each element needs more, *state)
_Step = Callable[..., Sequence[Value]]


def _converge(step: _Step, active: Value, start: Sequence[Value]) -> list[Value]:
    """Repeats `step` on the active elements, each until it has converged."""

    def advance(n: Value, active: Value, *state: Value) -> list[Value]:
        unsettled, *new = step(n, *state)
        return [n + 1, active & unsettled, *(where(active, x, y) for x, y in zip(new, state))]

    return while_loop(
        lambda n, active, *_: active.reduce("or") & (n < _MOST_STEPS),
        advance,
        [constant(1, dtypes.F64), *xp.broadcast_arrays(active, *start)],
    )[2:]


def _nonzero(x: Value) -> Value:
    return where(abs(x) < _TINY, _TINY, x)


class _Tail(NamedTuple):
    """The smaller of P(a, x) and Q(a, x) is about `scale * ratio`."""

    is_upper: Value
    scale: Value  # x^a exp(-x) / gamma(a)
    ratio: Value
    ratio_slope: Value  # The derivative with respect to a of the log of the series or fraction.

    def slope_over_scale(self, a: Value, x: Value) -> Value:
        """The derivative of P with respect to a, divided by the scale."""
        gamma_slope = xp.digamma(where(self.is_upper, a, a + 1))
        slope = self.ratio * (xp.log(x) - gamma_slope + self.ratio_slope)
        return where(self.is_upper, -slope, slope)


def _gamma_tail(a: Value, x: Value, tolerance: float) -> _Tail:
    is_upper = (x >= 1) & (x > a)
    regular = (a > 0) & (x > 0) & xp.isfinite(a) & xp.isfinite(x)
    lower = _gamma_series(a, x, regular & ~is_upper, tolerance)
    upper = _gamma_fraction(a, x, regular & is_upper, tolerance)
    ratio, slope = (where(is_upper, *pair) for pair in zip(upper, lower))
    return _Tail(is_upper, xp.exp(a * xp.log(x) - x - xp.lgamma(a)), ratio, slope)


def _gamma_series(a: Value, x: Value, active: Value, tolerance: float) -> tuple[Value, Value]:
    """The sum of x^n / (a (a + 1) ... (a + n)), and the logarithmic derivative of a times it."""

    def step(n: Value, term: Value, term_slope: Value, total: Value, slope: Value) -> list[Value]:
        term, term_slope = term * x / (a + n), term_slope - 1 / (a + n)
        total, slope = total + term, slope + term * term_slope
        return [term > total * tolerance, term, term_slope, total, slope]

    zero, one = xp.full_like(a, 0), xp.full_like(a, 1)
    _, _, total, slope = _converge(step, active, [one, zero, one, zero])
    return total / a, slope / total


def _gamma_fraction(a: Value, x: Value, active: Value, tolerance: float) -> tuple[Value, Value]:
    """Legendre's continued fraction by Lentz's method, and its logarithmic derivative."""

    def step(n: Value, *state: Value) -> list[Value]:
        c, c_slope, d, d_slope, value, slope = state
        numerator, denominator = n * (a - n), x - a + (2 * n + 1)
        c, c_slope = _nonzero(denominator + numerator / c), (n - numerator * c_slope / c) / c - 1
        d, d_slope = _nonzero(denominator + numerator / d), (n - numerator * d_slope / d) / d - 1
        factor, change = c / d, c_slope / c - d_slope / d
        unsettled = abs(factor - 1) + abs(change) > 4 * tolerance
        return [unsettled, c, c_slope, d, d_slope, value * factor, slope + change]

    first = x - a + 1
    start = [xp.full_like(a, number) for number in (math.inf, 0)]
    start += [first, xp.full_like(a, -1), 1 / first, 1 / first]
    *_, value, slope = _converge(step, active, start)
    return value, slope


def _regularized_gamma(a: Value, x: Value, upper: bool, tolerance: float) -> Value:
    tail = _gamma_tail(a, x, tolerance)
    value = tail.scale * tail.ratio
    value = where(tail.is_upper == upper, value, 1 - value)
    value = where((x == 0) | (a == math.inf), float(upper), value)
    value = where((x == math.inf) | (a == 0), float(not upper), value)
    return where((a >= 0) & (x >= 0) & (a + x > 0), value, math.nan)


def _derivative(a: Value, x: Value, value: Value) -> Value:
    return where((a > 0) & (x >= 0), where(x == 0, 0, value), math.nan)


def _igamma_grad_a(a: Value, x: Value, tolerance: float) -> Value:
    tail = _gamma_tail(a, x, tolerance)
    return _derivative(a, x, tail.scale * tail.slope_over_scale(a, x))


def _random_gamma_grad(a: Value, x: Value, tolerance: float) -> Value:
    """How a sample x moves with a, while P(a, x) stays fixed."""
    return _derivative(a, x, -x * _gamma_tail(a, x, tolerance).slope_over_scale(a, x))


def _beta_fraction(a: Value, b: Value, x: Value, active: Value, tolerance: float) -> Value:
    """DLMF 8.17.22 by Lentz's method, two terms at a time."""

    def step(m: Value, c: Value, d: Value, value: Value) -> list[Value]:
        even = m * (b - m) * x / ((a + (2 * m - 1)) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + (2 * m + 1)))
        for numerator in (even, odd):
            c, d = _nonzero(1 + numerator / c), _nonzero(1 + numerator / d)
            value = value * (c / d)
        return [abs(c / d - 1) > tolerance, c, d, value]

    first = _nonzero(1 - (a + b) * x / (a + 1))
    return _converge(step, active, [xp.full_like(a, 1), first, 1 / first])[-1]


def _betainc(a: Value, b: Value, x: Value, tolerance: float) -> Value:
    all_at_0, all_at_1 = (a == 0) | (b == math.inf), (b == 0) | (a == math.inf)
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(all_at_0 & all_at_1)
    direct = x < (a + 1) / (a + b + 2)
    p, q, y = where(direct, a, b), where(direct, b, a), where(direct, x, 1 - x)
    log_beta = xp.lgamma(p + 1) + xp.lgamma(q) - xp.lgamma(p + q)
    value = xp.exp(p * xp.log(y) + q * xp.log1p(-y) - log_beta) * _beta_fraction(
        p, q, y, valid, tolerance
    )
    value = where(direct, value, 1 - value)
    value = where(all_at_0, (x > 0).astype(x.dtype), value)
    value = where(all_at_1, (x == 1).astype(x.dtype), value)
    return where(valid, value, math.nan)


def _to_tolerance(function: Callable[..., Value], *operands: Value) -> Value:
    tolerance = _TOLERANCES[operands[0].dtype is dtypes.F64]
    return in_double(partial(function, tolerance=tolerance))(*operands)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "igamma": partial(_regularized_gamma, upper=False),
    "igammac": partial(_regularized_gamma, upper=True),
    "igamma_grad_a": _igamma_grad_a,
    "random_gamma_grad": _random_gamma_grad,
    "regularized_incomplete_beta": _betainc,
}
DECOMPOSITIONS = formulas({name: partial(_to_tolerance, x) for name, x in _FUNCTIONS.items()})
