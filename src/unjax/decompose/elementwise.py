"""Writes elementwise operations in terms of simpler ones.

integer_pow(x, 3)   ->   x * (x * x)
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import ml_dtypes

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.precision import at_least_single
from unjax.decompose.value import Value, apply, constant, emit, formulas
from unjax.errors import CannotExpress
from unjax.ir import DType, dtypes

_LN2 = math.log(2)


def _in_single_or_wider(function: Callable[..., Value]) -> Callable[..., Value]:
    """Computes in float32 for narrower floats, so that there is one rounding."""

    def widened(*operands: Value, **attrs: Any) -> Value:
        dtype = operands[0].dtype
        wide = at_least_single(dtype)
        return function(*(x.astype(wide) for x in operands), **attrs).astype(dtype)

    return widened


def _integer_pow(x: Value, *, y: int) -> Value:
    factors, power = [], x
    for position, digit in enumerate(reversed(f"{abs(y):b}")):
        power = power * power if position else power
        factors += [power] * int(digit)
    product = reduce(operator.mul, factors) if factors else constant(1, x.dtype)
    return 1 / product if y < 0 else product


def _pow(x: Value, y: Value) -> Value | None:
    if y.dtype is x.dtype:
        return None
    wide = dtypes.F64 if x.dtype.kind == "f" and x.dtype.bits < 32 else x.dtype
    return apply("pow", x.astype(wide), y.astype(wide)).astype(x.dtype)


def _select_n(which: Value, *cases: Value) -> Value | None:
    if which.dtype is dtypes.BOOL and len(cases) == 2:
        return None
    result = cases[0]
    for index, case in enumerate(cases[1 : which.dtype.limits[1] + 1], 1):
        result = where(which >= index, case, result)
    return result


def _fma(a: Value, b: Value, c: Value) -> Value:
    """The rounding errors of the product and of the sum are found exactly, and added back."""
    if a.dtype.kind != "f":
        return a * b + c
    if a.dtype is not dtypes.F64:
        return (a.astype(dtypes.F64) * b.astype(dtypes.F64) + c.astype(dtypes.F64)).astype(a.dtype)
    (a_head, a_tail), (b_head, b_tail) = _halves(a), _halves(b)
    product = a * b
    lost = ((a_head * b_head - product) + a_head * b_tail + a_tail * b_head) + a_tail * b_tail
    total = product + c
    moved = total - product
    error = ((product - (total - moved)) + (c - moved)) + lost
    return where(xp.isfinite(error) & (error != 0), total + error, total)


def _halves(x: Value) -> tuple[Value, Value]:
    head = ((x.bits() + (1 << 26)) >> 27 << 27).view(x.dtype)
    return head, x - head


def _mulhi(a: Value, b: Value) -> Value:
    dtype = a.dtype
    if dtype.bits < 64:
        wide = (dtypes.signed if dtype.kind == "i" else dtypes.unsigned)(max(2 * dtype.bits, 16))
        return (a.astype(wide) * b.astype(wide) >> dtype.bits).astype(dtype)
    x, y, low = a.bits(), b.bits(), 0xFFFFFFFF
    middle = (x >> 32) * (y & low) + ((x & low) * (y & low) >> 32)
    high = (x >> 32) * (y >> 32) + (middle >> 32) + ((x & low) * (y >> 32) + (middle & low) >> 32)
    if dtype.kind == "i":
        high = high - where(a < 0, y, 0) - where(b < 0, x, 0)
    return high.view(dtype)


def _sine_and_cosine_pi(x: Value) -> tuple[Value, Value]:
    """Whole quarter turns are removed exactly, so that the zeros are exact too."""
    if x.dtype.kind == "c":
        raise CannotExpress("it is defined on real numbers only")
    turn = x - 2 * xp.rint(x * 0.5)
    size = abs(turn)
    sine = xp.sin(xp.minimum(size, 1 - size) * math.pi)
    sine = where(sine == 0, xp.copysign(sine, x), xp.copysign(sine, turn))
    return sine, xp.sin((0.5 - size) * math.pi)


def _over_pi(op: str, *operands: Value) -> Value:
    return apply(op, *operands) / math.pi


def _exp2m1(x: Value) -> Value:
    return where(abs(x) < 1, xp.expm1(x * _LN2), emit("exp2", x) - 1)


def _log2p1(x: Value) -> Value:
    return where(abs(x) < 0.5, xp.log1p(x) / _LN2, emit("log2", 1 + x))


def ordered_bits(x: Value) -> Value:
    """Unsigned integers in the total order of x. `from_ordered_bits` is the inverse."""
    if x.dtype.kind == "b":
        return x.astype(dtypes.U8)
    if x.dtype.kind == "u":
        return x
    top = 1 << (x.dtype.bits - 1)
    bits = x.bits()
    return bits ^ top if x.dtype.kind == "i" else where(bits >= top, ~bits, bits ^ top)


def from_ordered_bits(bits: Value, dtype: DType) -> Value:
    if dtype.kind in "bu":
        return bits.astype(dtype)
    top = 1 << (dtype.bits - 1)
    return (bits ^ top if dtype.kind == "i" else where(bits >= top, bits ^ top, ~bits)).view(dtype)


def _in_total_order(op: str, x: Value, y: Value) -> Value:
    if x.dtype.kind == "c":
        (a, b), (c, d) = ([emit(part, z) for part in ("real", "imag")] for z in (x, y))
        return where(apply("eq_to", a, c), apply(f"{op}_to", b, d), apply(f"{op}_to", a, c))
    return apply(op, *(map(ordered_bits, (x, y)) if x.dtype.kind == "f" else (x, y)))


def _nextafter(x: Value, y: Value) -> Value | None:
    if x.dtype.bits not in (16, 32, 64):
        return None
    size = x.bits()
    stepped = where((y > x) == (x > 0), size + 1, size - 1).view(x.dtype)
    least = xp.copysign(constant(1, size.dtype).view(x.dtype), y)
    return where(xp.isnan(x), x, where(xp.isnan(y) | (x == y), y, where(x == 0, least, stepped)))


def _reduce_precision(x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value | None:
    if x.dtype.bits < 16:
        return None
    info, bits = ml_dtypes.finfo(x.dtype.numpy), x.bits()
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = (bits + (bits >> dropped & 1) + ((1 << (dropped - 1)) - 1)) >> dropped << dropped
    if exponent_bits < info.nexp:
        sign, all_ones = bits & (1 << (x.dtype.bits - 1)), (1 << info.nexp) - 1
        exponent, bias, reach = bits >> info.nmant & all_ones, all_ones // 2, 2**exponent_bits // 2
        bits = where(exponent >= bias + reach, sign | (all_ones << info.nmant), bits)
        bits = where(exponent <= bias - reach + 1, sign, bits)
    return where(xp.isnan(x), x, bits.view(x.dtype))


def _bitcast(x: Value, *, new_dtype: DType) -> Value | None:
    """Between types of different width. The first piece holds the lowest bits."""
    old, new = x.dtype.bits, new_dtype.bits
    if old == new:
        return None
    wide = dtypes.unsigned(max(old, new))
    if old > new:
        shifts = xp.iota((old // new,), dtype=wide) * new
        return (x.bits()[..., None] >> shifts).astype(dtypes.unsigned(new)).view(new_dtype)
    pieces = x.bits().astype(wide) << xp.iota((new // old,), dtype=wide) * old
    return pieces.reduce("or", -1).view(new_dtype)


_WIDENED: dict[str, Callable[..., Value]] = {
    "integer_pow": _integer_pow,
    "polynomial": lambda x, *coefficients, **_: xp.polyval(coefficients[::-1] or [0], x),
    "fmuladd": lambda a, b, c: a * b + c,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "exp2": lambda x, **_: xp.exp(x * _LN2),
    "log2": lambda x, **_: xp.log(x) / _LN2,
    "exp2m1": _exp2m1,
    "log2p1": _log2p1,
    "sinpi": lambda x: _sine_and_cosine_pi(x)[0],
    "cospi": lambda x: _sine_and_cosine_pi(x)[1],
    "tanpi": lambda x: operator.truediv(*_sine_and_cosine_pi(x)),
    **{f"{op}pi": partial(_over_pi, op) for op in ("asin", "acos", "atan", "atan2")},
}

DECOMPOSITIONS = formulas(
    {
        **{name: _in_single_or_wider(function) for name, function in _WIDENED.items()},
        **{f"{op}_to": partial(_in_total_order, op) for op in ("eq", "lt", "le")},
        "pow": _pow,
        "select_n": _select_n,
        "fma": _fma,
        "mulhi": _mulhi,
        "conj": lambda x: None if x.dtype.kind == "c" else x.astype(dtypes.complex_of(x.dtype)),
        "nextafter": _nextafter,
        "reduce_precision": _reduce_precision,
        "bitcast_convert_type": _bitcast,
    }
)
