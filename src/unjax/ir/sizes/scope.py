"""`Scope`: the constraints on a program's named sizes, and the proofs that follow from them.

To prove `x >= 0`, one factor after another is replaced by a bound on it, until a number is left:

    t - 2 * (t // 2)   ->   t - t   ->   0

A proof is never wrong, but one may be missed.
"""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from unjax.ir.sizes import terms
from unjax.ir.sizes.terms import ONE, Factor, Terms

LARGEST = 2**31 - 1  # Of a named size, as JAX hands those out as int32. The least is 1.
_TYPICAL = 1000
_SAMPLE_RANGES = (1, 2, 3, 5, 9, 40, 5000, 1 << 24)
_NEARBY = 130
_MOST_STEPS = 500  # In one proof.

# `scale * factor` is at least, or at most, one of the polynomials.
_Bound = tuple[Terms, Sequence[Terms]]


class Scope:
    """Each constraint is a polynomial that is not negative. `scope_of` makes one."""

    def __init__(self, constraints: tuple[Terms, ...]) -> None:
        self.constraints = constraints
        self._names = list(dict.fromkeys(name for x in constraints for name in terms.names_in(x)))
        wishes = zip(*(_wishes(name) for name in self._names))
        found = (self.nearest(dict(zip(self._names, values))) for values in wishes)
        valid = [x for x in found if x is not None]
        self.is_satisfiable = bool(valid) or not constraints  # As far as a search has shown.
        count = len(_wishes(""))
        self._points = (valid * count)[:count] or [{}] * count
        self._samples: dict[Factor, tuple[int, ...]] = {}
        self._proved: dict[Terms, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return scope_of, (self.constraints,)

    def samples(self, x: Terms) -> tuple[int, ...]:
        """Its values for a few choices of sizes. The first choice is a typical one."""
        total = [0] * len(self._points)
        for monomial, count in x:
            term = [count] * len(total)
            for factor in monomial:
                term = [a * b for a, b in zip(term, self._factor_samples(factor))]
            total = [a + b for a, b in zip(total, term)]
        return tuple(total)

    def _factor_samples(self, factor: Factor) -> tuple[int, ...]:
        if factor not in self._samples:
            wishes = {name: _wishes(name) for name in terms.names_in(terms.alone(factor))}
            self._samples[factor] = tuple(
                terms.value_of(factor, {name: x[at] for name, x in wishes.items()} | point)
                for at, point in enumerate(self._points)
            )
        return self._samples[factor]

    def nearest(self, wanted: Mapping[str, int]) -> dict[str, int] | None:
        """Sizes near these that keep the constraints; None if none are found."""

        def broken(values: Mapping[str, int]) -> int:
            return sum(terms.evaluate(x, values) < 0 for x in self.constraints)

        def changes(values: dict[str, int]) -> Iterator[tuple[int, int, str, int]]:
            marks = {abs(n) for x in self.constraints for _, n in x} | {1, *values.values()}
            for name in self._names:
                for value in {x + step for x in marks for step in range(-_NEARBY, _NEARBY)}:
                    if 1 <= value <= LARGEST:
                        yield broken(values | {name: value}), abs(value - wanted[name]), name, value

        for start in (dict(wanted), {**wanted, **dict.fromkeys(self._names, 1)}):
            for _ in self.constraints:
                if broken(start):
                    *_, name, value = min(changes(start))
                    start[name] = value
            if not broken(start):
                return start
        return None

    def proves(self, x: Terms) -> bool:
        """Whether `x >= 0` for all sizes that keep the constraints."""
        if x not in self._proved:
            self._proved[x] = _Proof(self).holds(x, self.constraints)
        return self._proved[x]


@cache
def scope_of(constraints: tuple[Terms, ...]) -> Scope:
    return Scope(constraints)


@cache
def _wishes(name: str) -> tuple[int, ...]:
    draws = (zlib.crc32(f"{limit} {name}".encode()) >> 8 for limit in _SAMPLE_RANGES)
    return _TYPICAL, *(1 + draw % limit for draw, limit in zip(draws, _SAMPLE_RANGES))


class _Proof:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._steps = 0
        self.holds = cache(self._holds)

    def _holds(self, x: Terms, facts: tuple[Terms, ...]) -> bool:
        """`facts` are the constraints that this line of reasoning has not used yet."""
        if (number := terms.as_constant(x)) is not None:
            return number >= 0
        if all(n > 0 and all(factor.kind != "quotient" for factor in m) for m, n in x):
            return True
        self._steps += 1
        if self._steps > _MOST_STEPS or min(self._scope.samples(x)) < 0:
            return False
        # The values are integers, so the constant may be rounded down.
        common = math.gcd(*(count for monomial, count in x if monomial))
        x = tuple((monomial, count // common) for monomial, count in x if count // common)
        factors = sorted(terms.factors_of(x), reverse=True)
        if len(x[0][0]) > 1 and self._grows_from_least(x, factors, facts):
            return True
        return any(self._holds_without(factor, x, facts) for factor in factors)

    def _grows_from_least(
        self, x: Terms, factors: Sequence[Factor], facts: tuple[Terms, ...]
    ) -> bool:
        """For products such as `(t - 1) ** 2`: with each factor as its least value plus a rest."""
        for factor in factors:
            least = min(self._scope.samples(terms.alone(factor)))
            if not self.holds(terms.add(terms.alone(factor), ONE, -least), facts):
                return False
            x = terms.shifted(x, factor, least)
        return all(count > 0 for _, count in x)

    def _holds_without(self, factor: Factor, x: Terms, facts: tuple[Terms, ...]) -> bool:
        slope, rest = terms.split(x, factor)
        rises = self.holds(slope, facts)
        if not rises and not self.holds(terms.scaled(slope, -1), facts):
            return False

        def suffices(bound: _Bound, facts: tuple[Terms, ...]) -> bool:
            scale, cases = bound
            # `scale * x > -scale` is enough.
            base = terms.add(terms.multiply(scale, terms.add(rest, ONE)), ONE, -1)
            return all(self.holds(terms.add(terms.multiply(slope, y), base), facts) for y in cases)

        if any(suffices(bound, facts) for bound in self._bounds(factor, rises, facts)):
            return True
        for position, fact in enumerate(facts):
            part, others = terms.split(fact, factor)
            scale = (terms.as_constant(part) or 0) * (1 if rises else -1)
            bound = terms.constant(scale), [terms.scaled(others, -1 if rises else 1)]
            if scale > 0 and suffices(bound, facts[:position] + facts[position + 1 :]):
                return True
        return False

    def _bounds(self, factor: Factor, below: bool, facts: tuple[Terms, ...]) -> Iterator[_Bound]:
        if factor.kind == "name":
            yield ONE, [terms.constant(1 if below else LARGEST)]
        elif factor.kind == "positive":
            (x,) = factor.operands
            zero = terms.constant(0)
            yield from [(ONE, [x]), (ONE, [zero])] if below else [(ONE, [x, zero])]
        else:
            x, divisor = factor.operands
            if self.holds(terms.add(divisor, ONE, -1), facts):
                yield divisor, [terms.add(terms.add(x, divisor, -1), ONE) if below else x]
                if self.holds(x, facts):
                    yield ONE, [() if below else x]
