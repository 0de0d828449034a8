"""Facts through pointwise operations.

A value counts as known only if every target computes the same bits for it. So a sum or a product
of floats is known only for whole numbers, where neither a fused multiply-add nor another order
changes it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unjax.evaluate.interpreter import Array
from unjax.ir import Eqn, Shape
from unjax.sparse.pattern.facts import EXACT, UNKNOWN, VANISHING, Facts, united, where

Evaluate = Callable[[Eqn, Sequence[Array]], Sequence[Array]]

_NEVER_ROUNDING = frozenset(("neg", "abs", "sign", "max", "min", "clamp", "floor", "ceil", "round"))
_EXACT_IF_WHOLE = frozenset(("add", "sub", "mul", "square", "convert_element_type"))
_KEEPING_ZERO = frozenset(("real", "imag", "conj", "complex", "sqrt", "sin", "tanh", "integer_pow"))
_LARGEST_WHOLE = {32: 2**24, 64: 2**53}  # Narrower floats hold those up to 8.


def pointwise(eqn: Eqn, operands: Sequence[Facts], evaluate: Evaluate) -> Facts:
    if eqn.op == "select_n":
        return _selected(eqn, operands)
    type = eqn.output.type
    # A test picks among derivatives, and has none.
    sources = None if type.dtype.kind == "b" else united((x.sources for x in operands), type.shape)
    if all(x.values is None for x in operands):
        return Facts(sources)
    values, certainty = _computed(eqn, operands, evaluate)
    if eqn.op in ("mul", "and") or (eqn.op == "div" and type.dtype.is_inexact):
        factors = operands[:1] if eqn.op == "div" else operands
        zeros = np.logical_or.reduce([x.zeros(type.shape) for x in factors])
        sources, values = where(~zeros, sources), np.where(zeros, np.zeros_like(values), values)
        known = VANISHING if type.dtype.is_inexact else EXACT
        certainty = np.where(zeros, np.maximum(certainty, known), certainty)
    return Facts(sources, values, certainty) if certainty.any() else Facts(sources)


def _computed(eqn: Eqn, operands: Sequence[Facts], evaluate: Evaluate) -> tuple[Array, Array]:
    """The values, and their certainty, from those of all the operands."""
    type = eqn.output.type
    given = [x.values for x in operands if x.values is not None]
    is_computable = eqn.op in _NEVER_ROUNDING | _EXACT_IF_WHOLE | _KEEPING_ZERO
    if len(given) < len(operands) or (type.dtype.is_inexact and not is_computable):
        return Facts().filled(type)[1:]
    (values,) = evaluate(eqn, given)
    is_exact = _all([x.certainty == EXACT for x in operands], type.shape)
    if not type.dtype.is_inexact:
        return values, np.where(is_exact, EXACT, UNKNOWN)
    if eqn.op not in _NEVER_ROUNDING:
        wholes = [_is_whole(x, type.dtype.bits) for x in (*given, values)]
        is_exact &= _all(wholes, type.shape) if eqn.op in _EXACT_IF_WHOLE else False
    vanishes = _all([values == 0, *(x.zeros(type.shape) for x in operands)], type.shape)
    return values, np.where(is_exact, EXACT, np.where(vanishes, VANISHING, UNKNOWN))


def _all(masks: Sequence[Any], shape: Shape) -> Array:
    total = np.ones(shape, bool)
    for mask in masks:
        total &= mask
    return total


def _is_whole(values: Array, bits: int) -> Array:
    if values.dtype.kind == "c":
        return np.asarray(values == 0)
    wide = values.astype(np.float64)
    return np.asarray((wide == np.round(wide)) & (np.abs(wide) < _LARGEST_WHOLE.get(bits, 8)))


def _selected(eqn: Eqn, operands: Sequence[Facts]) -> Facts:
    """Each element is one of the cases that the selector leaves possible."""
    (selector, *cases), type = operands, eqn.output.type
    _, choice, certainty = selector.filled(eqn.inputs[0].type._replace(shape=type.shape))
    choice = choice.astype(np.int64)
    is_open = (certainty != EXACT) | (choice < 0) | (choice >= len(cases))
    possible = [is_open | (choice == at) for at in range(len(cases))]
    sources = united((where(x, case.sources) for x, case in zip(possible, cases)), type.shape)
    if all(x.values is None for x in cases):
        return Facts(sources)
    filled = [x.filled(type)[1:] for x in cases]
    values = filled[0][0]
    for mask, (own, _) in zip(possible, filled):
        values = np.where(mask, own, values)
    certainty = np.asarray(EXACT)
    for mask, (own, known) in zip(possible, filled):
        agreed = np.where(own == values, known, UNKNOWN)
        certainty = np.where(mask, np.minimum(certainty, agreed), certainty)
    return Facts(sources, values, certainty)
