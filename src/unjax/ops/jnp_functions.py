"""The `jax.numpy` functions that recent releases keep as one equation, such as `searchsorted`."""

from collections.abc import Sequence

from unjax.ir import DType, Shape, Type, dtypes
from unjax.ops import spec
from unjax.ops.shape import without
from unjax.ops.spec import Default, Op, require, require_axes


def _require_binary_float(x: Type) -> None:
    standard = (dtypes.F16, dtypes.BF16, dtypes.F32, dtypes.F64)
    require(x.dtype in standard, f"{x.dtype} is not a standard floating-point type")


def _ldexp(x: Type, exponent: Type) -> Type:
    _require_binary_float(x)
    require(exponent.dtype.is_integer and exponent.shape == x.shape, "the exponents do not fit")
    return x.plain()


def _frexp(x: Type) -> Sequence[Type]:
    _require_binary_float(x)
    return x.plain(), Type(dtypes.I32, x.shape)


def _searchsorted(
    table: Type, query: Type, *, dimension: int, batch_dims: int, dtype: DType, side: str
) -> Type:
    require(table.dtype is query.dtype, "the table and the query differ in type")
    require(table.dtype.kind in "biuf", "only real numbers are searched")
    require(batch_dims <= dimension < table.ndim, "there is no such axis to search")
    require(table.shape[:batch_dims] == query.shape[:batch_dims], "the batch axes differ")
    require(dtype.is_integer, "a position is an integer")
    return Type(dtype, without(table.shape, (dimension,)) + query.shape[batch_dims:])


def _nonzero(x: Type, *fills: Type, size: int, axes: Shape, out_dtype: DType) -> Sequence[Type]:
    require_axes(axes, x.ndim)
    require(len(fills) in (0, len(axes)), "each axis needs its fill value")
    require(out_dtype.is_integer, "a position is an integer")
    require(all(fill.dtype is out_dtype for fill in fills), "a fill value is not a position")
    return [Type(out_dtype, (*without(x.shape, axes), size))] * len(axes)


OPS = [
    Op("ldexp", _ldexp),  # These two take a subnormal number as zero.
    Op("frexp", _frexp),
    Op(
        "searchsorted",
        _searchsorted,
        {
            "side": spec.choice("left", "right"),
            "dimension": Default(spec.natural, 0),
            "batch_dims": Default(spec.natural, 0),
            "dtype": Default(spec.dtype, dtypes.I32),
        },
    ),
    Op("nonzero", _nonzero, {"size": spec.natural, "axes": spec.naturals, "out_dtype": spec.dtype}),
]
