"""Computes in a type that the target has, a carrier, and converts the results back.

add(x: u32, y: u32)   ->   u32 bits of add(i32 bits of x, i32 bits of y)
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from unjax.decompose.value import Value, building, emit_all
from unjax.ir import Atom, Const, DType, Eqn, Type, dtypes
from unjax.ops.builder import Builder

# They only compare their operands, and give some of them back.
_ORDERING = frozenset(
    (
        *("lt", "le", "gt", "ge", "max", "min", "clamp", "sort", "top_k", "argmax", "argmin"),
        *("reduce_max", "reduce_min", "cummax", "cummin", "reduce_window_max", "reduce_window_min"),
    )
)
_BY_VALUE = ("div", "rem", "sign")
# How many leading operands are data, where the others are positions.
_DATA = {"dynamic_slice": 1, "dynamic_update_slice": 2, "index": 1, "index_update": 2, "gather": 1}
_DATA |= {"wrapping_slice": 1, "wrapping_update_slice": 2}


class _Carrier(NamedTuple):
    dtype: DType
    into: Callable[[Value], Value]
    back: Callable[[Value], Value]


def data_positions(eqn: Eqn) -> Sequence[int]:
    """Those of the operands that are computed with, as opposed to indices and selectors."""
    if eqn.op == "scatter":
        return (0, 2)
    return range(eqn.op == "select_n", _DATA.get(eqn.op, len(eqn.inputs)))


def carried(builder: Builder, eqn: Eqn, dtype: DType) -> Sequence[Atom] | None:
    """The equation with another type for `dtype`, if some type can stand for it there."""
    carrier = _carrier(eqn, dtype)
    if carrier is None or eqn.blocks():
        return None
    with building(builder):
        operands = list(map(Value, eqn.inputs))
        for at in data_positions(eqn):
            if operands[at].dtype is dtype:
                operands[at] = carrier.into(operands[at])
        attrs = {key: _attribute(key, x, dtype, carrier) for key, x in eqn.attrs.items()}
        pairs = zip(emit_all(eqn.op, *operands, **attrs), eqn.outputs)
        return [(x if x.dtype is var.type.dtype else carrier.back(x)).atom for x, var in pairs]


def _attribute(key: str, value: Any, dtype: DType, carrier: _Carrier) -> Any:
    if value is dtype and key != "index_dtype":
        return carrier.dtype
    if isinstance(value, Type) and value.dtype is dtype:
        return Type(carrier.dtype, value.shape)
    if isinstance(value, Const) and value.type.dtype is dtype:
        return Const(value.value.astype(carrier.dtype.numpy))
    return value


def _carrier(eqn: Eqn, dtype: DType) -> _Carrier | None:
    orders = eqn.op in _ORDERING or eqn.attrs.get("combine") in ("min", "max")
    if dtype.kind == "f":
        return _converted(dtype, dtypes.F32) if dtype.bits < 32 else None
    if dtype.kind == "b":
        return _converted(dtype, dtypes.U8 if orders else dtypes.I32)
    if dtype.kind != "u":
        return None
    signed, top = dtypes.signed(dtype.bits), 1 << (dtype.bits - 1)
    if (orders or eqn.op in _BY_VALUE) and dtype.bits < 64:
        return _converted(dtype, dtypes.signed(2 * dtype.bits))
    if orders:
        return _Carrier(signed, lambda x: x.view(signed) ^ -top, lambda x: (x ^ -top).view(dtype))
    if eqn.op in _BY_VALUE:
        return None
    return _Carrier(signed, lambda x: x.view(signed), lambda x: x.view(dtype))


def _converted(dtype: DType, wider: DType) -> _Carrier:
    return _Carrier(wider, lambda x: x.astype(wider), lambda x: x.astype(dtype))
