"""Gives a product or a convolution the bias that follows it, and a pooled sum its division.

x @ w + b   ->   linear(x, w.T, b)        pool[sum](x) / 4   ->   pool[mean](x)
"""

import math

from unjax.ir import Atom, Eqn
from unjax.passes.idioms.matcher import Matcher
from unjax.passes.layers.matching import along, is_float, number_of, sole_source, transposed


def with_bias(matcher: Matcher, eqn: Eqn) -> Atom | None:
    result = eqn.output.type.plain()
    for total, bias in (eqn.inputs, eqn.inputs[::-1]) if is_float(result) else ():
        if total.type.shape == result.shape and result.ndim:
            found = _linear(matcher, total, bias) or _convolution(matcher, total, bias)
            if found is not None:
                return found
    return None


def _linear(matcher: Matcher, total: Atom, bias: Atom) -> Atom | None:
    product, result = matcher.absorbable(total, "dot_general"), total.type.plain()
    if product is None or product.attrs["lhs_batch"] or len(product.attrs["lhs_contracting"]) != 1:
        return None
    (x, weight), attrs = product.inputs, product.attrs
    (summed,), (inputs,) = attrs["lhs_contracting"], attrs["rhs_contracting"]
    if (x.type.ndim, weight.type.ndim) == (2, 1):
        x, weight, summed, inputs = weight, x, inputs, summed
    is_uniform = x.type.dtype is weight.type.dtype is result.dtype
    if weight.type.ndim != 2 or summed != x.type.ndim - 1 or not is_uniform:
        return None
    if (vector := along(matcher, bias, result, [result.ndim - 1])) is None:
        return None
    rows = transposed(matcher, weight, (1 - inputs, inputs))
    return matcher.builder.emit("linear", x, rows, vector, type=result)


def _behind_transpose(matcher: Matcher, x: Atom, op: str) -> tuple[Eqn | None, list[int]]:
    """The layer whose result `x` is, and the order in which `x` has its axes."""
    if moved := sole_source(matcher, x, "transpose"):
        return sole_source(matcher, moved.inputs[0], op), list(moved.attrs["permutation"])
    return sole_source(matcher, x, op), list(range(x.type.ndim))


def _convolution(matcher: Matcher, total: Atom, bias: Atom) -> Atom | None:
    layer, order = _behind_transpose(matcher, total, "convolution")
    if layer is None or len(layer.inputs) > 2:
        return None
    if (vector := along(matcher, bias, total.type, [order.index(1)])) is None:
        return None
    result = matcher.builder.emit(layer.op, *layer.inputs, vector, **layer.attrs)
    return transposed(matcher, result, order)


def average_pool(matcher: Matcher, eqn: Eqn) -> Atom | None:
    layer, order = _behind_transpose(matcher, eqn.inputs[0], "pool")
    if layer is None or layer.attrs["kind"] != "sum":
        return None
    if number_of(eqn.inputs[1]) != math.prod(layer.attrs["window"]):
        return None
    result = matcher.builder.emit(layer.op, *layer.inputs, **{**layer.attrs, "kind": "mean"})
    return transposed(matcher, result, order)
