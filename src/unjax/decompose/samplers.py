"""Writes the gamma and Poisson samplers as loops that draw the same numbers from a key as JAX's.

random_gamma(key, a)   ->   for each element: while rejected: draw another candidate
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.blocks import scan, while_loop
from unjax.decompose.value import Value, apply, constant, emit, formulas
from unjax.errors import CannotExpress
from unjax.ir import DType, Shape, dtypes


class _Draws(NamedTuple):
    dtype: DType
    partitionable: bool

    def split(self, key: Value, count: int) -> Value:
        return emit("random_split", key, shape=(count,), partitionable=self.partitionable)

    def uniform(self, key: Value, shape: Shape = ()) -> Value:
        mantissa = ml_dtypes.finfo(self.dtype.numpy).nmant
        width = 8 if mantissa < 8 else self.dtype.bits
        settings = {"bit_width": width, "shape": shape, "partitionable": self.partitionable}
        bits = emit("random_bits", key, **settings).astype(dtypes.unsigned(self.dtype.bits))
        return (bits >> (width - mantissa) | constant(1, self.dtype).bits()).view(self.dtype) - 1

    def normal(self, key: Value) -> Value:
        least = constant(np.nextafter(*np.array([-1, 0], self.dtype.numpy)), self.dtype)
        u = xp.maximum(least, self.uniform(key) * (1 - least) + least)
        return math.sqrt(2) * emit("erf_inv", u)


def _each(function: Callable[[Value, Value], Value], keys: Value, parameter: Value) -> Value:
    """Applies a function of one key to each key and its part of the parameter."""
    parts = parameter.reshape((keys.size, *parameter.shape[keys.ndim :]))
    (samples,) = scan(
        lambda *xs: [function(*xs)], [], [keys.reshape((keys.size,)), parts], keys.size
    )
    return samples.reshape(parameter.shape)


def _usual_draws(dtype: DType, partitionable: bool, changed_flag: str | None, **_: Any) -> _Draws:
    if changed_flag:
        cause = f"its values depend on {changed_flag}"
        raise CannotExpress(cause, "Leave that flag at its default.")
    return _Draws(dtype, partitionable)


def _gamma(keys: Value, alpha: Value, *, log_space: bool, **mode: Any) -> Value:
    draws = _usual_draws(alpha.dtype, **mode)
    subkeys = draws.split(keys, math.prod(alpha.shape[keys.ndim :])).reshape(alpha.shape)
    return _each(lambda key, a: _one_gamma(draws, key, a, log_space), subkeys, alpha)


def _one_gamma(draws: _Draws, key: Value, alpha: Value, log_space: bool) -> Value:
    """Marsaglia and Tsang's method. A shape below 1 is raised by 1, and the sample shrunk."""
    large = alpha >= 1
    d = where(large, alpha, alpha + 1) - 1 / 3
    c = (1 / 3) / xp.sqrt(d)
    zero, one = constant(0, alpha.dtype), constant(1, alpha.dtype)

    def propose(key: Value, *_: Value) -> list[Value]:
        key, subkey = draws.split(key, 2)
        x = draws.normal(subkey)
        return [key, x, 1 + x * c]

    def attempt(key: Value, *_: Value) -> list[Value]:
        key, x_key, u_key = draws.split(key, 3)
        x, v = while_loop(lambda key, x, v: v <= 0, propose, [x_key, zero, zero])[1:]
        square, cube, u = x * x, v * v * v, draws.uniform(u_key)
        bound = square * 0.5 + d * (1 - cube + xp.log(cube))
        return [key, cube, (u >= 1 - 0.0331 * (square * square)) & (xp.log(u) >= bound)]

    key, shrink_key = draws.split(key, 2)
    start = [key, one, constant(True, dtypes.BOOL)]
    _, cube, _ = while_loop(lambda key, cube, rejected: rejected, attempt, start)
    u = draws.uniform(shrink_key)
    if log_space:
        shrink = where(large | (u == 0), 0, xp.log1p(-u) * (1 / alpha))
        return xp.log(d) + xp.log(cube) + shrink
    return d * cube * where(large, 1, apply("pow", 1 - u, 1 / alpha))


def _poisson(keys: Value, rate: Value, *, dtype: DType, **mode: Any) -> Value:
    draws = _usual_draws(rate.dtype, **mode)

    def sample(key: Value, rate: Value) -> Value:
        small = ~xp.isfinite(rate) | (rate < 10)
        counted = _count_arrivals(draws, key, where(rate < 10, rate, 0)).astype(dtype)
        rejected = _transformed_rejection(draws, key, where(small, 1e5, rate)).astype(dtype)
        return where(rate == 0, 0, where(small, counted, rejected))

    return _each(sample, keys, rate)


def _count_arrivals(draws: _Draws, key: Value, rate: Value) -> Value:
    """Knuth's method."""

    def step(key: Value, count: Value, log_product: Value) -> list[Value]:
        key, subkey = draws.split(key, 2)
        count = where(log_product > -rate, count + 1, count)
        return [key, count, log_product + xp.log(draws.uniform(subkey, rate.shape))]

    start = [key, xp.full(rate.shape, -1, dtypes.I32), xp.full_like(rate, 0)]
    return while_loop(lambda key, count, total: (total > -rate).reduce("or"), step, start)[1]


def _transformed_rejection(draws: _Draws, key: Value, rate: Value) -> Value:
    """Hörmann's PTRS (1993)."""
    b = 0.931 + 2.53 * xp.sqrt(rate)
    a = -0.059 + 0.02483 * b
    inverse_alpha, sure_below = 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)

    def step(key: Value, count: Value, done: Value) -> list[Value]:
        key, u_key, v_key = draws.split(key, 3)
        u, v = draws.uniform(u_key, rate.shape) - 0.5, draws.uniform(v_key, rate.shape)
        margin = 0.5 - abs(u)
        k = xp.floor((2 * a / margin + b) * u + rate + 0.43)
        height = xp.log(v * inverse_alpha / (a / (margin * margin) + b))
        under = height <= -rate + k * xp.log(rate) - xp.lgamma(k + 1)
        outside = (k < 0) | ((margin < 0.013) & (v > margin))
        accepted = ((margin >= 0.07) & (v <= sure_below)) | (~outside & under)
        return [key, where(accepted & ~done, k, count), done | accepted]

    start = [key, xp.full_like(rate, -1), xp.full(rate.shape, False, dtypes.BOOL)]
    return while_loop(lambda key, count, done: (~done).reduce("or"), step, start)[1]


DECOMPOSITIONS = formulas({"random_gamma": _gamma, "random_poisson": _poisson})
