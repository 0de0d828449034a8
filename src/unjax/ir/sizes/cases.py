"""Proves a bound that holds wherever some ranges are not empty, by taking each case of a `max`.

With i < max(n - 2, 0), i + 2 < n: either the maximum is n - 2, or it is 0 and there is no i.
"""

import math
from collections.abc import Sequence

from unjax.ir.sizes import terms
from unjax.ir.sizes.size import Size, Undecided, at_most, maximum, size_of
from unjax.ir.sizes.terms import Factor

_DEEPEST = 4


def holds_unless_empty(margin: int, extents: Sequence[int], depth: int = 0) -> bool:
    """Whether `margin >= 0` for all sizes that make each extent positive."""
    if any(at_most(x - 1, margin) for x in extents) or any(at_most(x, 0) for x in extents):
        return True
    if at_most(0, margin) or not isinstance(margin, Size) or depth == _DEEPEST:
        return at_most(0, margin)
    factors = (x for x in terms.nested_factors(margin.terms) if x.kind == "positive")
    if (factor := next(factors, None)) is None:
        return False
    inner = size_of(factor.operands[0], margin.scope)
    try:
        return all(
            holds_unless_empty(
                _replaced(margin, factor, value),
                [sign + 1, *(_replaced(x, factor, value) for x in extents)],
                depth + 1,
            )
            for value, sign in ((inner, inner), (0, -inner))
        )
    except (Undecided, ZeroDivisionError):
        return False


def _replaced(size: int, old: Factor, new: int) -> int:
    if not isinstance(size, Size):
        return size

    def value(factor: Factor) -> int:
        if factor == old or factor.kind == "name":
            return new if factor == old else size_of(terms.alone(factor), size.scope)
        first, *others = (_replaced(size_of(x, size.scope), old, new) for x in factor.operands)
        return first // others[0] if others else maximum(first, 0)

    return sum(count * math.prod(map(value, monomial)) for monomial, count in size.terms)
