"""Gives a polynomial the form in which a person would write it, as a tree that targets print.

t - max(t - 3, 0)   ->   min(t, 3)        t - 2 * (t // 2)   ->   t % 2
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import Any, Literal, NamedTuple, Union

from unjax.ir.sizes import terms
from unjax.ir.sizes.terms import Factor, Monomial, Terms

Form = Union[int, str, "Operation"]
_MOST_REWRITTEN = 4  # Terms. The search for a shorter form of a longer sum would take long.
_BINDING = {"+": 1, "-": 1, "*": 2, "//": 2, "%": 2, "max": 3, "min": 3}
_ARITHMETIC = dict(
    zip(_BINDING, (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod))
)


class Operation(NamedTuple):
    operator: Literal["+", "-", "*", "//", "%", "max", "min"]
    left: Form
    right: Form


@lru_cache(maxsize=4096)
def form_of(x: Terms) -> Form:
    rewritten = _rewritten(x) if len(x) <= _MOST_REWRITTEN else ()
    return min([_sum([(_product(m), n) for m, n in x]), *rewritten], key=length_of)


def _rewritten(x: Terms) -> Iterator[Form]:
    for factor in terms.factors_of(x):
        slope, rest = terms.split(x, factor)
        times = terms.as_constant(slope)
        if factor.kind == "positive" and times:
            other = terms.add(rest, factor.operands[0], times)
            pair = sorted((form_of(other), form_of(rest)), key=lambda form: type(form) is int)
            yield Operation("max" if times > 0 else "min", *pair)
        elif factor.kind == "quotient":
            whole, divisor = factor.operands
            count, left_over = terms.divide(terms.scaled(slope, -1), divisor)
            times = terms.as_constant(count) or 0
            # JAX can tell that `4 * ((n + 3) // 4)` is a multiple of 4, but not with a remainder.
            rounds_up = times < 0 and not whole[-1][0]
            if times and not left_over and not rounds_up:
                remainder = Operation("%", form_of(whole), form_of(divisor))
                others = terms.add(rest, whole, -times)
                yield _sum([(remainder, times), *((_product(m), n) for m, n in others)])


def _product(monomial: Monomial) -> Form:
    factors = map(_factor, monomial)
    return reduce(lambda x, y: Operation("*", x, y), factors) if monomial else 1


def _factor(factor: Factor) -> Form:
    if factor.kind == "name":
        return factor.name
    first, *others = map(form_of, factor.operands)
    return Operation("//", first, others[0]) if others else Operation("max", first, 0)


def _times(count: int, form: Form) -> Form:
    if form == 1 or count == 1:
        return count if form == 1 else form
    if isinstance(form, Operation) and form.operator == "*":
        return form._replace(left=_times(count, form.left))
    return Operation("*", count, form)


def _sum(parts: list[tuple[Form, int]]) -> Form:
    (first, count), *others = sorted(parts, key=lambda part: part[1] < 0) or [(1, 0)]
    total = _times(count, first)
    for form, count in others:
        total = Operation("+" if count > 0 else "-", total, _times(abs(count), form))
    return total


def length_of(form: Form) -> int:
    return length_of(form.left) + length_of(form.right) if isinstance(form, Operation) else 1


def as_text(form: Form, binding: int = 0) -> str:
    """In Python's notation."""
    if not isinstance(form, Operation):
        return str(form)
    symbol, left, right = form
    if symbol in ("max", "min"):
        return f"{symbol}({as_text(left)}, {as_text(right)})"
    own = _BINDING[symbol]
    text = f"{as_text(left, own)} {symbol} {as_text(right, own + 1)}"
    return text if own >= binding else f"({text})"


def computed(form: Form, values: Mapping[str, Any], **extremes: Callable[..., Any]) -> Any:
    """Its value in the arithmetic of these values, whose `max` and `min` are given."""
    if not isinstance(form, Operation):
        return values[form] if isinstance(form, str) else form
    operands = (computed(x, values, **extremes) for x in form[1:])
    return (_ARITHMETIC | extremes)[form.operator](*operands)
