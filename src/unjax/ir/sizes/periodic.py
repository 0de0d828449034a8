"""Writes several divisions of one name as a single one, where that is the same.

    n - n // 2   ->   (n + 1) // 2        (n + 1) // 2 - (n + 1) // 4   ->   (n + 3) // 4

Strided layers make such sizes. Apart from a steady rise they repeat, so one period shows all.
"""

import math
from fractions import Fraction
from functools import lru_cache

from unjax.ir.sizes import terms
from unjax.ir.sizes.terms import ONE, Terms

_LONGEST_PERIOD = 1 << 12


def _period(x: Terms) -> int:
    """0 unless it is linear in names and in quotients of such polynomials by numbers."""
    periods = [1]
    for factor, *others in (monomial for monomial, _ in x if monomial):
        if others or factor.kind == "positive":
            return 0
        if factor.kind == "quotient":
            whole, divisor = factor.operands
            periods.append(_period(whole) * (terms.as_constant(divisor) or 0))
    return math.lcm(*periods)


@lru_cache(maxsize=4096)
def as_one_division(x: Terms) -> Terms:
    if len(list(terms.nested_factors(x))) <= 2 or not 1 < (period := _period(x)) <= _LONGEST_PERIOD:
        return x
    name, *others = terms.names_in(x)
    if others:
        return x
    values = [terms.evaluate(x, {name: n}) for n in range(period + 1)]
    times = math.gcd(*(value - values[0] for value in values))
    if not times:
        return terms.constant(values[0])
    times *= 1 if values[-1] >= values[0] else -1
    steps = [(value - values[0]) // times for value in values]
    scale, divisor = Fraction(steps[-1], period).as_integer_ratio()
    offsets = [divisor * step - scale * n for n, step in enumerate(steps)]
    if max(offsets) - min(offsets) >= divisor:
        return x
    top = terms.add(terms.scaled(terms.named(name), scale), ONE, max(offsets))
    whole, rest = terms.divide(top, terms.constant(divisor))
    if rest:
        whole = terms.add(whole, terms.applied("quotient", rest, terms.constant(divisor)))
    result = terms.add(terms.constant(values[0]), whole, times)
    return min(x, result, key=lambda y: len(list(terms.nested_factors(y))))
