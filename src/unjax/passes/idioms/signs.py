"""Puts minus signs where a person would. Rounding is symmetric, so no value changes.

a + -0.01 * b   ->   a - 0.01 * b        x * -1   ->   -x
"""

from unjax.ir import Atom, Const, Eqn
from unjax.passes.algebra import is_number
from unjax.passes.idioms.matcher import Idiom, Matcher

_OPPOSITE = {"add": "sub", "sub": "add"}


def _positive(matcher: Matcher, x: Atom) -> Atom | None:
    """`-x`, if `x` is a negative number or has a minus in front."""
    if not isinstance(x, Const):
        negation = matcher.absorbable(x, "neg")
        return negation.inputs[0] if negation else None
    dtype = x.type.dtype
    if x.type.shape or dtype.kind not in "if" or not x.value < 0:
        return None
    is_least = dtype.is_integer and int(x.value) == dtype.limits[0]
    return None if is_least else Const.of(-x.value, dtype)


def _term(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """`x + -1` is `x - 1`, and `x + -a * b` is `x - a * b`."""
    (x, y), builder = eqn.inputs, matcher.builder
    if x.type.dtype.kind not in "if":
        return None
    if eqn.op == "sub" and isinstance(y, Const) and y == Const.of(0, y.type.dtype):
        return x
    if positive := _positive(matcher, y):
        return builder.emit(_OPPOSITE[eqn.op], x, positive)
    product = matcher.absorbable(y, "mul")
    for at, factor in enumerate(product.inputs if product else ()):
        if product and (positive := _positive(matcher, factor)):
            factors = (positive, product.inputs[1]) if at == 0 else (product.inputs[0], positive)
            return builder.emit(_OPPOSITE[eqn.op], x, builder.emit("mul", *factors))
    return None


def _negation(matcher: Matcher, eqn: Eqn) -> Atom | None:
    for x, other in (eqn.inputs, eqn.inputs[::-1]):
        if is_number(other, -1):
            return matcher.builder.emit("neg", x)
    return None


TERMS: dict[str, Idiom] = {"add": _term, "sub": _term, "mul": _negation}
