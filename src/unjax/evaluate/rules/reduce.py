"""Reductions, windows and sorting in NumPy."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from unjax.decompose.precision import accumulator_type
from unjax.evaluate.rules.shape import axis_term
from unjax.evaluate.terms import (
    Rule,
    Term,
    call,
    cast,
    dtype_of,
    method,
    only_result,
    unless,
    wide,
)
from unjax.ir import Attrs, DType, Eqn, dtypes
from unjax.ir.sizes import may_be_empty
from unjax.runtime.numpy import reduce as helpers
from unjax.runtime.numpy import window

_REDUCERS: dict[str, Any] = {
    "reduce_sum": np.sum,
    "reduce_prod": np.prod,
    "reduce_max": np.max,
    "reduce_min": np.min,
}
_ON_BOOLEANS: dict[str, Any] = {
    "reduce_and": np.all,
    "reduce_min": np.all,
    "reduce_or": np.any,
    "reduce_max": np.any,
}
_BITWISE = {"reduce_and": np.bitwise_and, "reduce_or": np.bitwise_or, "reduce_xor": np.bitwise_xor}
_ACCUMULATORS = {"cummax": np.maximum, "cummin": np.minimum, "cumlogsumexp": np.logaddexp}
_STEPS = {
    "cumsum": "add",
    "cumprod": "mul",
    "cummax": "max",
    "cummin": "min",
    "cumlogsumexp": "logaddexp",
}


def _stated(inner: DType, dtype: DType) -> DType | None:
    """The `dtype` to give a NumPy sum or product, which by itself would widen integers."""
    return inner if inner is not dtype or not dtype.is_inexact else None


def _identity(largest: bool, dtype: DType) -> Any:
    """What a maximum or a minimum of nothing is."""
    if dtype.is_inexact:
        return -math.inf if largest else math.inf
    return not largest if dtype is dtypes.BOOL else dtype.limits[not largest]


def reduction(name: str, x: Term, axes: Sequence[int], keepdims: bool = False) -> Term:
    """`name` is that of a reduction, or "mean"."""
    if not axes:
        return x
    type, dtype = x.type, dtype_of(x)
    plain = _ON_BOOLEANS if dtype is dtypes.BOOL else {}
    everything = len(axes) == type.ndim and (name not in _BITWISE or name in plain)
    axis = -1 if list(axes) == [type.ndim - 1] else axis_term(axes)
    where = {"axis": None if everything else axis, "keepdims": keepdims or None}
    if name in plain:
        return call(plain[name], x, **where)
    inner = wide(dtype)
    if name in ("reduce_sum", "reduce_prod", "mean"):
        op = "mul" if name == "reduce_prod" else "add"
        if op == "mul" or not everything:  # NumPy adds up a whole array in pairs.
            inner = accumulator_type(op, inner, math.prod(type.shape[axis] for axis in axes))
        total = call(_REDUCERS.get(name, np.mean), x, **where, dtype=_stated(inner, dtype))
        return cast(total, inner, dtype)
    x = cast(x, dtype, inner)
    if name in _BITWISE:
        return cast(method(_BITWISE[name], "reduce", x, **where), inner, dtype)
    empty = may_be_empty(type.shape[axis] for axis in axes)
    initial = _identity(name == "reduce_max", dtype) if empty else None
    return cast(call(_REDUCERS[name], x, **where, initial=initial), inner, dtype)


def _arg_extreme(function: Any, eqn: Eqn, x: Term) -> Term:
    axis = eqn.attrs["axes"][0] if x.type.ndim > 1 else None
    found = call(function, cast(x, dtype_of(x), wide(dtype_of(x))), axis=axis)
    return method(found, "astype", dtype_of(eqn.output))


def _reduce(eqn: Eqn, *operands: Term) -> Term:
    arrays, initial = _halves(operands)
    axes = tuple(sorted(eqn.attrs["dimensions"]))
    return only_result(eqn, call(helpers.tree_reduce, eqn.attrs["body"], arrays, initial, axes))


def _halves(operands: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    return list(operands[: len(operands) // 2]), list(operands[len(operands) // 2 :])


def _cumulative(eqn: Eqn, x: Term) -> Term:
    type, dtype, axis = x.type, dtype_of(x), eqn.attrs["axis"]
    if eqn.op == "cumlogsumexp" and dtype.kind != "f":
        return None
    inner = accumulator_type(_STEPS[eqn.op], wide(dtype), type.shape[axis], cumulative=True)
    if eqn.attrs["reverse"]:
        x = call(np.flip, x, axis)
    if eqn.op in _ACCUMULATORS:
        x = method(_ACCUMULATORS[eqn.op], "accumulate", cast(x, dtype, inner), axis=axis)
    else:
        x = call(getattr(np, eqn.op), x, axis=axis, dtype=_stated(inner, dtype))
    return cast(call(np.flip, x, axis) if eqn.attrs["reverse"] else x, inner, dtype)


def _geometry(attrs: Attrs) -> dict[str, Any]:
    ones = (1,) * len(attrs["window_dimensions"])
    return {
        "size": attrs["window_dimensions"],
        "strides": attrs["window_strides"],
        "padding": unless(attrs["padding"], ((0, 0),) * len(ones)),
        "base_dilation": unless(attrs.get("base_dilation"), ones),
        "dilation": unless(attrs.get("window_dilation"), ones),
    }


def _pool(combine: np.ufunc, eqn: Eqn, x: Term) -> Term:
    dtype = dtype_of(x)
    if not x.type.ndim:
        return x
    identity = 0 if combine is np.add else _identity(combine is np.maximum, dtype)
    inner = accumulator_type(
        combine.__name__, wide(dtype), math.prod(eqn.attrs["window_dimensions"])
    )
    pooled = call(window.pool, combine, cast(x, dtype, inner), identity, **_geometry(eqn.attrs))
    return cast(pooled, inner, dtype)


def _reduce_window(eqn: Eqn, *operands: Term) -> Term:
    body, geometry = eqn.attrs["body"], _geometry(eqn.attrs)
    return only_result(eqn, call(window.reduce_window, body, *_halves(operands), **geometry))


def _selected(eqn: Eqn, x: Term) -> Term:
    dtype, largest = dtype_of(x), eqn.attrs["select_prim"] == "ge"
    keep = np.greater_equal if largest else np.less_equal
    x, fill = cast(x, dtype, wide(dtype)), _identity(largest, dtype)
    return call(window.select_in_windows, keep, x, fill, **_geometry(eqn.attrs))


def _select_and_scatter_add(eqn: Eqn, source: Term, x: Term) -> Term:
    dtype = dtype_of(x)
    source = cast(source, dtype, wide(dtype))
    scattered = call(window.scatter_selected, source, _selected(eqn, x), x.type.shape)
    return cast(scattered, wide(dtype), dtype)


def _sort(eqn: Eqn, *operands: Term) -> Term:
    dtype, axis = dtype_of(operands[0]), eqn.attrs["dimension"]
    if any(dtype_of(x).kind == "k" for x in operands):
        return None
    if len(operands) == 1 and dtype.is_native and dtype.kind != "c":
        # Only among floats are there equal elements that can be told apart: the zeros.
        kind = "stable" if dtype.kind == "f" else None
        return call(np.sort, *operands, axis=unless(axis, operands[0].type.ndim - 1), kind=kind)
    keys = unless(eqn.attrs["num_keys"], 1)
    return only_result(eqn, call(helpers.sort_by_keys, list(operands), axis=axis, num_keys=keys))


def _top_k(eqn: Eqn, x: Term) -> Term:
    axis = eqn.attrs.get("axis", eqn.attrs.get("reduction_dimension"))
    dtype, count = dtype_of(x), eqn.outputs[0].type.shape[axis]
    if dtype.bits < 16 and not dtype.is_native:
        return None
    largest = unless(eqn.attrs.get("is_max_k", True), True)
    return call(helpers.top_k, x, count, axis=unless(axis, x.type.ndim - 1), largest=largest)


RULES: dict[str, Rule] = {
    **dict.fromkeys(
        (*_REDUCERS, *_BITWISE), lambda eqn, x: reduction(eqn.op, x, eqn.attrs["axes"])
    ),
    "argmax": partial(_arg_extreme, np.argmax),
    "argmin": partial(_arg_extreme, np.argmin),
    "reduce": _reduce,
    **dict.fromkeys(("cumsum", "cumprod", *_ACCUMULATORS), _cumulative),
    "reduce_window_sum": partial(_pool, np.add),
    "reduce_window_max": partial(_pool, np.maximum),
    "reduce_window_min": partial(_pool, np.minimum),
    "reduce_window": _reduce_window,
    "select_and_scatter_add": _select_and_scatter_add,
    "select_and_gather_add": lambda eqn, tangents, x: call(
        window.gather_selected, tangents, _selected(eqn, x)
    ),
    "sort": _sort,
    "top_k": _top_k,
    "approx_top_k": _top_k,
}
