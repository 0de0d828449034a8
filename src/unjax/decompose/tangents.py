"""The derivatives that JAX states for operations whose decompositions would give others.

A sampler's loop of rejections, and work on the bits of a float, say nothing of a derivative.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.value import Value, apply, emit, emit_all


class Tangent(NamedTuple):
    """`formula(*operands, dot, **attrs)` is what one operand's tangent adds to the result's."""

    operand: int
    formula: Callable[..., Value]


def _gamma_density(a: Value, x: Value) -> Value:
    return xp.exp(-x + (a - 1) * xp.log(x) - xp.lgamma(a))


def _incomplete_gamma(sign: int) -> list[Tangent]:
    return [
        Tangent(0, lambda a, x, dot: dot * (sign * apply("igamma_grad_a", a, x))),
        Tangent(1, lambda a, x, dot: dot * (sign * _gamma_density(a, x))),
    ]


def _incomplete_beta(a: Value, b: Value, x: Value, dot: Value) -> Value:
    log_beta = xp.lgamma(a) + xp.lgamma(b) - xp.lgamma(a + b)
    return dot * xp.exp((b - 1) * xp.log1p(-x) + (a - 1) * xp.log(x) - log_beta)


def _gamma_sample(key: Value, alpha: Value, dot: Value, **attrs: Any) -> Value:
    sample = emit("random_gamma", key, alpha, **attrs)
    if not attrs["log_space"]:
        return dot * apply("random_gamma_grad", alpha, sample)
    sample = xp.exp(sample)
    sample = where(sample == 0, float(ml_dtypes.finfo(alpha.dtype.numpy).tiny), sample)
    return dot * (apply("random_gamma_grad", alpha, sample) / sample)


def _fraction(x: Value, dot: Value) -> Value:
    return emit("ldexp", dot, -emit_all("frexp", x)[1])


def _of_half_turns(op: str, sign: int, x: Value, dot: Value) -> Value:
    return dot * (sign * math.pi * emit(op, x))


TANGENTS: dict[str, list[Tangent]] = {
    "igamma": _incomplete_gamma(1),
    "igammac": _incomplete_gamma(-1),
    "regularized_incomplete_beta": [Tangent(2, _incomplete_beta)],
    "random_gamma": [Tangent(1, _gamma_sample)],
    "frexp": [Tangent(0, _fraction)],
    "sinpi": [Tangent(0, partial(_of_half_turns, "cospi", 1))],
    "cospi": [Tangent(0, partial(_of_half_turns, "sinpi", -1))],
    "tanpi": [Tangent(0, lambda x, dot: dot * (math.pi / emit("cospi", x) ** 2))],
}
# Each is linear in its first operand, and its own transpose.
SELF_ADJOINT = ("reduce_precision", "ldexp")
