"""Writes constants and conversions between element types as C.

An expression here is text, and uses its operand once.
"""

import math
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from unjax.errors import CannotExpress
from unjax.ir import DType, dtypes
from unjax.targets.c.runtime import c_type


def is_narrow(dtype: DType) -> bool:
    """Whether it is stored as bits, because C cannot compute in it."""
    return dtype.bits < (32 if dtype.kind == "f" else 8) and dtype.kind in "iuf"


def computed_as(dtype: DType) -> DType:
    if dtype.kind in "0t":
        return dtypes.BOOL
    if not is_narrow(dtype):
        return dtype
    return {"f": dtypes.F32, "i": dtypes.I8, "u": dtypes.U8}[dtype.kind]


def literal(value: Any, dtype: DType) -> str:
    """An exact constant expression."""
    if is_narrow(dtype):
        bits = np.asarray(value, dtype.numpy).view(f"u{dtype.numpy.itemsize}")
        return hex(int(bits) & ((1 << dtype.bits) - 1))
    if dtype.kind == "c":
        parts = (literal(x, dtypes.real_part(dtype)) for x in (np.real(value), np.imag(value)))
        return f"UJ_COMPLEX_{dtype.short}({', '.join(parts)})"
    if dtype.kind == "f":
        text = _float_literal(dtype.numpy.type(value), dtype)
    elif dtype.kind in "iuk":
        text = _integer_literal(int(value), dtype)
    else:
        text = "true" if dtype.kind == "b" and value else "false"
    return f"({text})" if text.startswith("-") else text


def _float_literal(value: Any, dtype: DType) -> str:
    if math.isfinite(value):
        return str(value) + "f" * (dtype is dtypes.F32)
    word = "(double)" * (dtype is dtypes.F64) + ("NAN" if math.isnan(value) else "INFINITY")
    return "-" * bool(np.signbit(value)) + word


def _integer_literal(value: int, dtype: DType) -> str:
    if dtype.bits < 32:
        return str(value)
    if dtype.kind == "i" and value == dtype.limits[0]:
        return f"INT{dtype.bits}_MIN"
    return str(value) + "u" * (dtype.kind != "i") + "LL" * (dtype.numpy.itemsize == 8)


def widen(x: str, dtype: DType) -> str:
    """From the stored form to `computed_as(dtype)`."""
    if not is_narrow(dtype):
        return x
    if dtype.kind == "i":
        return f"uj_sign_extend({x}, {dtype.bits})"
    if dtype.kind == "u":
        return _low_bits(x, dtype)
    if dtype.bits == 16:
        return f"uj_widen_{dtype.short}({x})"
    return f"uj_widen_minifloat({x}, {_minifloat(dtype)})"


def narrow(x: str, dtype: DType) -> str:
    """The inverse of `widen`; it rounds floats and wraps integers."""
    if not is_narrow(dtype):
        return x
    if dtype.is_integer:
        return _low_bits(x, dtype)
    if dtype.bits == 16:
        return f"uj_narrow_{dtype.short}({x})"
    return f"uj_narrow_minifloat({x}, {_minifloat(dtype)})"


def _low_bits(x: str, dtype: DType) -> str:
    return f"((uint8_t)({x} & {(1 << dtype.bits) - 1}))"


@cache
def _minifloat(dtype: DType) -> str:
    """The description that narrow.h takes."""
    info = ml_dtypes.finfo(dtype.numpy)
    if not info.min < 0:
        raise CannotExpress(
            f"the C target cannot compute in {dtype.name}", "Use a signed floating-point type."
        )
    with np.errstate(all="ignore"):
        codes = np.array([float(info.max), np.inf, np.nan]).astype(dtype.numpy).view(np.uint8)
    fields = (dtype.bits, info.nmant, 1 - info.minexp, *codes)
    return f"UJ_MINIFLOAT({', '.join(map(str, fields))})"


def convert(x: str, source: DType, target: DType) -> str:
    """`convert_element_type`."""
    if source is target:
        return x
    wide_source, wide_target = computed_as(source), computed_as(target)
    x = widen(x, source)
    if wide_source.kind == "c" and wide_target.kind != "c":
        x, wide_source = f"uj_real_{wide_source.short}({x})", dtypes.real_part(wide_source)
    if wide_source is dtypes.F64 and is_narrow(target) and target.kind == "f":
        # XLA goes to bfloat16 by way of float, and to the others in one rounding.
        x = f"((float){x})" if target is dtypes.BF16 else f"uj_shorten_f64({x})"
    elif wide_source.kind == "f" and wide_target.is_integer:
        suffix = wide_target.short
        is_long = wide_source is dtypes.F32 and wide_target.bits == 64
        x = f"uj_{'long_' * is_long}from_{wide_source.short}_{suffix}({x})"
        if is_narrow(target):
            x = f"uj_min_{suffix}(uj_max_{suffix}({x}, {target.limits[0]}), {target.limits[1]})"
    elif wide_target is dtypes.BOOL:
        x = f"({x} != 0)"
    elif wide_source is not wide_target:
        x = f"(({c_type(wide_target)}){x})"
    return narrow(x, target)


def bitcast(x: str, source: DType, target: DType) -> str:
    """`bitcast_convert_type` between types of one width."""
    if source is target:
        return x
    if source.kind == "f" and not is_narrow(source):
        x = f"uj_bits_{source.short}({x})"
    if target.kind == "f" and not is_narrow(target):
        return f"uj_from_bits_{target.short}({x})"
    return f"(({c_type(target)}){x})"
