"""Elementwise operations in PyTorch."""

from collections.abc import Callable, Sequence
from functools import partial

from unjax.evaluate.rules.idioms import comparison_function
from unjax.ir import Atom, Const, Eqn, dtypes
from unjax.passes.algebra import is_number
from unjax.source.expr import Binary, Constant, Expr, unary
from unjax.targets.python.spelling import broadcasting
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.facts import has_gradient, ranges
from unjax.targets.torch.making import number, tensor_or_number

_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "pow": "**",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shift_left": "<<",
    "shift_right_arithmetic": ">>",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_FUNCTIONS = {
    **{
        name: f"torch.{name}"
        for names in (
            "square floor ceil sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan atan2",
            "sinh cosh tanh asinh acosh atanh erf erfc lgamma digamma nextafter complex",
        )
        for name in names.split()
    },
    "is_finite": "torch.isfinite",
    "logistic": "torch.sigmoid",
    "erf_inv": "torch.erfinv",
    "conj": "torch.conj_physical",
    "bessel_i0e": "torch.special.i0e",
    "bessel_i1e": "torch.special.i1e",
    "igamma": "torch.special.gammainc",
    "igammac": "torch.special.gammaincc",
}
_CASTS = {"f32": "float", "f64": "double", "f16": "half", "bf16": "bfloat16"}
_CASTS |= {"i32": "int", "i64": "long", "bool": "bool"}


def _tensors(writer: Writer, atoms: Sequence[Atom]) -> list[Expr]:
    return broadcasting(writer.values(atoms), atoms)


def _promoted(writer: Writer, atoms: Sequence[Atom]) -> list[Expr]:
    """Operands of one type, with scalars as numbers as long as another states the type."""
    numbers = [number(writer, x) for x in atoms]
    if None not in numbers:
        numbers[0] = None
    return [x or writer.value(atom) for x, atom in zip(numbers, atoms)]


def _operator(writer: Writer, eqn: Eqn) -> Expr:
    x, y = broadcasting(_promoted(writer, eqn.inputs), eqn.inputs)
    return Binary(x, _OPERATORS.get(eqn.op, "/"), y)


def _comparison(writer: Writer, eqn: Eqn) -> Expr:
    """Avoids the spellings that look like slips, such as `x != x`."""
    x, y = eqn.inputs
    if comparison_function(eqn) is None:
        return _operator(writer, eqn)
    if eqn.op == "ne" and x is y:
        return writer.call("torch.isnan", x)
    return writer.call(f"torch.{eqn.op}", writer.variable(x), number(writer, y) or y)


def _function(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(_FUNCTIONS[eqn.op], *_tensors(writer, eqn.inputs))


def _helper(name: str, writer: Writer, eqn: Eqn) -> Expr:
    return writer.module.helper(name)(*_tensors(writer, eqn.inputs))


def _is_safe_divisor(writer: Writer, y: Atom) -> bool:
    low, high = y.type.dtype.limits
    return ranges(writer).within(y, 1, high) or ranges(writer).within(y, low, -2)


def _div(writer: Writer, eqn: Eqn) -> Expr:
    x, y = eqn.inputs
    if x.type.dtype.is_inexact:
        # `3 / y` is a product with the reciprocal, which rounds twice.
        if any(is_number(x, n) for n in (1, -1, 0.5, 2)) or number(writer, x) is None:
            return _operator(writer, eqn)
        return writer.call("torch.div", *_promoted(writer, eqn.inputs))
    if not _is_safe_divisor(writer, y):
        return _helper("int_div", writer, eqn)
    dividend, divisor = broadcasting([writer.value(x), tensor_or_number(writer, y)], [x, y])
    if all(ranges(writer).within(z, 0, z.type.dtype.limits[1]) for z in eqn.inputs):
        return Binary(dividend, "//", divisor)
    return writer.call("torch.div", dividend, divisor, rounding_mode="trunc")


def _rem(writer: Writer, eqn: Eqn) -> Expr:
    x, y = eqn.inputs
    if x.type.dtype.is_integer and not _is_safe_divisor(writer, y):
        return _helper("int_rem", writer, eqn)
    return writer.call("torch.fmod", x, number(writer, y) or y)


def _floored(writer: Writer, eqn: Eqn) -> Expr:
    x, y = _promoted(writer, eqn.inputs)
    return Binary(x, "//" if eqn.attrs["kind"] == "div" else "%", y)


def _extreme(writer: Writer, eqn: Eqn) -> Expr:
    """At a tie, `clamp` passes all of the gradient and `maximum` half, as JAX does."""
    bound = {"max": "min", "min": "max"}[eqn.op]
    if eqn.output.type.dtype.kind != "b" and not has_gradient(writer, eqn):
        for x, y in (eqn.inputs, eqn.inputs[::-1]):
            if isinstance(y, Const) and y.value.shape == () and y.value == y.value:
                return writer.value(x).attr("clamp")(**{bound: tensor_or_number(writer, y)})
    return writer.call(f"torch.{eqn.op}imum", *_tensors(writer, eqn.inputs))


def _clamp(writer: Writer, eqn: Eqn) -> Expr:
    low, x, high = eqn.inputs
    if has_gradient(writer, eqn):
        return _helper("clamp", writer, eqn)
    bounds = [number(writer, y) for y in (low, high)]
    return writer.call("torch.clamp", x, *(bounds if all(bounds) else (low, high)))


def _abs(writer: Writer, eqn: Eqn) -> Expr:
    if eqn.inputs[0].type.dtype.kind == "f" and has_gradient(writer, eqn):
        return _helper("absolute", writer, eqn)
    return writer.call("torch.abs", *eqn.inputs)


def _sign(writer: Writer, eqn: Eqn) -> Expr:
    if eqn.output.type.dtype.kind == "f":
        return _helper("float_sign", writer, eqn)
    x = writer.value(eqn.inputs[0])
    return writer.call("torch.sgn", x.attr("detach")() if eqn.output.type.dtype.kind == "c" else x)


def _round(writer: Writer, eqn: Eqn) -> Expr:
    if eqn.attrs["rounding_method"] == "to_nearest_even":
        return writer.call("torch.round", *eqn.inputs)
    return _helper("round_half_away", writer, eqn)


def _integer_pow(writer: Writer, eqn: Eqn) -> Expr:
    return Binary(writer.value(eqn.inputs[0]), "**", Constant(eqn.attrs["y"]))


def _is_plain_power(eqn: Eqn) -> bool:
    """PyTorch converts the exponent to the type, and takes a logarithm of a complex number."""
    dtype, y = eqn.output.type.dtype, eqn.attrs["y"]
    return y == 2 or (dtype.kind == "f" and abs(y) <= 64) or (dtype.kind in "iu" and y < 128)


def _select(writer: Writer, eqn: Eqn) -> Expr:
    which, no, yes = eqn.inputs
    values = [writer.value(which), *_promoted(writer, [yes, no])]
    return writer.call("torch.where", *broadcasting(values, [which, yes, no]))


def _convert(writer: Writer, eqn: Eqn) -> Expr:
    (x,), new = eqn.inputs, eqn.output.type.dtype
    if x.type.dtype.kind == "f" and new.is_integer:
        return writer.call(writer.module.helper("to_integer"), x, new)
    if new.name == "float8_e4m3fn":
        return _helper("to_float8_e4m3fn", writer, eqn)
    if new.short in _CASTS:
        return writer.value(x).attr(_CASTS[new.short])()
    return writer.call(writer.value(x).attr("to"), new)


def _is_plain_conversion(eqn: Eqn) -> bool:
    old, new = eqn.inputs[0].type.dtype, eqn.output.type.dtype
    return new is not dtypes.FLOAT0 and (old.kind != "c" or new.kind == "c")


def _bitcast(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(writer.value(eqn.inputs[0]).attr("view"), eqn.output.type.dtype)


def _part(writer: Writer, eqn: Eqn) -> Expr:
    return writer.value(eqn.inputs[0]).attr(eqn.op)


def _unary(symbol: str, writer: Writer, eqn: Eqn) -> Expr:
    return unary(symbol, writer.value(eqn.inputs[0]))


RULES: dict[str, Rule] = {
    **dict.fromkeys(_OPERATORS, _operator),
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge"), _comparison),
    **dict.fromkeys(_FUNCTIONS, _function),
    **dict.fromkeys(("max", "min"), _extreme),
    **dict.fromkeys(("real", "imag"), _part),
    "neg": partial(_unary, "-"),
    "not": partial(_unary, "~"),
    "div": _div,
    "rem": _rem,
    "floored": _floored,
    "clamp": _clamp,
    "abs": _abs,
    "sign": _sign,
    "round": _round,
    "cbrt": partial(_helper, "cbrt"),
    "integer_pow": _integer_pow,
    "select_n": _select,
    "convert_element_type": _convert,
    "bitcast_convert_type": _bitcast,
}
FORMS: dict[str, Callable[[Eqn], bool]] = {
    "pow": lambda eqn: eqn.inputs[0].type.dtype is eqn.inputs[1].type.dtype,
    "integer_pow": _is_plain_power,
    "conj": lambda eqn: eqn.inputs[0].type.dtype.kind == "c",
    "select_n": lambda eqn: len(eqn.inputs) == 3 and eqn.inputs[0].type.dtype is dtypes.BOOL,
    "convert_element_type": _is_plain_conversion,
    "bitcast_convert_type": lambda eqn: eqn.inputs[0].type.shape == eqn.output.type.shape,
}
