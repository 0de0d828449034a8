"""Rejection samplers on Threefry keys. All elements that are still rejected draw together."""

import math
from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array, ArrayFunction


def unit_uniform(key: Array, dtype: Any, bits: ArrayFunction) -> Array:
    """One number in [0, 1) for each key."""
    info = np.finfo(dtype)
    return (bits(key, (), info.bits) >> (info.bits - info.nmant)).astype(dtype) * info.eps


def gamma_candidates(
    key: Array, scale: Array, split: ArrayFunction, bits: ArrayFunction, erf_inv: ArrayFunction
) -> Array:
    """For each key, its first normal sample x for which 1 + scale * x is positive."""
    x, pending = np.empty_like(scale), np.arange(len(scale))
    low = np.nextafter(scale.dtype.type(-1), 0)
    while pending.size:
        key, subkey = np.moveaxis(split(key, (2,)), 1, 0)
        x[pending] = math.sqrt(2) * erf_inv(unit_uniform(subkey, scale.dtype, bits) * 2 + low)
        rejected = 1 + x[pending] * scale[pending] <= 0
        key, pending = key[rejected], pending[rejected]
    return x


def random_gamma(
    key: Array,
    alpha: Array,
    split: ArrayFunction,
    bits: ArrayFunction,
    erf_inv: ArrayFunction,
    log_space: bool = False,
) -> Array:
    """The method of Marsaglia and Tsang, drawing from each key in the order that JAX does."""
    shape, alpha = alpha.shape, alpha.reshape(-1)
    key = split(key, (math.prod(shape[key.ndim - 1 :]),)).reshape(-1, 2)
    key, boost_key = np.moveaxis(split(key, (2,)), 1, 0)
    d = np.where(alpha >= 1, alpha, alpha + 1) - 1 / 3
    scale = 1 / 3 / np.sqrt(d)
    cube, pending = np.ones_like(alpha), np.arange(len(alpha))
    while pending.size:
        key, normal_key, uniform_key = np.moveaxis(split(key, (3,)), 1, 0)
        x = gamma_candidates(normal_key, scale[pending], split, bits, erf_inv)
        v = 1 + x * scale[pending]
        v = cube[pending] = v * v * v
        u, square = unit_uniform(uniform_key, alpha.dtype, bits), x * x
        bound = square / 2 + d[pending] * (1 - v + np.log(v))
        rejected = (u >= 1 - 0.0331 * (square * square)) & (np.log(u) >= bound)
        key, pending = key[rejected], pending[rejected]
    u = unit_uniform(boost_key, alpha.dtype, bits)
    if log_space:
        log_boost = np.where((alpha >= 1) | (u == 0), 0, np.log1p(-u) * (1 / alpha))
        return (np.log(d) + np.log(cube) + log_boost).reshape(shape)
    return (d * cube * np.where(alpha >= 1, 1, (1 - u) ** (1 / alpha))).reshape(shape)
