"""Indexing, and the gathers and scatters that no index spells."""

from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Const, Eqn, dtypes
from unjax.passes import eliminate_dead_code
from unjax.read.arrays import default_fill
from unjax.source.expr import Expr
from unjax.targets.jax.values import beside_array, unless
from unjax.targets.python.functions import local_function
from unjax.targets.python.spelling import bare_number, broadcasting, key_items, subscript
from unjax.targets.python.writer import Rule, Writer

_METHODS = {"sub": "subtract", "mul": "multiply"}


def _items(writer: Writer, eqn: Eqn, indices: Sequence[Atom]) -> list[Expr]:
    exprs = broadcasting(writer.values(indices), indices) if indices else []
    return key_items(writer, eqn.attrs["key"], eqn.inputs[0].type.shape, exprs)


def _options(eqn: Eqn, indices: Sequence[Atom], default_mode: str) -> dict[str, Any]:
    attrs = eqn.attrs
    options: dict[str, Any] = {}
    if not attrs["in_bounds"]:
        options["mode"] = unless(attrs["mode"], default_mode)
        options["wrap_negative_indices"] = unless(attrs["wraps"], True)
    if any(index.type.shape for index in indices):
        options |= {key: attrs[key] or None for key in ("indices_are_sorted", "unique_indices")}
    return {key: value for key, value in options.items() if value is not None}


def _fill_value(writer: Writer, fill: Const | None) -> Expr | None:
    if fill is None or fill == default_fill(fill.type.dtype):
        return None
    number = writer.module.constants.number(fill)
    if number is None:
        raise CannotExpress("its fill value has no literal", "Use a plain number as `fill_value`.")
    return number


def _index(writer: Writer, eqn: Eqn) -> Expr:
    x, *indices = eqn.inputs
    array, items = writer.value(x), _items(writer, eqn, indices)
    options = _options(eqn, indices, "promise_in_bounds")
    if not options:
        return subscript(array, items) if items else array
    if options.get("mode") == "fill":
        options["fill_value"] = _fill_value(writer, eqn.attrs["fill_value"])
    return writer.call(subscript(array.attr("at"), items).attr("get"), **options)


def _index_update(writer: Writer, eqn: Eqn) -> Expr:
    (x, update, *indices), combine = eqn.inputs, eqn.attrs["combine"]
    array, items = writer.value(x).attr("at"), _items(writer, eqn, indices)
    place = subscript(array, items) if items else array.index()
    method = place.attr(_METHODS.get(combine) or combine)
    return writer.call(method, beside_array(writer, update), **_options(eqn, indices, "fill"))


def _starts(writer: Writer, starts: Sequence[Atom]) -> tuple[Expr, ...]:
    """Python integers take the type of the other starts only if that is the default one."""
    default = dtypes.I64 if writer.module.x64 else None
    bare = all(x.type.dtype is default or isinstance(x, Const) for x in starts)
    return tuple((bare and bare_number(writer, x)) or writer.value(x) for x in starts)


def _dynamic(writer: Writer, eqn: Eqn) -> Expr:
    sizes = [eqn.attrs["slice_sizes"]] if "slice_sizes" in eqn.attrs else []
    count = 1 if sizes else 2
    arrays, starts = eqn.inputs[:count], eqn.inputs[count:]
    shape = arrays[0].type.shape
    window = sizes[0] if sizes else arrays[1].type.shape
    wraps = None if eqn.op.startswith("wrapping") else False
    if wraps is False:  # JAX rejects a negative number here, where the operation clamps it to zero.
        starts = tuple(
            Const.of(0, x.type.dtype) if isinstance(x, Const) and x.value < 0 else x for x in starts
        )
    function = "lax.dynamic_slice" if sizes else "lax.dynamic_update_slice"
    partial = [axis for axis, size in enumerate(shape) if window[axis] != size]
    if len(partial) == 1 and all(
        isinstance(x, Const) for x in starts[: partial[0]] + starts[partial[0] + 1 :]
    ):
        (axis,) = partial
        length = [window[axis]] if sizes else []
        return writer.call(
            function + "_in_dim",
            *arrays,
            starts[axis],
            *length,
            axis=axis,
            allow_negative_indices=wraps,
        )
    return writer.call(
        function, *arrays, _starts(writer, starts), *sizes, allow_negative_indices=wraps
    )


def _numbers(writer: Writer, eqn: Eqn, name: str, fields: Sequence[str]) -> Expr:
    """The first three fields are required, and the batching ones are mostly empty."""
    given = {key: eqn.attrs[key] for at, key in enumerate(fields) if at < 3 or eqn.attrs[key]}
    return writer.call(f"lax.{name}DimensionNumbers", **given)


def _hints(eqn: Eqn) -> dict[str, Any]:
    flags = {key: eqn.attrs[key] or None for key in ("indices_are_sorted", "unique_indices")}
    return {**flags, "mode": eqn.attrs["mode"]}


def _gather(writer: Writer, eqn: Eqn) -> Expr:
    fields = ["offset_dims", "collapsed_slice_dims", "start_index_map"]
    fields += ["operand_batching_dims", "start_indices_batching_dims"]
    return writer.call(
        "lax.gather",
        *eqn.inputs,
        _numbers(writer, eqn, "Gather", fields),
        slice_sizes=eqn.attrs["slice_sizes"],
        **_hints(eqn),
        fill_value=_fill_value(writer, eqn.attrs["fill_value"]),
    )


def _scatter(writer: Writer, eqn: Eqn) -> Expr:
    fields = ["update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"]
    fields += ["operand_batching_dims", "scatter_indices_batching_dims"]
    numbers, combine = _numbers(writer, eqn, "Scatter", fields), eqn.attrs["combine"]
    if combine != "apply":
        function = "lax.scatter" if combine == "set" else f"lax.scatter_{combine}"
        return writer.call(function, *eqn.inputs, numbers, **_hints(eqn))
    (x, indices, updates), body = eqn.inputs, eliminate_dead_code(eqn.attrs["apply"])
    if body.params[1] in body.use_counts():
        raise CannotExpress("its update function has no public spelling", "Use `x.at[i].apply`.")
    apply = local_function(writer, Block(body.params[:1], body.eqns, body.results), "apply")
    shape = updates.type.shape
    return writer.call(
        "lax.scatter_apply", x, indices, apply, numbers, update_shape=shape, **_hints(eqn)
    )


RULES: dict[str, Rule] = {
    "index": _index,
    "index_update": _index_update,
    **dict.fromkeys(("dynamic_slice", "dynamic_update_slice"), _dynamic),
    **dict.fromkeys(("wrapping_slice", "wrapping_update_slice"), _dynamic),
    "gather": _gather,
    "scatter": _scatter,
}
