"""Operations that work on each element alone.

An operand has rank 0, or the result's rank with axes of size 1 stretched as in a jaxpr.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

from unjax.ir import DType, Shape, Type, dtypes
from unjax.ops import spec
from unjax.ops.sharding import sharding
from unjax.ops.spec import Default, Op, require


class Row(NamedTuple):
    """An operation whose operands share one element type, of one of `kinds`."""

    name: str
    arity: int
    kinds: str
    # The `jax.numpy` function that is exactly this operation, if there is one. Otherwise the JAX
    # output calls `lax.<name>`, or `lax_name` where that differs.
    jnp: str | None = None
    result: Literal["same", "bool", "real", "complex"] = "same"
    lax_name: str | None = None
    tunable: bool = False  # Takes XLA's `accuracy` hint.


NUMBER, INEXACT, FLOAT, INTEGER, BITS, ANY = "iufc", "fc", "f", "iu", "biu", "biufc"

ROWS = (
    Row("add", 2, NUMBER),
    Row("sub", 2, NUMBER),
    Row("mul", 2, NUMBER),
    Row("mulhi", 2, INTEGER),
    Row("div", 2, NUMBER),
    Row("rem", 2, "iuf"),
    Row("neg", 1, NUMBER),
    Row("abs", 1, "ifc", "abs", "real"),
    Row("sign", 1, NUMBER, "sign"),
    Row("max", 2, ANY, "maximum"),
    Row("min", 2, ANY, "minimum"),
    Row("clamp", 3, ANY),
    Row("fma", 3, NUMBER),
    Row("fmuladd", 3, NUMBER),
    Row("square", 1, NUMBER, "square"),
    Row("one_minus_square", 1, NUMBER),
    Row("floor", 1, FLOAT, "floor"),
    Row("ceil", 1, FLOAT, "ceil"),
    Row("nextafter", 2, FLOAT, "nextafter"),
    Row("is_finite", 1, FLOAT, "isfinite", "bool"),
    Row("sqrt", 1, INEXACT, "sqrt", tunable=True),
    Row("rsqrt", 1, INEXACT, tunable=True),
    Row("cbrt", 1, FLOAT, "cbrt", tunable=True),
    Row("exp", 1, INEXACT, "exp", tunable=True),
    Row("exp2", 1, INEXACT, "exp2", tunable=True),
    Row("expm1", 1, INEXACT, "expm1", tunable=True),
    Row("exp2m1", 1, INEXACT),
    Row("log", 1, INEXACT, "log", tunable=True),
    Row("log2", 1, INEXACT, tunable=True),
    Row("log1p", 1, INEXACT, "log1p", tunable=True),
    Row("log2p1", 1, INEXACT),
    Row("logistic", 1, INEXACT, tunable=True),
    Row("sin", 1, INEXACT, "sin", tunable=True),
    Row("cos", 1, INEXACT, "cos", tunable=True),
    Row("tan", 1, INEXACT, "tan", tunable=True),
    Row("asin", 1, INEXACT, "arcsin"),
    Row("acos", 1, INEXACT, "arccos"),
    Row("atan", 1, INEXACT, "arctan"),
    Row("atan2", 2, INEXACT, "arctan2"),
    *(Row(f"{name}pi", 1, INEXACT) for name in ("sin", "cos", "tan", "asin", "acos", "atan")),
    Row("atan2pi", 2, INEXACT),
    Row("sinh", 1, INEXACT, "sinh"),
    Row("cosh", 1, INEXACT, "cosh"),
    Row("tanh", 1, INEXACT, "tanh", tunable=True),
    Row("asinh", 1, INEXACT, "arcsinh"),
    Row("acosh", 1, INEXACT),
    Row("atanh", 1, INEXACT, "arctanh"),
    Row("erf", 1, FLOAT),
    Row("erfc", 1, FLOAT, tunable=True),
    Row("erf_inv", 1, FLOAT),
    Row("lgamma", 1, FLOAT),
    Row("digamma", 1, FLOAT),
    Row("polygamma", 2, FLOAT),
    Row("zeta", 2, FLOAT),
    Row("igamma", 2, FLOAT),
    Row("igammac", 2, FLOAT),
    Row("igamma_grad_a", 2, FLOAT),
    Row("random_gamma_grad", 2, FLOAT),
    Row("regularized_incomplete_beta", 3, FLOAT, lax_name="betainc"),
    Row("bessel_i0e", 1, FLOAT),
    Row("bessel_i1e", 1, FLOAT),
    Row("real", 1, "c", "real", "real"),
    Row("imag", 1, "c", "imag", "real"),
    Row("conj", 1, INEXACT, result="complex"),
    Row("complex", 2, FLOAT, result="complex"),
    Row("not", 1, BITS, lax_name="bitwise_not"),
    Row("and", 2, BITS, lax_name="bitwise_and"),
    Row("or", 2, BITS, lax_name="bitwise_or"),
    Row("xor", 2, BITS, lax_name="bitwise_xor"),
    Row("shift_left", 2, INTEGER),
    Row("shift_right_logical", 2, INTEGER),
    Row("shift_right_arithmetic", 2, INTEGER),
    Row("population_count", 1, INTEGER),
    Row("clz", 1, INTEGER),
    *(Row(name, 2, ANY + "k", result="bool") for name in ("eq", "ne")),
    *(Row(name, 2, ANY, result="bool") for name in ("lt", "le", "gt", "ge")),
    # Comparisons in the total order: -NaN, -inf, ..., -0, +0, ..., inf, NaN.
    *(Row(name, 2, ANY, result="bool") for name in ("eq_to", "lt_to", "le_to")),
)
ROW = {row.name: row for row in ROWS}


def broadcast_shape(operands: Sequence[Type]) -> Shape:
    shapes = list({operand.shape: None for operand in operands if operand.shape})
    if len(shapes) <= 1:
        return shapes[0] if shapes else ()
    sizes = [set(axis) - {1} for axis in zip(*shapes)]
    fits = len(set(map(len, shapes))) == 1 and all(len(options) <= 1 for options in sizes)
    require(fits, f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
    return tuple(options.pop() if options else 1 for options in sizes)


def shared_dtype(operands: Sequence[Type], kinds: str | None = None) -> DType:
    dtype = operands[0].dtype
    require(all(operand.dtype is dtype for operand in operands), "the element types differ")
    require(kinds is None or dtype.kind in kinds, f"it is not defined on {dtype}")
    return dtype


def _row_type(row: Row, *operands: Type, **_: Any) -> Type:
    require(len(operands) == row.arity, f"it takes {row.arity} operands")
    dtype = shared_dtype(operands, row.kinds)
    if row.result == "bool":
        dtype = dtypes.BOOL
    elif row.result != "same":
        dtype = (dtypes.real_part if row.result == "real" else dtypes.complex_of)(dtype)
    return Type(dtype, broadcast_shape(operands))


def _same(kinds: str, *operands: Type, **_: Any) -> Type:
    return Type(shared_dtype(operands, kinds), broadcast_shape(operands))


def _unary(kinds: str, x: Type, /, **_: Any) -> Type:
    return _same(kinds, x)


def _pow(x: Type, y: Type) -> Type:
    """The exponent has the type of the base, or is an integer."""
    shared_dtype([x] if y.dtype.is_integer else [x, y], INEXACT)
    return Type(x.dtype, broadcast_shape([x, y]))


def _integer_pow(x: Type, /, *, y: int) -> Type:
    require(y >= 0 or x.dtype.is_inexact, "an integer has no negative powers")
    return _same(NUMBER, x)


def _select_n(which: Type, first: Type, *others: Type) -> Type:
    require(which.dtype.kind in BITS, "the selector must be a boolean or an integer")
    require(which.dtype.is_integer or len(others) <= 1, "a boolean selects among two cases")
    return Type(shared_dtype([first, *others]), broadcast_shape([which, first, *others]))


def _convert(x: Type, *, new_dtype: DType, **_: Any) -> Type:
    require(
        x.dtype is new_dtype or (x.dtype.kind in ANY + "0" and new_dtype.kind in ANY + "0"),
        f"{x.dtype} does not convert to {new_dtype}",
    )
    return Type(new_dtype, x.shape)


def _bitcast(x: Type, *, new_dtype: DType) -> Type:
    old, new = x.dtype.bits, new_dtype.bits
    castable = x.dtype is new_dtype or (x.dtype.kind in "iuf" and new_dtype.kind in "iuf")
    require(castable and max(old, new) % min(old, new) == 0, f"its bits are no {new_dtype}")
    if old >= new:
        return Type(new_dtype, x.shape + ((old // new,) if old > new else ()))
    require(x.shape[-1:] == (new // old,), f"the last axis must have size {new // old}")
    return Type(new_dtype, x.shape[:-1])


def _accuracy(value: Any) -> Any:
    """A mode by name, or a tolerance as (atol, rtol, ulps)."""
    if isinstance(value, str):
        return spec.choice("default", "highest")(value)
    atol, rtol, ulps = spec.tuple_of(spec.real, 3)(value)
    return atol, rtol, int(ulps)


OPS = [
    *(
        Op(
            row.name,
            partial(_row_type, row),
            {"accuracy": spec.optional(_accuracy)} if row.tunable else {},
        )
        for row in ROWS
    ),
    Op("pow", _pow),
    Op("integer_pow", _integer_pow, {"y": spec.integer}),
    # The operands are x and then the coefficients, lowest degree first.
    Op("polynomial", partial(_same, NUMBER), {"unroll": spec.optional(spec.natural)}),
    Op(
        "round",
        partial(_unary, FLOAT),
        {
            "rounding_method": Default(
                spec.choice("away_from_zero", "to_nearest_even"), "away_from_zero"
            )
        },
    ),
    Op(
        "reduce_precision",
        partial(_unary, FLOAT),
        {"exponent_bits": spec.positive, "mantissa_bits": spec.natural},
    ),
    Op("select_n", _select_n),
    Op(
        "convert_element_type",
        _convert,
        {"new_dtype": spec.dtype, "out_sharding": spec.optional(sharding)},
    ),
    # Between types of different width, this adds or removes a last axis.
    Op("bitcast_convert_type", _bitcast, {"new_dtype": spec.dtype}),
]

# The operations whose result at an index depends only on the operands at that index.
POINTWISE = frozenset(op.name for op in OPS) - {"bitcast_convert_type"}
