"""Work on bits, and the order of complex numbers, in terms of plainer operations.

reduce_or(x: i32[n])   ->   a `reduce` with the body a | b
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.blocks import scan, trace
from unjax.decompose.value import Value, apply, constant, emit, formulas
from unjax.ir import Block, Const, DType, Shape, Type, dtypes
from unjax.ops.reduce import REDUCTIONS


def _logical_shift(x: Value, amount: Value) -> Value:
    bits = x.dtype.bits
    signed, count = (y.view(dtypes.signed(bits)) for y in (x, amount))
    if isinstance(amount.atom, Const) and not amount.ndim and 0 < int(amount.atom.value) < bits:
        known = int(amount.atom.value)
        kept = apply("shift_right_arithmetic", signed, known) & ((1 << (bits - known)) - 1)
        return kept.view(x.dtype)
    shifted = apply("shift_right_arithmetic", signed, count) & ~(-1 << (bits - count))
    return where((count >= 0) & (count < bits), shifted, 0).view(x.dtype)


def _population_count(x: Value) -> Value:
    """Adds up the counts of ever wider fields."""
    x, bits = x.bits(), x.dtype.bits
    for width in (1 << step for step in range(bits.bit_length() - 1)):
        mask = ((1 << bits) - 1) // ((1 << width) + 1)
        x = (x & mask) + (x >> width & mask)
    return x


def _leading_zeros(x: Value) -> Value:
    for step in range(x.dtype.bits.bit_length() - 1):
        x = x | x >> (1 << step)
    return emit("population_count", ~x)


def _divided(x: Value, y: Value) -> tuple[Value, Value]:
    """Of 64-bit unsigned integers. Halved, the dividend fits a signed one."""
    is_large = y.view(dtypes.I64) < 0
    halved = (x >> 1).view(dtypes.I64) / y.view(dtypes.I64)
    estimate = where(is_large, 0, halved.view(x.dtype) << 1)
    quotient = estimate + (x - estimate * y >= y).astype(x.dtype)
    return where(y == 0, x.dtype.limits[1], quotient), x - quotient * y


def _only_for(dtype: DType, function: Callable[..., Value]) -> Callable[..., Value | None]:
    return lambda *xs: function(*xs) if xs[0].dtype is dtype else None


def _compared(op: str, x: Value, y: Value) -> Value:
    (a, b), (c, d) = ([emit(part, z) for part in ("real", "imag")] for z in (x, y))
    return where(a == c, apply(op, b, d), apply(op, a, c))


def identity_of(op: str, dtype: DType) -> Value:
    """The value that `op`, such as "max", leaves every other alone with."""
    low, high = (-math.inf, math.inf) if dtype.is_inexact else dtype.limits
    all_ones = -1 if dtype.kind == "i" else high
    return constant({"max": low, "min": high, "mul": 1, "and": all_ones}.get(op, 0), dtype)


def body_of(op: str, dtype: DType) -> Block:
    return trace(lambda x, y: [apply(op, x, y)], [Type(dtype)] * 2)[0]


def _reduction(op: str, x: Value, *, axes: Shape, **_: Any) -> Value:
    return emit("reduce", x, identity_of(op, x.dtype), dimensions=axes, body=body_of(op, x.dtype))


def _running(op: str, x: Value, *, axis: int, reverse: bool) -> Value:
    terms = x.moveaxis(axis, 0)
    start = identity_of(op, x.dtype).broadcast_to(terms.shape[1:])
    results = scan(lambda *xs: [apply(op, *xs)] * 2, [start], [terms], x.shape[axis], reverse)
    return results[1].moveaxis(0, axis)


def _complex_atan2(y: Value, x: Value) -> Value | None:
    if x.dtype.kind != "c":
        return None
    return -1j * xp.log((x + 1j * y) / xp.sqrt(x * x + y * y))


def _convert(x: Value, *, new_dtype: DType, **_: Any) -> Value | None:
    if new_dtype is dtypes.FLOAT0:
        return constant(False, new_dtype)
    is_lossy = x.dtype.kind == "c" and new_dtype.kind != "c"
    return emit("real", x).astype(new_dtype) if is_lossy else None


DECOMPOSITIONS = formulas(
    {
        "shift_right_logical": _logical_shift,
        "population_count": lambda x: _population_count(x).view(x.dtype),
        "clz": _leading_zeros,
        "div": _only_for(dtypes.U64, lambda x, y: _divided(x, y)[0]),
        "rem": _only_for(dtypes.U64, lambda x, y: _divided(x, y)[1]),
        "sign": _only_for(dtypes.U64, lambda x: (x != 0).astype(x.dtype)),
        **{op: partial(_compared, op) for op in ("lt", "le", "gt", "ge")},
        "max": lambda x, y: where(x > y, x, y),
        "min": lambda x, y: where(x < y, x, y),
        "clamp": lambda low, x, high: xp.minimum(xp.maximum(low, x), high),
        **{name: partial(_reduction, op) for name, (op, _) in REDUCTIONS.items()},
        **{f"cum{op}": partial(_running, op) for op in ("max", "min")},
        "atan2": _complex_atan2,
        "convert_element_type": _convert,
    }
)
