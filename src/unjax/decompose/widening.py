"""Computes sums, products and factorisations of narrow floats in float32, and rounds once.

reduce_sum(x: f16[n])   ->   f16(reduce_sum(f32(x)))
"""

from collections.abc import Sequence

from unjax.decompose.precision import at_least_single, product_types
from unjax.decompose.value import Value, building, emit, emit_all
from unjax.ir import Atom, DType, Eqn
from unjax.ops import linalg
from unjax.ops.builder import Builder

_PRODUCTS = ("dot_general", "conv_general_dilated")
_ACCUMULATING = frozenset(
    {"reduce_sum", "reduce_prod", "reduce_window_sum", "cumsum", "cumprod", "cumlogsumexp"}
    | {op.name for op in linalg.OPS if op.name != "ragged_dot_general"}
)


def needs_widening(eqn: Eqn) -> bool:
    if eqn.op not in _ACCUMULATING:
        return False
    return is_mixed_product(eqn) or any(at_least_single(x) is not x for x in _types(eqn))


def is_mixed_product(eqn: Eqn) -> bool:
    """Whether its operands, sums and result are not all of one type."""
    return eqn.op in _PRODUCTS and len(_types(eqn) | set(product_types(eqn))) > 1


def _types(eqn: Eqn) -> set[DType]:
    return {atom.type.dtype for atom in (*eqn.inputs, *eqn.outputs)}


def widen(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    with building(builder):
        operands = list(map(Value, eqn.inputs))
        if eqn.op in _PRODUCTS:
            results = [_product(eqn, *operands)]
        else:
            widened = (x.astype(at_least_single(x.dtype)) for x in operands)
            results = emit_all(eqn.op, *widened, **eqn.attrs)
        return [x.astype(var.type.dtype).atom for x, var in zip(results, eqn.outputs)]


def _product(eqn: Eqn, lhs: Value, rhs: Value) -> Value:
    types = product_types(eqn)
    same_kind = [at_least_single(dtype) for dtype in types[::-1] if dtype.kind == types.sums.kind]
    common = max(same_kind, key=lambda dtype: dtype.bits)
    operands = lhs.astype(types.lhs).astype(common), rhs.astype(types.rhs).astype(common)
    attrs = {**eqn.attrs, "preferred_element_type": None, "precision": None}
    return emit(eqn.op, *operands, **attrs).astype(types.sums)
