"""Making arrays and moving their elements."""

from unjax.evaluate.rules.shape import brief_shape, is_plain_padding
from unjax.ir import Const, Eqn, dtypes
from unjax.ir.sizes import is_fixed, may_be_empty
from unjax.ops.idioms import Span
from unjax.source.expr import WHOLE, Constant, Expr, Slice
from unjax.targets.jax.values import beside_array, shape_argument, unless, unless_default
from unjax.targets.python.spelling import (
    bare_number,
    key_items,
    new_axes,
    subscript,
)
from unjax.targets.python.writer import Rule, Writer


def _iota(writer: Writer, eqn: Eqn) -> Expr:
    result = eqn.output.type
    if result.ndim > 1:
        return writer.call(
            "lax.broadcasted_iota", result.dtype, result.shape, eqn.attrs["dimension"]
        )
    return writer.call(
        "jnp.arange", result.size, dtype=unless_default(writer, result.dtype, dtypes.I64)
    )


def _eye(writer: Writer, eqn: Eqn) -> Expr:
    result = eqn.output.type
    sizes = dict.fromkeys(result.shape)
    return writer.call("jnp.eye", *sizes, dtype=unless_default(writer, result.dtype))


def _filled(writer: Writer, eqn: Eqn) -> Expr:
    (x,), result = eqn.inputs, eqn.output.type
    shape, dtype = shape_argument(result), unless_default(writer, result.dtype)
    if result.dtype is dtypes.FLOAT0:
        return writer.call("np.zeros", shape, dtype)
    number = bare_number(writer, x)
    if number is None:
        return writer.call("jnp.broadcast_to", x, shape)
    function = {"0": "zeros", "0.0": "zeros", "False": "zeros"}.get(number.text)
    function = function or {"1": "ones", "1.0": "ones", "True": "ones"}.get(number.text)
    if function:
        return writer.call(f"jnp.{function}", shape, *[dtype] * bool(dtype))
    return writer.call("jnp.full", shape, number, result.dtype)


def _broadcast(writer: Writer, eqn: Eqn) -> Expr:
    (x,), shape, axes = eqn.inputs, eqn.attrs["shape"], eqn.attrs["broadcast_dimensions"]
    if isinstance(x, Const) and not x.type.shape:
        return _filled(writer, eqn)
    if list(axes) != sorted(axes) or eqn.output.type.dtype is dtypes.FLOAT0:
        return writer.call("lax.broadcast_in_dim", x, shape, axes)
    stretches = any(
        size != dict(zip(axes, x.type.shape)).get(at, 1) for at, size in enumerate(shape)
    )
    if not stretches and (x.type.shape or not eqn.origin.pinned):
        return (
            new_axes(writer.value(x), len(shape), axes)
            if len(axes) < len(shape)
            else writer.value(x)
        )
    value, first = writer.value(x), min(axes, default=len(shape))
    if len(shape) - first > len(axes):
        if eqn.origin.pinned:
            return writer.call("lax.broadcast_in_dim", value, shape, axes)
        value = new_axes(value, len(shape) - first, tuple(axis - first for axis in axes))
    return writer.call("jnp.broadcast_to", value, shape_argument(eqn.output.type))


def _reshape(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(
        writer.value(eqn.inputs[0]).attr("reshape"), *brief_shape(eqn.attrs["new_sizes"]) or [()]
    )


def _squeeze(writer: Writer, eqn: Eqn) -> Expr:
    axes = eqn.attrs["dimensions"]
    return writer.call(
        writer.value(eqn.inputs[0]).attr("squeeze"), axes[0] if len(axes) == 1 else axes
    )


def _transpose(writer: Writer, eqn: Eqn) -> Expr:
    x, order = writer.value(eqn.inputs[0]), eqn.attrs["permutation"]
    rank = len(order)
    if rank <= 2:
        return x.attr("T") if order == (1, 0) else x
    if order == (*range(rank - 2), rank - 1, rank - 2) and eqn.output.type.dtype.kind != "k":
        return x.attr("mT")
    return writer.call(x.attr("transpose"), *order)


def _rev(writer: Writer, eqn: Eqn) -> Expr:
    (x,), axes = eqn.inputs, eqn.attrs["dimensions"]
    if may_be_empty(x.type.shape[axis] for axis in axes if not is_fixed(x.type.shape[axis])):
        return writer.call("jnp.flip", x, axes)  # JAX cannot trace `[::-1]` there.
    backwards = Slice(None, None, Constant(-1))
    items = [backwards if axis in axes else WHOLE for axis in range(x.type.ndim)]
    return subscript(writer.value(x), items) if axes else writer.value(x)


def _slice(writer: Writer, eqn: Eqn) -> Expr:
    (x,), attrs = eqn.inputs, eqn.attrs
    if eqn.origin.pinned and set(attrs["strides"]) - {1}:
        return writer.call("lax.slice", x, *attrs.values())
    key = list(map(Span, attrs["start_indices"], attrs["limit_indices"], attrs["strides"]))
    return (
        subscript(writer.value(x), key_items(writer, key, x.type.shape, ()))
        if key
        else writer.value(x)
    )


def _pad(writer: Writer, eqn: Eqn) -> Expr:
    (x, fill), config = eqn.inputs, eqn.attrs["padding_config"]
    number = bare_number(writer, fill)
    plain = is_plain_padding(config) and not eqn.origin.pinned
    if plain and config and number is not None and number.text in ("0", "0.0", "False"):
        widths = tuple((low, high) for low, high, _ in config)
        return writer.call("jnp.pad", x, widths[0] if len(widths) == 1 else widths)
    return writer.call("lax.pad", x, fill, list(config))


def _joined(writer: Writer, eqn: Eqn) -> Expr:
    (axis,) = eqn.attrs.values()
    arrays = [beside_array(writer, x) if x.type.shape else writer.value(x) for x in eqn.inputs]
    return writer.call(f"jnp.{eqn.op}", arrays, axis=unless(axis, 0))


def _parts(writer: Writer, eqn: Eqn, parts: Expr) -> Expr:
    return parts.index(Constant(0)) if len(eqn.outputs) == 1 else parts


def _unstack(writer: Writer, eqn: Eqn) -> Expr | list[Expr]:
    if 3 * sum(x in writer.frame.uses for x in eqn.outputs) < len(eqn.outputs) - 1:
        whole, before = writer.variable(eqn.inputs[0]), [WHOLE] * eqn.attrs["axis"]
        return [whole.index(*before, Constant(at)) for at in range(len(eqn.outputs))]
    if eqn.attrs["axis"] == 0 and len(eqn.outputs) > 1:
        return writer.value(eqn.inputs[0])  # `a, b = x` is that already.
    parts = writer.call("jnp.unstack", *eqn.inputs, axis=unless(eqn.attrs["axis"], 0))
    return _parts(writer, eqn, parts)


def _split(writer: Writer, eqn: Eqn) -> Expr:
    sizes, axis = eqn.attrs["sizes"], unless(eqn.attrs["axis"], 0)
    if len(set(sizes)) == 1:
        return _parts(writer, eqn, writer.call("jnp.split", *eqn.inputs, len(sizes), axis=axis))
    return writer.call("lax.split", *eqn.inputs, sizes, axis=axis)


def _tile(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("jnp.tile", *eqn.inputs, eqn.attrs["reps"])


RULES: dict[str, Rule] = {
    "dim_as_value": lambda writer, eqn: writer.call(
        writer.spell(eqn.attrs["dtype"]), eqn.attrs["dim"]
    ),
    "iota": _iota,
    "eye": _eye,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "transpose": _transpose,
    "rev": _rev,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _joined,
    "stack": _joined,
    "unstack": _unstack,
    "split": _split,
    "tile": _tile,
}
