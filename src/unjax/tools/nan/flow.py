"""Which elements of an equation's operands flow into each element of its results.

Mostly the operation itself answers that, when it is run on the marks with `min` for arithmetic.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from unjax.evaluate import evaluate_eqn
from unjax.ir import Const, Eqn, Type, Var, dtypes
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.reduce import CUMULATIVE, REDUCTIONS
from unjax.ops.spec import Trait
from unjax.ops.table import ARRAY_OPS, having
from unjax.tools.nan.marks import CLEAN, POSITION_BITS, Marked, Marks, births_in

# Gives marks for each result, which may still need broadcasting. It also gets the results' values.
Rule = Callable[[Eqn, Sequence[Marked], Sequence[Any]], Sequence[Any]]

MOVES = having(Trait.MOVES)
_FACTORISATIONS = ("cholesky", "lu", "qr", "geqrf", "svd", "eigh", "eig", "schur", "hessenberg")
_MOST_PROBES = 8


def inherited_marks(eqn: Eqn, operands: Sequence[Marked], results: Sequence[Any]) -> list[Marks]:
    """For each element of each result, the least mark among the elements that it depends on."""
    rule = _RULES.get(eqn.op, _probed if eqn.op in ARRAY_OPS else _everything)
    found = rule(eqn, operands, results)
    return [np.broadcast_to(marks, result.shape) for marks, result in zip(found, results)]


def _run(eqn: Eqn, arrays: Sequence[Any], op: str | None = None, **changes: Any) -> list[Any]:
    builder = Builder()
    inputs = [Var(Type(dtypes.from_numpy(x.dtype), x.shape)) for x in arrays]
    builder.emit_all(op or eqn.op, inputs, {**eqn.attrs, **changes})
    return evaluate_eqn(builder.eqns[0], arrays)


def _marks_and_indices(eqn: Eqn, operands: Sequence[Marked]) -> list[Any]:
    pairs = zip(eqn.inputs, operands)
    return [x.all_marks() if atom.type.dtype.is_inexact else x.value for atom, x in pairs]


def _moved(op: str | None = None, **changes: Any) -> Rule:
    return lambda eqn, operands, _: _run(eqn, _marks_and_indices(eqn, operands), op, **changes)


def _pointwise(_: Eqn, operands: Sequence[Marked], __: Sequence[Any]) -> Sequence[Any]:
    return [reduce(np.minimum, [x.marks for x in operands if x.marks is not None])]


def _scatter(eqn: Eqn, operands: Sequence[Marked], _: Sequence[Any]) -> Sequence[Any]:
    combine = "set" if eqn.attrs["combine"] == "set" else "min"
    return _run(eqn, _marks_and_indices(eqn, operands), combine=combine, apply=None)


def _sort(eqn: Eqn, operands: Sequence[Marked], _: Sequence[Any]) -> Sequence[Any]:
    keys = [x.value for x in operands[: eqn.attrs["num_keys"]]]
    return _run(eqn, [*keys, *(x.all_marks() for x in operands)])[len(keys) :]


def _top_k(eqn: Eqn, operands: Sequence[Marked], results: Sequence[Any]) -> Sequence[Any]:
    axis = eqn.attrs["axis" if eqn.op == "top_k" else "reduction_dimension"]
    return [np.take_along_axis(operands[0].all_marks(), results[1], axis), CLEAN]


def _dot(eqn: Eqn, operands: Sequence[Marked], _: Sequence[Any]) -> Sequence[Any]:
    sides = []
    for side, operand in zip(("lhs", "rhs"), operands):
        batch, contracting = eqn.attrs[f"{side}_batch"], eqn.attrs[f"{side}_contracting"]
        free = [axis for axis in range(operand.value.ndim) if axis not in batch + contracting]
        ordered = operand.all_marks().transpose([*contracting, *batch, *free])
        sides.append(np.asarray(ordered.min(tuple(range(len(contracting))), initial=CLEAN)))
    left, right = sides
    first = len(eqn.attrs["lhs_batch"])
    right = np.expand_dims(right, tuple(range(first, left.ndim)))
    return [np.minimum(np.expand_dims(left, tuple(range(left.ndim, right.ndim))), right)]


def _each_matrix(_: Eqn, operands: Sequence[Marked], results: Sequence[Any]) -> Sequence[Any]:
    least = np.asarray(operands[0].all_marks().min((-2, -1), initial=CLEAN))
    return [np.expand_dims(least, tuple(range(least.ndim, x.ndim))) for x in results]


def _everything(_: Eqn, operands: Sequence[Marked], results: Sequence[Any]) -> Sequence[Any]:
    return [min(x.marks.min() for x in operands if x.marks is not None)] * len(results)


def _probed(eqn: Eqn, operands: Sequence[Marked], results: Sequence[Any]) -> Sequence[Any]:
    """For any other operation: runs it again with one birth at a time left in its operands."""
    everywhere = np.concatenate([x.marks.ravel() for x in operands if x.marks is not None])
    births = births_in(everywhere)[:_MOST_PROBES]
    # A constant operand is part of the equation, and would not be replaced.
    general = Eqn(eqn.op, tuple(Var(x.type) for x in eqn.inputs), eqn.outputs, eqn.attrs)

    def spoiled(low: int, high: int) -> list[Any]:
        values = [_healed(x, low, high) for x in operands]
        return [~np.isfinite(result) for result in evaluate_eqn(general, values)]

    found = [np.full(result.shape, CLEAN) for result in results]
    anyway, high = spoiled(0, 0), CLEAN
    for birth in reversed(births):  # The last probe stands for all later births too.
        low = birth << POSITION_BITS
        for marks, reached, regardless in zip(found, spoiled(low, high), anyway):
            marks[reached & ~regardless] = everywhere[everywhere >= low].min()
        high = low
    return found


def _healed(operand: Marked, low: int, high: int) -> Any:
    """The value, with ones for the marked elements whose marks lie outside a range."""
    if operand.marks is None:
        return operand.value
    stays = (operand.marks == CLEAN) | ((low <= operand.marks) & (operand.marks < high))
    return np.where(stays, operand.value, np.ones_like(operand.value))


_RULES: dict[str, Rule] = {
    **dict.fromkeys(POINTWISE, _pointwise),
    **dict.fromkeys((*MOVES, "select_n"), _moved()),
    "gather": _moved(fill_value=Const.of(CLEAN, dtypes.I64)),
    "scatter": _scatter,
    **dict.fromkeys(REDUCTIONS, _moved("reduce_min")),
    **dict.fromkeys(CUMULATIVE, _moved("cummin")),
    **{f"reduce_window_{name}": _moved("reduce_window_min") for name in ("sum", "max", "min")},
    "sort": _sort,
    "top_k": _top_k,
    "approx_top_k": _top_k,
    "dot_general": _dot,
    **dict.fromkeys(_FACTORISATIONS, _each_matrix),
}
