"""Chooses the type in which a sum or a product is accumulated, so that NumPy and C agree."""

from typing import NamedTuple

from unjax.ir import DType, Eqn, dtypes
from unjax.ir.sizes import at_most

# XLA combines elements in a tree. One after another, their rounding errors pile up: beyond this
# many elements they would show in single precision.
LONG_RUN = 1 << 10
# Plain sums are allowed more, as they mostly run in several lanes and their speed matters most.
LONG_SUM = 1 << 14

_DOUBLE = {dtypes.F32: dtypes.F64, dtypes.C64: dtypes.C128}
_PRESET_TYPES = {"F16": dtypes.F16, "BF16": dtypes.BF16, "F32": dtypes.F32, "F64": dtypes.F64}


def at_least_single(dtype: DType) -> DType:
    return dtypes.F32 if dtype.kind == "f" and dtype.bits < 32 else dtype


def accumulator_type(op: str, dtype: DType, count: int, cumulative: bool = False) -> DType:
    """The type in which `op`, such as "add", combines `count` elements one after another."""
    single = at_least_single(dtype)
    longest = LONG_SUM if op == "add" and not cumulative else LONG_RUN
    rounds = op in ("add", "mul", "logaddexp")
    return _DOUBLE.get(single, single) if rounds and not at_most(count, longest) else dtype


class ProductTypes(NamedTuple):
    """What a dot or a convolution rounds its two operands to, and then its sums."""

    lhs: DType
    rhs: DType
    sums: DType


def product_types(eqn: Eqn) -> ProductTypes:
    """Those that an algorithm such as "F16_F16_F32" names, and otherwise the equation's own."""
    own = ProductTypes(*(atom.type.dtype for atom in (*eqn.inputs, eqn.output)))
    named = _algorithm_types(eqn.attrs.get("precision")) or own
    # On a CPU, XLA leaves out a rounding from float32 to bfloat16 and back, bar in some small
    # products of some releases.
    skipped = (dtypes.F32, dtypes.BF16)
    return ProductTypes(*(old if (old, new) == skipped else new for old, new in zip(own, named)))


def _algorithm_types(precision: object) -> ProductTypes | None:
    """An algorithm that splits its operands into several parts is as exact as its sums."""
    match precision.split("_") if isinstance(precision, str) else precision:
        case [str(lhs), str(rhs), str(sums)] if {lhs, rhs, sums} <= _PRESET_TYPES.keys():
            return ProductTypes(_PRESET_TYPES[lhs], _PRESET_TYPES[rhs], _PRESET_TYPES[sums])
        case ["BF16" | "TF32", _, "F32", *_]:
            return ProductTypes(dtypes.F32, dtypes.F32, dtypes.F32)
        case (DType() as lhs_type, DType() as rhs_type, DType() as sum_type, _, _, products, _):
            operands = (lhs_type, rhs_type) if products == 1 else (sum_type, sum_type)
            return ProductTypes(*operands, sum_type)
    return None
