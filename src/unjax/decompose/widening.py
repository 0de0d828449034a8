"""Sums and factorisations of narrow floats are computed in float32, and rounded once."""

from collections.abc import Sequence

from unjax.decompose.value import Value, building, emit_all
from unjax.ir import Atom, DType, Eqn, dtypes
from unjax.ops import linalg
from unjax.ops.builder import Builder

_PRODUCTS = ("dot_general", "conv_general_dilated")
_ACCUMULATING = frozenset(
    {"reduce_sum", "reduce_prod", "reduce_window_sum", "cumsum", "cumprod", "cumlogsumexp"}
    | {op.name for op in linalg.OPS if op.name != "ragged_dot_general"}
)
# On a CPU, XLA leaves out the rounding to bfloat16 that an algorithm may ask for.
_PRESET_TYPES = {"F16": dtypes.F16, "F32": dtypes.F32, "F64": dtypes.F64}


def _wide(dtype: DType) -> DType:
    return dtypes.F32 if dtype.kind == "f" and dtype.bits < 32 else dtype


def needs_widening(eqn: Eqn) -> bool:
    """Also true of a product whose operands and result are not all of one type."""
    if eqn.op not in _ACCUMULATING:
        return False
    used = {atom.type.dtype for atom in (*eqn.inputs, *eqn.outputs)}
    if eqn.op in _PRODUCTS and (len(used) > 1 or _operand_rounding(eqn)):
        return True
    return any(_wide(dtype) is not dtype for dtype in used)


def _operand_rounding(eqn: Eqn) -> DType | None:
    """The type to which the algorithm of a product rounds its operands, if it does."""
    precision = eqn.attrs.get("precision")
    if isinstance(precision, str):
        return _PRESET_TYPES.get(precision.split("_")[0])
    return precision[0] if precision and precision[0] in _PRESET_TYPES.values() else None


def widen(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    attrs = dict(eqn.attrs)
    with building(builder):
        operands = list(map(Value, eqn.inputs))
        if eqn.op in _PRODUCTS:
            if rounding := _operand_rounding(eqn):
                operands = [x.astype(rounding) for x in operands]
            used = [_wide(eqn.output.type.dtype), *(_wide(x.dtype) for x in operands)]
            same_kind = [dtype for dtype in used if dtype.kind == used[0].kind]
            common = max(same_kind, key=lambda dtype: dtype.bits)
            operands = [x.astype(common) for x in operands]
            attrs |= {"preferred_element_type": None, "precision": None}
        results = emit_all(eqn.op, *(x.astype(_wide(x.dtype)) for x in operands), **attrs)
        return [x.astype(var.type.dtype).atom for x, var in zip(results, eqn.outputs)]
