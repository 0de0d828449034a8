"""Recognises attention with no mask or a causal one.

softmax(where(past, q @ k.T / 8, -1e30)) @ v   ->   attention[causal](q, k, v)

Any other mask may hide a whole row. JAX then gives the mean of the values, and a fused layer zeros.
"""

import math

import ml_dtypes

from unjax.ir import Atom, Eqn, Type, Var
from unjax.ir.sizes import is_fixed
from unjax.ops.subscripts import Labels, product_labels
from unjax.passes.idioms.matcher import Matcher
from unjax.passes.layers.causal import Fact, Masks
from unjax.passes.layers.matching import is_float, number_of, sole_source, transposed

_HIDING = -1e9  # After a softmax, no real score can be told from minus infinity beside this.


def _labels(product: Eqn) -> Labels | None:
    if {x.type.dtype for x in product.inputs} != {product.output.type.dtype}:
        return None
    return product.attrs["labels"] if product.op == "einsum" else product_labels(product)


def _unscaled(matcher: Matcher, x: Atom) -> tuple[Atom, float]:
    scale = 1.0
    while eqn := sole_source(matcher, x, "mul", "div"):
        first, second = eqn.inputs
        if eqn.op == "mul" and number_of(first) is not None:
            first, second = second, first
        factor = number_of(second)
        if factor is None or not 0 < factor < math.inf:
            break
        x, scale = first, scale * factor if eqn.op == "mul" else scale / factor
    return x, scale


def _unmasked(masks: Masks, matcher: Matcher, x: Atom, scale: float) -> tuple[Atom, int | None]:
    """The scores under a causal mask, and the axis of their queries."""
    if (choice := sole_source(matcher, x, "select_n")) and len(choice.inputs) == 3:
        fact = masks.of(choice.inputs[0]) or Fact("")
        fill, scores = choice.inputs[1:][:: 1 if fact.kind == "past" else -1]
        if fact.kind in ("past", "future") and (number_of(fill) or 0) * scale <= _HIDING:
            row, column = fact.axes
            is_whole = all(choice.inputs[0].type.shape[at] == x.type.shape[at] for at in fact.axes)
            if is_whole and column == x.type.ndim - 1 and scores.type.shape == x.type.shape:
                return scores, row
    return x, None


def _is_softmax(eqn: Eqn) -> bool:
    call = eqn.attrs["call"]
    axis = dict(call.keywords).get("axis", -1)
    return call.function == "jax.nn.softmax" and axis in (-1, eqn.output.type.ndim - 1)


def attention(masks: Masks, matcher: Matcher, eqn: Eqn) -> Atom | None:
    labels = _labels(eqn) if is_float(eqn.output.type) else None
    for side in (0, 1) if labels else ():
        softmax = sole_source(matcher, eqn.inputs[side], "jax_call")
        if labels and softmax and _is_softmax(softmax):
            mixing = Labels(labels[side], labels[1 - side], labels.out)
            return _attention(masks, matcher, softmax.inputs[0], eqn.inputs[1 - side], mixing)
    return None


def _attention(
    masks: Masks, matcher: Matcher, scores: Atom, value: Atom, mixing: Labels
) -> Atom | None:
    scores, scale = _unscaled(matcher, scores)
    scores, row = _unmasked(masks, matcher, scores, scale)
    scores, inner_scale = _unscaled(matcher, scores)
    product = sole_source(matcher, scores, "einsum", "dot_general")
    scoring = _labels(product) if product else None
    queries = [x for x in mixing.lhs if x not in mixing.rhs]
    widths = [x for x in mixing.rhs if x not in mixing.lhs]
    if product is None or scoring is None or len(queries) != 1 or len(widths) != 1:
        return None
    batch, keys = [x for x in mixing.lhs[:-1] if x not in queries], mixing.lhs[-1]
    if sorted(mixing.out) != sorted(batch + queries + widths):
        return None
    if row not in (None, mixing.lhs.index(queries[0])):
        return None
    # The scores have other letters in their own product. The width that it sums over has none.
    renamed = dict(zip(scoring.out, mixing.lhs))
    terms = [[renamed.get(x, "") for x in term] for term in scoring[:2]]
    wanted = [[*batch, *queries, ""], [*batch, keys, ""]]
    step = 1 if queries[0] in terms[0] else -1
    if list(map(sorted, terms[::step])) != list(map(sorted, wanted)):
        return None
    operands = []
    for x, term, order in zip(product.inputs[::step], terms[::step], wanted):
        x, factor = _unscaled(matcher, x)
        scale *= factor
        operands.append(transposed(matcher, x, [term.index(label) for label in order]))
    operands.append(
        transposed(matcher, value, list(map(mixing.rhs.index, (*batch, keys, *widths))))
    )
    for x, name in zip(operands, ("query", "key", "value")):
        if isinstance(x, Var) and matcher.made_by(x, "transpose") and not x.chosen:
            x.name, x.chosen = name, True
    scale, width = scale * inner_scale, operands[0].type.shape[-1]
    is_usual = is_fixed(width) and abs(scale * math.sqrt(width) - 1) < _precision(value.type)
    result = matcher.builder.emit(
        "attention",
        *operands,
        scale=None if is_usual else scale,
        causal=row is not None,
        type=Type(value.type.dtype, (*operands[0].type.shape[:-1], operands[2].type.shape[-1])),
    )
    return transposed(matcher, result, [[*batch, *queries, *widths].index(x) for x in mixing.out])


def _precision(type: Type) -> float:
    return float(ml_dtypes.finfo(type.dtype.numpy).eps)
