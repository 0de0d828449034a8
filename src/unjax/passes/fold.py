"""Computes equations on small constants in advance, by the rules that the NumPy output uses.

x * (2.0 + 3.0)   ->   x * 5.0
"""

from collections.abc import Sequence

import numpy as np

from unjax.errors import UnjaxError
from unjax.evaluate import evaluate_eqn
from unjax.ir import Const, Eqn
from unjax.ir.sizes import at_most
from unjax.ops.jax_call import JaxCall, Operand

# Operations with one right answer. An approximated function is left for the target's own library,
# and an iota or a broadcast stays one, for the index analysis to see.
_EXACT = frozenset(
    (
        *("add", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp", "sqrt"),
        *("square", "integer_pow", "floor", "ceil", "round", "is_finite", "select_n", "nextafter"),
        *("eq", "ne", "lt", "le", "gt", "ge", "not", "and", "or", "xor", "shift_left"),
        *("shift_right_logical", "shift_right_arithmetic", "real", "imag", "complex", "conj"),
        *("convert_element_type", "bitcast_convert_type", "reduce_and", "reduce_or"),
        *("reshape", "squeeze", "transpose", "rev", "slice", "concatenate", "stack", "unstack"),
        "split",
    )
)


def fold(eqn: Eqn, limit: int) -> Sequence[Const] | None:
    """The results of an equation on constants, if none of its arrays has over `limit` elements."""
    constants = [x for x in eqn.inputs if type(x) is Const]
    if len(constants) < len(eqn.inputs) or (eqn.op not in _EXACT and eqn.op != "jax_call"):
        return None
    if not all(at_most(x.type.size, limit) for x in (*eqn.inputs, *eqn.outputs)):
        return None
    if eqn.op == "jax_call":
        return _remainder_of_indices(eqn.attrs["call"], constants, eqn)
    # Scalars never turn into an array of data, which a Pallas kernel could not close over.
    if any(x.type.shape for x in eqn.outputs) and not any(x.type.shape for x in constants):
        return None
    try:
        values = evaluate_eqn(eqn, [x.value for x in constants])
    except UnjaxError:
        return None
    results = [Const(np.asarray(x), var.type.plain()) for x, var in zip(values, eqn.outputs)]
    return None if any(map(_has_subnormals, (*constants, *results))) else results


def _remainder_of_indices(
    call: JaxCall, constants: Sequence[Const], eqn: Eqn
) -> list[Const] | None:
    """Indexing with `mode="wrap"` has one, which would hide the indices from the idioms."""
    if call.function != "%" or call.mapped or not eqn.output.type.dtype.is_integer:
        return None
    atoms = (constants[x.position] if isinstance(x, Operand) else x for x in call.args)
    x, y = (np.asarray(atom.value if isinstance(atom, Const) else atom) for atom in atoms)
    result = eqn.output.type.plain()
    if x.dtype != result.dtype.numpy or not result.dtype.is_native or y.shape or y <= 0:
        return None
    return [Const(np.asarray(x % int(y)), result)]


def _has_subnormals(constant: Const) -> bool:
    """XLA flushes these at run time, and NumPy does not."""
    dtype = constant.type.dtype
    if not dtype.is_inexact or not dtype.is_native:
        return False
    parts = np.abs([constant.value.real, constant.value.imag])
    return bool(np.any((parts > 0) & (parts < np.finfo(dtype.numpy).tiny)))
