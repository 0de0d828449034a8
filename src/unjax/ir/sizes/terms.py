"""Polynomials with integer coefficients, as sorted tuples.

A factor is a name, a rounded-down quotient, or the positive part `max(x, 0)` of a polynomial.
Remainders, minima and maxima are written with those two.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple


class Factor(NamedTuple):
    depth: int  # More than that of any factor inside it.
    kind: Literal["name", "quotient", "positive"]
    name: str = ""
    operands: tuple["Terms", ...] = ()


Monomial = tuple[Factor, ...]  # Sorted. A power repeats its factor.
Terms = tuple[tuple[Monomial, int], ...]  # The highest degree first, so the constant is last.

ONE: Terms = (((), 1),)


def collected(pairs: Iterable[tuple[Monomial, int]]) -> Terms:
    total: dict[Monomial, int] = {}
    for monomial, count in pairs:
        total[monomial] = total.get(monomial, 0) + count
    return tuple(sorted((x for x in total.items() if x[1]), key=lambda x: (-len(x[0]), x[0])))


def constant(number: int) -> Terms:
    return (((), number),) if number else ()


def as_constant(x: Terms) -> int | None:
    return 0 if not x else None if x[0][0] else x[0][1]


def named(name: str) -> Terms:
    return alone(Factor(0, "name", name))


def alone(factor: Factor) -> Terms:
    return (((factor,), 1),)


def applied(kind: Literal["quotient", "positive"], *operands: Terms) -> Terms:
    depth = max(factor.depth for x in operands for factor in factors_of(x))
    return alone(Factor(depth + 1, kind, "", operands))


def add(x: Terms, y: Terms, times: int = 1) -> Terms:
    """`x + times * y`."""
    return collected((*x, *scaled(y, times)))


def scaled(x: Terms, times: int) -> Terms:
    return x if times == 1 else tuple((m, count * times) for m, count in x if times)


def multiply(x: Terms, y: Terms) -> Terms:
    return collected((tuple(sorted(a + b)), m * n) for a, m in x for b, n in y)


def without(monomial: Monomial, part: Monomial) -> Monomial | None:
    """The other factors, if it has all those of `part`."""
    rest = list(monomial)
    for factor in part:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def divide(x: Terms, y: Terms) -> tuple[Terms, Terms]:
    """`whole` and `rest`, such that `x = whole * y + rest`."""
    (leading, step), whole, rest = y[0], [], []
    while x:
        monomial, count = x[0]
        if (others := without(monomial, leading)) is not None and count // step:
            whole.append((others, count // step))
            x = add(x, multiply((whole[-1],), y), -1)
        else:
            rest.append(x[0])
            x = x[1:]
    return collected(whole), collected(rest)


def split(x: Terms, factor: Factor) -> tuple[Terms, Terms]:
    """`slope` and `rest`, such that `x = slope * factor + rest`."""
    slope = collected((rest, n) for m, n in x if (rest := without(m, (factor,))) is not None)
    return slope, tuple(term for term in x if factor not in term[0])


def shifted(x: Terms, factor: Factor, by: int) -> Terms:
    """With `factor + by` in place of the factor."""
    slope, rest = split(x, factor)
    return (
        add(multiply(shifted(slope, factor, by), add(alone(factor), ONE, by)), rest) if slope else x
    )


def factors_of(x: Terms) -> list[Factor]:
    return list(dict.fromkeys(factor for monomial, _ in x for factor in monomial))


def nested_factors(x: Terms) -> Iterator[Factor]:
    for factor in factors_of(x):
        yield factor
        for operand in factor.operands:
            yield from nested_factors(operand)


def names_in(x: Terms) -> list[str]:
    return list(dict.fromkeys(factor.name for factor in nested_factors(x) if factor.name))


def evaluate(x: Terms, values: Mapping[str, int]) -> int:
    return sum(n * math.prod(value_of(factor, values) for factor in m) for m, n in x)


def value_of(factor: Factor, values: Mapping[str, int]) -> int:
    if factor.kind == "name":
        return values[factor.name]
    first, *others = (evaluate(x, values) for x in factor.operands)
    # A divisor is positive wherever the constraints hold, and this also serves to test those.
    return first // (others[0] or 1) if others else max(first, 0)


def envelope(polynomials: Iterable[Terms]) -> Terms:
    """A polynomial in names alone that no term of any of these exceeds, whatever its sign."""
    largest: dict[Monomial, int] = {}
    for monomial, count in (term for x in polynomials for term in _magnitude(x)):
        largest[monomial] = max(count, largest.get(monomial, 0))
    # Names are at least 1, so a monomial is no more than a multiple of it.
    return collected(
        (m, n)
        for m, n in largest.items()
        if not any(k >= n and without(other, m) for other, k in largest.items())
    )


def _magnitude(x: Terms) -> Terms:
    total: Terms = ()
    for monomial, count in x:
        term = constant(abs(count))
        for factor in monomial:
            parts = (part for operand in factor.operands for part in _magnitude(operand))
            term = multiply(term, collected(parts) or alone(factor))
        total = add(total, term)
    return total
