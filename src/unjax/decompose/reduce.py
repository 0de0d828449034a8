"""Writes sorting, `top_k`, `cumlogsumexp` and the derivatives of pooling with simpler operations.

sort(x: f32[n])   ->   a sort of x by u32 keys that are in the same order
"""

import math
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.blocks import scan, trace
from unjax.decompose.elementwise import from_ordered_bits, ordered_bits
from unjax.decompose.precision import accumulator_type
from unjax.decompose.value import Value, apply, building, constant, emit, emit_all, formulas
from unjax.errors import CannotExpress
from unjax.ir import Atom, DType, Eqn, Type, dtypes
from unjax.ops.builder import Builder


def _worst(dtype: DType, select_prim: str) -> Value:
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else dtype.limits
    return constant(low if select_prim == "ge" else high, dtype)


def _select_and_gather_add(tangents: Value, x: Value, *, select_prim: str, **window: Any) -> Value:
    def choose(best: Value, tangent: Value, other: Value, other_tangent: Value) -> list[Value]:
        stays = apply(select_prim, best, other)
        return [where(stays, best, other), where(stays, tangent, other_tangent)]

    body, _ = trace(choose, [Type(x.dtype)] * 4)
    start = _worst(x.dtype, select_prim), constant(0, x.dtype)
    return emit_all("reduce_window", x, tangents, *start, body=body, **window)[1]


def _select_and_scatter_add(source: Value, x: Value, *, select_prim: str, **window: Any) -> Value:
    """As in JAX on a CPU, the padding takes part in the selection."""
    worst, padding = _worst(x.dtype, select_prim), window.pop("padding")
    padded = xp.pad(x, worst, [(low, high, 0) for low, high in padding])
    positions = xp.iota((padded.size,), dtype=dtypes.I64).reshape(padded.shape)

    def choose(best: Value, position: Value, other: Value, other_position: Value) -> list[Value]:
        stays = apply(select_prim, best, other) & (position >= 0)
        return [where(stays, best, other), where(stays, position, other_position)]

    body, _ = trace(choose, [Type(x.dtype), Type(dtypes.I64)] * 2)
    ones = (1,) * x.ndim
    window |= {"padding": ((0, 0),) * x.ndim, "base_dilation": ones, "window_dilation": ones}
    start = worst, constant(-1, dtypes.I64)
    _, chosen = emit_all("reduce_window", padded, positions, *start, body=body, **window)
    total = emit(
        "scatter",
        xp.full((padded.size,), 0, x.dtype),
        chosen[..., None],
        source,
        combine="max" if x.dtype is dtypes.BOOL else "add",
        update_window_dims=(),
        inserted_window_dims=(0,),
        scatter_dims_to_operand_dims=(0,),
    )
    return xp.pad(total.reshape(padded.shape), 0, [(-low, -high, 0) for low, high in padding])


def _cumlogsumexp(x: Value, *, axis: int, reverse: bool) -> Value:
    wide = accumulator_type("logaddexp", x.dtype, x.shape[axis], cumulative=True)

    def step(total: Value, element: Value) -> list[Value]:
        term = element.astype(wide)
        larger = xp.maximum(total, term)
        gap = xp.minimum(total, term) - larger
        total = where(xp.isnan(gap), total + term, larger + xp.log1p(xp.exp(gap)))
        return [total, total.astype(x.dtype)]

    terms = x.moveaxis(axis, 0)
    start = xp.full(terms.shape[1:], -math.inf, wide)
    return scan(step, [start], [terms], x.shape[axis], reverse)[1].moveaxis(0, axis)


def _sort_keys(x: Value) -> list[Value]:
    """Unsigned keys under which the zeros are equal, and every NaN comes last."""
    if x.dtype.kind == "c":
        return _sort_keys(emit("real", x)) + _sort_keys(emit("imag", x))
    if x.dtype.kind == "f":
        x = x.astype(dtypes.F32) if x.dtype.bits < 16 else x
        x = where(x == 0, 0, where(xp.isnan(x), math.nan, x))
    return [ordered_bits(_whole_bytes(x))]


def _whole_bytes(x: Value) -> Value:
    return x.astype(dtypes.I8) if x.dtype.bits < 8 and x.dtype.is_integer else x


def is_plain_key(dtype: DType) -> bool:
    return dtype.kind == "u" and dtype.bits >= 8


def _sort(*operands: Value, dimension: int, num_keys: int, **_: Any) -> list[Value] | None:
    if any(x.dtype.kind == "k" for x in operands):
        raise CannotExpress("it sorts PRNG keys", "Sort indices, and index the keys with them.")
    if all(is_plain_key(x.dtype) for x in operands[:num_keys]):
        return None
    keys = [key for x in operands[:num_keys] for key in _sort_keys(x)]
    return emit_all("sort", *keys, *operands, dimension=dimension, num_keys=len(keys))[len(keys) :]


def _top_k(x: Value, *, k: int, axis: int, **_: Any) -> list[Value]:
    plain = x.astype(dtypes.F32) if x.dtype.kind == "f" and x.dtype.bits < 16 else _whole_bytes(x)
    if not is_plain_key(x.dtype):
        values, indices = emit_all("top_k", ordered_bits(plain), k=k, axis=axis)
        return [from_ordered_bits(values, plain.dtype).astype(x.dtype), indices]
    flipped, indices = emit_all("sort", ~x, xp.iota(x.shape, axis), dimension=axis)
    return [~flipped.along(axis, slice(k)), indices.along(axis, slice(k))]


def _approx_top_k(builder: Builder, eqn: Eqn) -> list[Atom]:
    """On a CPU it is exact."""
    axis = eqn.attrs["reduction_dimension"]
    k = eqn.outputs[0].type.shape[axis]
    with building(builder):
        x = Value(eqn.inputs[0])
        if eqn.attrs["is_max_k"]:
            return [y.atom for y in emit_all("top_k", x, k=k, axis=axis)]
        ascending = emit_all("sort", x, xp.iota(x.shape, axis), dimension=axis)
        return [y.along(axis, slice(k)).atom for y in ascending]


DECOMPOSITIONS = {"approx_top_k": _approx_top_k} | formulas(
    {
        "select_and_gather_add": _select_and_gather_add,
        "select_and_scatter_add": _select_and_scatter_add,
        "cumlogsumexp": _cumlogsumexp,
        "sort": _sort,
        "top_k": _top_k,
    }
)
