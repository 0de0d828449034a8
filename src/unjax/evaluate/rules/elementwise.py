"""Elementwise operations in NumPy."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from unjax.evaluate.terms import (
    Rule,
    Term,
    attribute,
    bare,
    call,
    cast,
    dtype_of,
    is_scalar,
    item,
    method,
    promoted,
    wide,
)
from unjax.ir import DType, Eqn, dtypes
from unjax.runtime.numpy import elementwise as helpers
from unjax.runtime.numpy import special
from unjax.runtime.numpy.shape import select_case

# Gets the type that the operands share, which is never a narrow one, and the operands.
Formula = Callable[..., Term]

# The same in NumPy as in XLA, on every type that NumPy has, and on bfloat16.
_SAME: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "shift_left": operator.lshift,
    "is_finite": np.isfinite,
    **{name: getattr(np, name) for name in ("abs", "square", "floor", "ceil", "sqrt", "cbrt")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
}
_HELPERS: dict[str, Callable[..., Any]] = {
    "logistic": helpers.sigmoid,
    "mulhi": helpers.multiply_high,
    "population_count": helpers.popcount,
    "clz": helpers.leading_zeros,
    "complex": helpers.make_complex,
    "lgamma": special.lgamma,
    "digamma": special.digamma,
    "polygamma": special.polygamma,
    "zeta": special.hurwitz_zeta,
    "igamma": special.igamma,
    "igammac": special.igammac,
    "regularized_incomplete_beta": special.betainc,
    "bessel_i0e": special.bessel_i0e,
    "bessel_i1e": special.bessel_i1e,
}
_BY_PRECISION = {
    "erf": (special.erf_f32, special.erf_f64),
    "erfc": (special.erfc_f32, special.erfc_f64),
    "erf_inv": (special.erf_inv_f32, special.erf_inv_f64),
}
# On their branch cuts XLA reads -0.0 as 0.0, which is what adding zero makes of it.
_ABOVE_THE_CUT = ("sqrt", "asin", "acos", "asinh", "acosh")
# Their results depend on the width, so they cannot be computed in a wider integer.
_WIDTH_BOUND = ("mulhi", "population_count", "clz")


def _widened(formula: Formula, eqn: Eqn, *operands: Term) -> Term:
    """Computes narrow types in a wider one and rounds once, as XLA does."""
    dtype, result = dtype_of(eqn.inputs[0]), dtype_of(eqn.output)
    if dtype is wide(dtype):
        return formula(dtype, *operands)
    if eqn.op in _WIDTH_BOUND:
        return None
    value = formula(wide(dtype), *(cast(x, dtype, wide(dtype)) for x in operands))
    return cast(value, wide(dtype), dtype) if result is dtype and value is not None else value


def _same(eqn: Eqn, *operands: Term) -> Term:
    function, dtype = _SAME[eqn.op], dtype_of(eqn.inputs[0])
    if dtype.kind == "k":
        every = np.all if eqn.op == "eq" else np.any
        return call(every, call(function, *operands), axis=-1)
    if dtype.kind == "c" and eqn.op in _ABOVE_THE_CUT:
        return call(function, call(operator.add, *operands, 0))
    if dtype.kind == "c" and eqn.op == "log1p":
        return call(helpers.complex_log1p, *operands)
    if dtype in (dtypes.F16, dtypes.BF16):
        return call(function, *promoted(*operands))
    return _widened(lambda _, *xs: call(function, *promoted(*xs)), eqn, *operands)


def _helper(function: Callable[..., Any], _: DType, *operands: Term) -> Term:
    return call(function, *operands)


def _by_precision(name: str, dtype: DType, x: Term) -> Term:
    return call(_BY_PRECISION[name][dtype is dtypes.F64], x)


def _is_nonzero(term: Term) -> bool:
    return is_scalar(term) and bool(term.value != 0)


def _div(dtype: DType, x: Term, y: Term) -> Term:
    if dtype.is_inexact:
        return call(operator.truediv, *promoted(x, y))
    plain = dtype.kind == "u" and _is_nonzero(y)
    return call(operator.floordiv if plain else helpers.int_div, *promoted(x, y))


def _rem(dtype: DType, x: Term, y: Term) -> Term:
    if dtype.kind == "u" and _is_nonzero(y):
        return call(operator.mod, *promoted(x, y))
    plain = dtype.is_inexact or _is_nonzero(y)
    return call(np.fmod if plain else helpers.int_rem, *promoted(x, y))


def _extreme(largest: bool, dtype: DType, x: Term, y: Term) -> Term:
    """NumPy's functions do, unless both operands can be zeros of different signs."""
    if dtype.kind == "c":
        return call(helpers.complex_extreme, np.greater if largest else np.less, x, y)
    plain = np.maximum if largest else np.minimum
    if dtype.kind != "f" or _is_nonzero(x) or _is_nonzero(y):
        return call(plain, *promoted(x, y))
    if not is_scalar(x) and not is_scalar(y):
        return call(helpers.maximum if largest else helpers.minimum, x, y)
    # Of two zeros, processors give either the right one or the second.
    zero, other = (x, y) if is_scalar(x) else (y, x)
    zero_wins = bool(np.signbit(zero.value)) != largest
    return call(plain, *(promoted(other, zero) if zero_wins else promoted(zero, other)))


def _clamp(dtype: DType, low: Term, x: Term, high: Term) -> Term:
    if dtype.is_integer:
        return call(np.clip, x, bare(low), bare(high))
    return _extreme(False, dtype, _extreme(True, dtype, x, low), high)


def _atan2(dtype: DType, y: Term, x: Term) -> Term:
    return call(helpers.complex_arctan2 if dtype.kind == "c" else np.arctan2, *promoted(y, x))


def _conj(dtype: DType, x: Term) -> Term:
    return call(np.conj, x) if dtype.kind == "c" else cast(x, dtype, dtypes.complex_of(dtype))


def _integer_pow(y: int, dtype: DType, x: Term) -> Term:
    if y < 0:
        return call(operator.truediv, 1, x if y == -1 else _integer_pow(-y, dtype, x))
    if dtype.kind == "c" or y > 100:
        return call(helpers.power_by_squaring, x, y)
    return call(operator.pow, x, y)


def _pow(eqn: Eqn, x: Term, y: Term) -> Term:
    dtype = dtype_of(x)
    y = cast(y, dtype_of(y), dtype)
    return _widened(lambda _, *xs: call(operator.pow, *promoted(*xs)), eqn, x, y)


def _round(eqn: Eqn, x: Term) -> Term:
    to_even = eqn.attrs["rounding_method"] == "to_nearest_even"
    return _widened(partial(_helper, np.rint if to_even else helpers.round_half_away), eqn, x)


def _shift_right(kind: str, eqn: Eqn, x: Term, y: Term) -> Term:
    """NumPy takes the kind of shift from the type, so the operand is read as that type."""
    dtype = dtype_of(x)
    seen = (dtypes.signed if kind == "i" else dtypes.unsigned)(dtype.bits)
    if is_scalar(y) and 0 <= y.value < dtype.bits:
        amount: Term = int(y.value)
    else:
        amount = cast(cast(y, dtype, seen), seen, wide(seen))
    shifted = call(operator.rshift, cast(cast(x, dtype, seen), seen, wide(seen)), amount)
    return cast(shifted, wide(seen), dtype)


def _in_total_order(compare: Callable[..., Any], dtype: DType, x: Term, y: Term) -> Term:
    if dtype.kind == "f":
        return call(compare, call(helpers.total_order, x), call(helpers.total_order, y))
    return None if dtype.kind == "c" else call(compare, *promoted(x, y))


def _reduce_precision(attrs: Any, _: DType, x: Term) -> Term:
    return call(helpers.reduce_precision, x, **attrs)


def _select_n(eqn: Eqn, which: Term, *cases: Term) -> Term:
    result, is_bool = eqn.output.type, dtype_of(which) is dtypes.BOOL
    if len(cases) == 1:
        fits = cases[0].type.shape == result.shape
        return cases[0] if fits else call(np.broadcast_to, cases[0], result.storage_shape)
    which = cast(which, dtype_of(which), wide(dtype_of(which)))
    if result.dtype.kind == "k":
        which = item(which, ..., None)
    if is_bool:
        return call(np.where, which, *promoted(cases[1], cases[0]))
    return call(select_case, which, *cases)


def convert(x: Term, old: DType, new: DType) -> Term:
    if new is dtypes.FLOAT0:
        return call(np.zeros_like, x, dtypes.BOOL)
    if old.kind == "c" and new.kind != "c":
        x, old = attribute(x, "real"), dtypes.real_part(old)
    if old.kind != "f" or not new.is_integer:
        return cast(x, old, new)
    x = call(helpers.saturating_cast, x, wide(new))
    return x if new is wide(new) else cast(call(np.clip, x, *new.limits), wide(new), new)


def _bitcast(eqn: Eqn, x: Term) -> Term:
    old, new = dtype_of(x), dtype_of(eqn.output)
    if old.bits == new.bits:
        return method(x, "view", new)
    if min(old.bits, new.bits) < 8:
        return _repack(x, old, new)
    if old.bits > new.bits:
        return method(item(x, ..., None), "view", new)
    joined = method(call(np.ascontiguousarray, x), "view", new)
    return item(joined, ..., 0) if eqn.output.type.shape else item(joined, 0)


def _repack(x: Term, old: DType, new: DType) -> Term:
    """A bitcast to or from a type of less than a byte, which NumPy stores in a whole one."""
    source, target = dtypes.unsigned(old.bits), dtypes.unsigned(new.bits)
    small, large = sorted((old.bits, new.bits))
    word = wide(dtypes.unsigned(large))
    shifts = call(np.arange, 0, large, small, dtype=word)
    bits = cast(method(x, "view", source), source, word)
    if old.bits > new.bits:
        bits = call(operator.rshift, item(bits, ..., None), shifts)
    else:
        bits = call(np.sum, call(operator.lshift, bits, shifts), axis=-1, dtype=word)
    return method(cast(bits, word, target), "view", new)


_FORMULAS: dict[str, Formula] = {
    **{name: partial(_helper, function) for name, function in _HELPERS.items()},
    **{name: partial(_by_precision, name) for name in _BY_PRECISION},
    "div": _div,
    "rem": _rem,
    "max": partial(_extreme, True),
    "min": partial(_extreme, False),
    "clamp": _clamp,
    "conj": _conj,
    "real": lambda _, x: attribute(x, "real"),
    "imag": lambda _, x: attribute(x, "imag"),
    "sign": lambda dtype, x: call(helpers.float_sign if dtype.kind == "f" else np.sign, x),
    "rsqrt": lambda _, x: call(operator.truediv, 1, call(np.sqrt, x)),
    "atan2": _atan2,
    "eq_to": partial(_in_total_order, operator.eq),
    "lt_to": partial(_in_total_order, operator.lt),
    "le_to": partial(_in_total_order, operator.le),
}

RULES: dict[str, Rule] = {
    **dict.fromkeys(_SAME, _same),
    **{name: partial(_widened, formula) for name, formula in _FORMULAS.items()},
    "nextafter": lambda _, x, y: call(np.nextafter, *promoted(x, y)),
    "pow": _pow,
    "integer_pow": lambda eqn, x: _widened(partial(_integer_pow, eqn.attrs["y"]), eqn, x),
    "round": _round,
    "reduce_precision": lambda eqn, x: _widened(partial(_reduce_precision, eqn.attrs), eqn, x),
    "shift_right_logical": partial(_shift_right, "u"),
    "shift_right_arithmetic": partial(_shift_right, "i"),
    "select_n": _select_n,
    "convert_element_type": lambda eqn, x: convert(x, dtype_of(x), dtype_of(eqn.output)),
    "bitcast_convert_type": _bitcast,
}
