"""Elementwise operations: an operator or `jax.numpy` where that is exact, and otherwise `lax`."""

from typing import Any

from unjax.evaluate.rules.idioms import comparison_function
from unjax.ir import Eqn, dtypes
from unjax.ops.elementwise import ROW, ROWS
from unjax.source.expr import Binary, Constant, Expr, unary
from unjax.targets.jax.releases import lax_lacks
from unjax.targets.jax.values import at_shape, broadcast_operands, promoted
from unjax.targets.python.spelling import broadcasting
from unjax.targets.python.writer import Rule, Writer

# Each operator, and the kinds of dtype on which it is this primitive.
_OPERATORS = {
    "add": ("+", "iufc"),
    "sub": ("-", "iufc"),
    "mul": ("*", "iufc"),
    "div": ("/", "fc"),
    "neg": ("-", "iufc"),
    "not": ("~", "biu"),
    "and": ("&", "biu"),
    "or": ("|", "biu"),
    "xor": ("^", "biu"),
    "shift_left": ("<<", "iu"),
    "shift_right_arithmetic": (">>", "i"),
    "shift_right_logical": (">>", "u"),
    "eq": ("==", "biufck"),
    "ne": ("!=", "biufck"),
    "lt": ("<", "biuf"),
    "le": ("<=", "biuf"),
    "gt": (">", "biuf"),
    "ge": (">=", "biuf"),
}


def _row(writer: Writer, eqn: Eqn) -> Expr | None:
    row, inputs = ROW[eqn.op], eqn.inputs
    symbol, kinds = _OPERATORS.get(eqn.op, ("", ""))
    kind = inputs[0].type.dtype.kind
    if eqn.op == "ne" and inputs[0] is inputs[1] and kind == "f":
        return writer.call("jnp.isnan", inputs[0])
    if kind in kinds and (function := comparison_function(eqn)):
        return writer.call(f"jnp.{function}", *inputs)
    if kind in kinds:
        if row.arity == 1:
            return unary(symbol, writer.value(inputs[0]))
        left, right = broadcast_operands(writer, inputs)
        return Binary(left, symbol, right)
    accuracy = eqn.attrs.get("accuracy")
    if accuracy is None and (row.jnp or eqn.op == "logistic"):
        function = f"jnp.{row.jnp}" if row.jnp else "jax.nn.sigmoid"
        return writer.module.lib(function)(*broadcast_operands(writer, inputs))
    if lax_lacks(eqn.op):
        return None
    if eqn.op.endswith("_to"):
        return writer.call(f"lax.{eqn.op}_p.bind", *inputs)
    return writer.call(
        f"lax.{row.lax_name or row.name}", *inputs, accuracy=_accuracy(writer, accuracy)
    )


def _accuracy(writer: Writer, accuracy: Any) -> Expr | None:
    if isinstance(accuracy, str):
        return writer.module.lib(f"lax.AccuracyMode.{accuracy.upper()}")
    return writer.call("lax.Tolerance", *accuracy) if accuracy else None


def _clamp(writer: Writer, eqn: Eqn) -> Expr:
    (low, x, high), shape = eqn.inputs, eqn.output.type.shape
    low_expr, high_expr = (at_shape(writer, y, y.type.shape and shape) for y in (low, high))
    return writer.call("lax.clamp", low_expr, at_shape(writer, x, shape), high_expr)


def _pow(writer: Writer, eqn: Eqn) -> Expr:
    base, exponent = eqn.inputs
    if base.type.dtype is not exponent.type.dtype:
        return writer.call("lax.pow", base, exponent)
    left, right = broadcast_operands(writer, eqn.inputs)
    return Binary(left, "**", right)


def _integer_pow(writer: Writer, eqn: Eqn) -> Expr:
    return Binary(writer.value(eqn.inputs[0]), "**", Constant(eqn.attrs["y"]))


def _floored(writer: Writer, eqn: Eqn) -> Expr:
    left, right = promoted(writer, eqn.inputs)
    return Binary(left, "//" if eqn.attrs["kind"] == "div" else "%", right)


def _polynomial(writer: Writer, eqn: Eqn) -> Expr | None:
    if lax_lacks(eqn.op):
        return None
    x, *coefficients = eqn.inputs
    return writer.call("lax.polynomial", x, coefficients, unroll=eqn.attrs["unroll"])


def _round(writer: Writer, eqn: Eqn) -> Expr:
    to_even = eqn.attrs["rounding_method"] == "to_nearest_even"
    return writer.call("jnp.rint" if to_even else "lax.round", *eqn.inputs)


def _reduce_precision(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.reduce_precision", *eqn.inputs, **eqn.attrs)


def _select(writer: Writer, eqn: Eqn) -> Expr:
    (which, *cases), result = eqn.inputs, eqn.output.type
    is_where = which.type.dtype is dtypes.BOOL and len(cases) == 2 and result.dtype.kind in "biufc"
    if is_where and not eqn.origin.pinned:
        exprs = [writer.value(which), *promoted(writer, cases[::-1])]
        return writer.call("jnp.where", *broadcasting(exprs, [which, *cases[::-1]]))
    selector = at_shape(writer, which, which.type.shape and result.shape)
    return writer.call(
        "lax.select_n", selector, *(at_shape(writer, x, result.shape) for x in cases)
    )


def _convert(writer: Writer, eqn: Eqn) -> Expr:
    (x,), dtype = eqn.inputs, eqn.attrs["new_dtype"]
    if x.type.dtype is dtype:
        return writer.value(x)
    if dtype is dtypes.FLOAT0:
        return writer.call("np.zeros", x.type.shape, dtype)
    if x.type.dtype is dtypes.FLOAT0:
        return writer.call("jnp.zeros", x.type.shape, dtype)
    value = writer.value(x)
    if x.type.dtype.kind == "c" and dtype.kind != "c":
        if dtype is dtypes.BOOL:
            return writer.call("lax.convert_element_type", value, dtype)
        value = value.attr("real")
        if dtypes.real_part(x.type.dtype) is dtype:
            return value
    return writer.call(value.attr("astype"), dtype)


def _bitcast(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.bitcast_convert_type", *eqn.inputs, eqn.attrs["new_dtype"])


RULES: dict[str, Rule] = {
    **{row.name: _row for row in ROWS},
    "clamp": _clamp,
    "pow": _pow,
    "integer_pow": _integer_pow,
    "floored": _floored,
    "polynomial": _polynomial,
    "round": _round,
    "reduce_precision": _reduce_precision,
    "select_n": _select,
    "convert_element_type": _convert,
    "bitcast_convert_type": _bitcast,
}
