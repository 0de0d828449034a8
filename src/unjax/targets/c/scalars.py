"""Says how each elementwise operation is written in C, and roughly what it costs.

A spelling is a format string that uses each operand once, and is a call or in parentheses. It is
defined on every input, so both sides of a select may be evaluated.
"""

from collections.abc import Sequence
from functools import cache

from unjax.ir import Attrs, DType, Eqn, dtypes
from unjax.targets.c.conversions import bitcast, computed_as, convert, is_narrow, narrow, widen
from unjax.targets.c.runtime import c_type


def _infix(**operators: str) -> dict[str, str]:
    return {name.rstrip("_"): f"({{0}} {symbol} {{1}})" for name, symbol in operators.items()}


def _calls(pattern: str, names: str) -> dict[str, str]:
    return {name: pattern.replace("@", name) + "({operands})" for name in names.split()}


def _runtime(names: str) -> dict[str, str]:
    return _calls("uj_@_{type}", names)


_EQUALITY = _infix(eq="==", ne="!=")
_ORDER = _EQUALITY | _infix(lt="<", le="<=", gt=">", ge=">=")
_BITWISE = _infix(and_="&", or_="|", xor="^")
_CLAMP = {"clamp": "uj_min_{type}(uj_max_{type}({1}, {0}), {2})"}
_CUT_ON_AN_AXIS = "sqrt asin acos asinh acosh"
_INVERSE_OR_HYPERBOLIC = "asin acos atan atan2 sinh cosh asinh acosh atanh"
# These have a vectorisable form. On one value at a time libm is mostly faster.
_VECTORISED = f"exp expm1 log log1p sin cos tanh erf erfc {_INVERSE_OR_HYPERBOLIC}"

_BOOLEAN = {
    **_BITWISE,
    **_infix(eq="==", ne="!=", max="|", min="&", add="|", mul="&"),
    "not": "(!{0})",
    "lt": "((!{0}) & {1})",
    "le": "((!{0}) | {1})",
    "gt": "({0} & (!{1}))",
    "ge": "({0} | (!{1}))",
    "clamp": "(({1} | {0}) & {2})",
}
_INTEGER = {
    **_ORDER,
    **_BITWISE,
    **_CLAMP,
    **_runtime("add sub mul neg square div rem abs sign max min population_count clz"),
    **_runtime("shift_left shift_right_logical shift_right_arithmetic"),
    "not": "(({c_type})~{0})",
}
_REAL = {
    **_ORDER,
    **_CLAMP,
    **_infix(add="+", sub="-", mul="*", div="/"),
    **_calls("@{f}", "tan sqrt floor ceil cbrt exp2 log2 pow nextafter fma"),
    **_runtime(f"{_VECTORISED} square rsqrt sign max min is_finite logistic erf_inv complex"),
    "neg": "(-{0})",
    "abs": "fabs{f}({0})",
    "rem": "fmod{f}({0}, {1})",
    "round away_from_zero": "round{f}({0})",
    "round to_nearest_even": "rint{f}({0})",
}
_COMPLEX = {
    **_EQUALITY,
    **_CLAMP,
    **_infix(add="+", sub="-"),
    **_calls("UJ_STD(c@{f})", "exp log sin cos tan sinh cosh tanh atan atanh"),
    **{op: f"UJ_STD(c{op}{{f}})(uj_plus_zero_{{type}}({{0}}))" for op in _CUT_ON_AN_AXIS.split()},
    **_runtime("mul div square abs sign real imag conj lt le gt ge max min"),
    **_runtime("rsqrt logistic pow expm1 log1p atan2"),
    "neg": "(-{0})",
}
_TABLES = {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _REAL, "c": _COMPLEX}
_WRAPPING = _infix(add="+", sub="-", mul="*")  # Enough for unsigned types that C does not promote.
_ONE_AT_A_TIME = {
    **_calls("@{f}", _VECTORISED),
    **_calls("uj_scalar_@_{type}", "expm1 log1p sinh atanh erf tanh"),
}
_LANEWISE = "tan cbrt exp2 log2 rem nextafter"
_IN_VECTORS = {"f": _calls("uj_lanewise_@_{type}", _LANEWISE), "c": _runtime("exp")}
# Whatever the type's sign, these fill the rest of a narrow integer's byte in their own way.
_READS_BITS_AS = {
    "shift_right_arithmetic": dtypes.signed,
    "shift_right_logical": dtypes.unsigned,
    "population_count": dtypes.unsigned,
}
_ANY_TYPE = frozenset({"select_n", "convert_element_type", "bitcast_convert_type"})

ELEMENTWISE = _ANY_TYPE | {name.split()[0] for table in _TABLES.values() for name in table}


def can_spell(eqn: Eqn) -> bool:
    """Whether `spell` takes this equation. Other elementwise ones are decomposed."""
    if eqn.op not in ELEMENTWISE:
        return False
    first, last = eqn.inputs[0].type.dtype, eqn.inputs[-1].type.dtype
    if eqn.op == "select_n":
        return first is dtypes.BOOL and len(eqn.inputs) == 3
    if eqn.op in _ANY_TYPE:
        return eqn.op == "convert_element_type" or first.bits == eqn.output.type.dtype.bits
    if first is not last or (eqn.op in ("nextafter", "clz") and is_narrow(first)):
        return False
    return _row(eqn.op, eqn.attrs) in _TABLES.get(computed_as(first).kind, ())


def _row(op: str, attrs: Attrs) -> str:
    return f"round {attrs['rounding_method']}" if op == "round" else op


def spell(
    op: str, inputs: Sequence[DType], output: DType, attrs: Attrs, vector: bool = True
) -> str:
    """`vector` says whether the expression stands in a loop that is worth vectorising."""
    if op == "select_n":
        return _select(output, vector)
    if op in _ANY_TYPE:
        return (convert if op == "convert_element_type" else bitcast)("{0}", inputs[0], output)
    dtype, wide = inputs[0], computed_as(inputs[0])
    if is_narrow(dtype) and op in _READS_BITS_AS:
        dtype = _READS_BITS_AS[op](dtype.bits)
    operands = [widen(f"{{{index}}}", dtype) for index in range(len(inputs))]
    row = _TABLES[wide.kind][_row(op, attrs)]
    if wide in (dtypes.U32, dtypes.U64):
        row = _WRAPPING.get(op, row)
    if wide.kind == "f" and not vector:
        row = _ONE_AT_A_TIME.get(op, row)
    elif op == "pow" and wide.kind == "f":
        row = "uj_pow_{type}({operands})"
    elif vector:
        row = _IN_VECTORS.get(wide.kind, {}).get(op, row)
    text = row.format(
        *operands,
        operands=", ".join(operands),
        type=wide.short,
        c_type=c_type(wide),
        f="f" * (dtypes.real_part(wide).bits == 32),
    )
    return narrow(text, output)


def _select(dtype: DType, vector: bool) -> str:
    if not vector or dtype.kind not in "iufc":
        return "({0} ? {2} : {1})"
    stored = dtypes.unsigned(8 * dtype.numpy.itemsize) if is_narrow(dtype) else dtype
    return f"uj_select_{stored.short}({{0}}, {{2}}, {{1}})"


_COSTS = {
    **dict.fromkeys(("div", "sqrt"), 4),
    **dict.fromkeys(("rsqrt", "population_count", "clz"), 8),
    **dict.fromkeys(("exp", "log", "erf", "tanh", "logistic"), 16),
    **dict.fromkeys(("expm1", "log1p", "erfc", "erf_inv", "sin", "cos"), 40),
    **dict.fromkeys(_INVERSE_OR_HYPERBOLIC.split(), 40),
}
_COMPLEX_COSTS = {
    **dict.fromkeys(("add", "sub", "mul", "neg", "square", "real", "imag", "conj", "eq", "ne"), 4),
    **dict.fromkeys(_ANY_TYPE, 4),
    "abs": 16,
    "div": 50,
    "exp": 90,
}
_LIBM_CALL = 150


@cache
def cost(op: str, dtype: DType) -> int:
    """The rough cost in a vectorised loop, where an addition is 1. Above 100 it stays scalar."""
    wide = computed_as(dtype)
    if wide.kind == "c":
        return _COMPLEX_COSTS.get(op, _LIBM_CALL)
    if op == "pow" and wide.kind == "f":
        return 80
    if wide.kind == "f" and op in _REAL and "{f}" in _REAL[op]:
        return _COSTS.get(op, 1) if op in ("sqrt", "abs", "floor", "ceil", "fma") else _LIBM_CALL
    if wide.is_integer and op in ("div", "rem"):
        return 20
    return _COSTS.get(op, 1) + 8 * is_narrow(dtype)
