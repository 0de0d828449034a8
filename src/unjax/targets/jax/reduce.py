"""Reductions, windows, cumulative operations and sorting."""

from typing import Any

from unjax.ir import DType, Eqn, dtypes
from unjax.ops.reduce import CUMULATIVE, REDUCTIONS
from unjax.ops.shape import pads_nothing
from unjax.passes.idioms.arrays import is_usual_reduction
from unjax.source.expr import Expr, packed
from unjax.targets.jax.values import unless
from unjax.targets.python.functions import local_function
from unjax.targets.python.spelling import axis_argument
from unjax.targets.python.writer import Rule, Writer

_FUNCTIONS = {"reduce_and": "all", "reduce_or": "any"}


def _reduction(writer: Writer, eqn: Eqn) -> Expr:
    (x,), axes, kind = eqn.inputs, eqn.attrs["axes"], eqn.attrs.get("kind", eqn.op)
    function = "jnp." + _FUNCTIONS.get(kind, kind.removeprefix("reduce_"))
    axis, dtype = axis_argument(axes, x.type.ndim), x.type.dtype
    if eqn.op == "reduction" or is_usual_reduction(kind, x.type):
        return writer.call(function, x, axis=axis, keepdims=eqn.attrs.get("keepdims") or None)
    if kind in ("reduce_sum", "reduce_prod") and dtype.is_integer and dtype.is_native:
        return writer.call(function, x, axis=axis, dtype=None if dtype.bits == 64 else dtype)
    return writer.call(f"lax.{kind}", x, axes)


def _arg_extreme(writer: Writer, eqn: Eqn) -> Expr:
    (x,), (axis,), dtype = eqn.inputs, eqn.attrs["axes"], eqn.attrs["index_dtype"]
    if dtype is dtypes.I64:
        return writer.call(f"jnp.{eqn.op}", x, axis=axis if x.type.ndim > 1 else None)
    return writer.call(f"lax.{eqn.op}", x, axis, dtype)


def _with_reducer(writer: Writer, eqn: Eqn) -> tuple[Expr, Expr, Expr]:
    count = len(eqn.outputs)
    groups = [("left", count), ("right", count)]
    reducer = local_function(writer, eqn.attrs["body"], "combine", groups=groups)
    arrays, initial = eqn.inputs[:count], eqn.inputs[count:]
    return packed(writer.values(arrays)), packed(writer.values(initial)), reducer


def _reduce(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.reduce", *_with_reducer(writer, eqn), eqn.attrs["dimensions"])


def _cumulative(writer: Writer, eqn: Eqn) -> Expr:
    (x,), axis, reverse = eqn.inputs, eqn.attrs["axis"], eqn.attrs["reverse"]
    if eqn.op in ("cumsum", "cumprod") and not reverse and x.type.dtype.is_inexact:
        return writer.call(f"jnp.{eqn.op}", x, axis=axis if x.type.ndim > 1 else None)
    return writer.call(f"lax.{eqn.op}", x, axis=axis, reverse=reverse or None)


def _window(eqn: Eqn) -> dict[str, Any]:
    attrs, ones = eqn.attrs, (1,) * len(eqn.attrs["window_dimensions"])
    return {
        "window_dimensions": attrs["window_dimensions"],
        "window_strides": attrs["window_strides"],
        "padding": "VALID" if pads_nothing(attrs["padding"]) else attrs["padding"],
        "base_dilation": unless(attrs["base_dilation"], ones),
        "window_dilation": unless(attrs["window_dilation"], ones),
    }


def _identity(op: str, dtype: DType) -> Any:
    if op == "add":
        return 0
    if dtype.is_inexact:
        return float("-inf" if op == "max" else "inf")
    return dtype.limits[op == "min"]


def _pooling(writer: Writer, eqn: Eqn) -> Expr:
    """`lax.reduce_window` gives this primitive only if it is handed a concrete identity."""
    (x,), op = eqn.inputs, eqn.op.removeprefix("reduce_window_").replace("sum", "add")
    dtype = x.type.dtype
    initial = writer.spell(_identity(op, dtype))
    if dtype.kind != "f" or dtype.bits < 32:
        initial = writer.call("np.array", initial, dtype)
    return writer.call(
        "lax.reduce_window", x, initial, writer.module.lib(f"lax.{op}"), **_window(eqn)
    )


def _reduce_window(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.reduce_window", *_with_reducer(writer, eqn), **_window(eqn))


def _pooling_derivative(writer: Writer, eqn: Eqn) -> Expr:
    """These have a public primitive, but no function."""
    select = writer.module.lib(f"lax.{eqn.attrs['select_prim']}_p")
    return writer.call(f"lax.{eqn.op}_p.bind", *eqn.inputs, **{**eqn.attrs, "select_prim": select})


def _sort(writer: Writer, eqn: Eqn) -> Expr:
    attrs, first = eqn.attrs, eqn.inputs[0]
    axis = unless(attrs["dimension"], first.type.ndim - 1)
    if len(eqn.inputs) == 1 and not eqn.origin.pinned:
        return writer.call("jnp.sort", first, axis=axis, stable=unless(attrs["is_stable"], True))
    return writer.call(
        "lax.sort",
        packed(writer.values(eqn.inputs)),
        dimension=axis,
        is_stable=unless(attrs["is_stable"], True),
        num_keys=unless(attrs["num_keys"], 1),
    )


def _top_k(writer: Writer, eqn: Eqn) -> Expr:
    (x,), attrs = eqn.inputs, eqn.attrs
    axis, stable = unless(attrs["axis"], x.type.ndim - 1), unless(attrs["is_stable"], True)
    return writer.call("lax.top_k", x, attrs["k"], axis=axis, is_stable=stable)


def _approx_top_k(writer: Writer, eqn: Eqn) -> Expr:
    attrs = dict(eqn.attrs)
    function = "lax.approx_max_k" if attrs.pop("is_max_k") else "lax.approx_min_k"
    attrs["reduction_input_size_override"] = unless(attrs["reduction_input_size_override"], -1)
    attrs["aggregate_to_topk"] = unless(attrs["aggregate_to_topk"], True)
    return writer.call(function, *eqn.inputs, **attrs)


RULES: dict[str, Rule] = {
    **dict.fromkeys((*REDUCTIONS, "reduction"), _reduction),
    **dict.fromkeys(("argmax", "argmin"), _arg_extreme),
    **dict.fromkeys(CUMULATIVE, _cumulative),
    **{f"reduce_window_{name}": _pooling for name in ("sum", "max", "min")},
    **dict.fromkeys(("select_and_scatter_add", "select_and_gather_add"), _pooling_derivative),
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "sort": _sort,
    "top_k": _top_k,
    "approx_top_k": _approx_top_k,
}
