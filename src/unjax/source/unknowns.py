"""Says what stands for literals that differ between versions, with as few new variables as it can.

"Conv_1", "Conv_4", "Conv_7", where i is 0, 1, 2   ->   f"Conv_{3 * i + 1}"
"""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from unjax.ir import shared_length
from unjax.source.expr import Binary, Conditional, Constant, Expr, Formatted, Name, Slice, Window
from unjax.source.template import Column, hint_for_literal

_DIVISORS = (10, 100, 1000)


class Numbered(NamedTuple):
    """Strings that differ in one number. Haiku leaves out a number 0, and its underscore."""

    before: str
    numbers: tuple[int, ...]
    after: str
    unnumbered: str | None = None


class Unknowns:
    def __init__(self, fresh: Callable[[str], Name]) -> None:
        self._fresh = fresh
        self.variables: dict[Name, Sequence[Expr]] = {}  # The new ones, with each one's literals.
        self.counters: dict[tuple[int, ...], Callable[[], Expr]] = {}  # Others may be multiples.
        self.sizes: dict[tuple[int, ...], Expr] = {}  # These stand only for the same numbers.
        self._known: dict[tuple[str, ...], Name] = {}

    @property
    def literal_count(self) -> int:
        """How many of the variables stand for numbers and strings, as opposed to stored arrays."""
        return sum(isinstance(values[0], Constant) for values in self.variables.values())

    def explain(self, column: Column, hint: str = "") -> Expr:
        literals: list[Any] = [hole.literal for hole in column]
        hint = hint or hint_for_literal(column[0])
        if isinstance(literals[0], Window):
            return self._window(literals)
        if isinstance(literals[0], Name):
            return self._variable(literals, hint)
        values = tuple(literal.value for literal in literals)
        if isinstance(values[0], str):
            return self._text(values, hint)
        if isinstance(values[0], int):
            return self._integer(values, hint)
        return self._fraction(values) or self._variable(literals, hint)

    def _variable(self, literals: Sequence[Expr], hint: str) -> Name:
        key = tuple(literal.text for literal in literals)
        if key not in self._known:
            self._known[key] = self._fresh(hint)
            self.variables[self._known[key]] = literals
        return self._known[key]

    def _integer(self, values: tuple[int, ...], hint: str) -> Expr:
        if len(set(values)) == 1:
            return Constant(values[0])
        known = self.sizes.get(values) if hint != "axi" else None
        return known or self._counted(values) or self._variable(list(map(Constant, values)), hint)

    def _counted(self, values: Sequence[int]) -> Expr | None:
        for counts, counter in self.counters.items():
            other = next(at for at, count in enumerate(counts) if count != counts[0])
            factor = Fraction(values[other] - values[0], counts[other] - counts[0])
            offset = values[0] - factor * counts[0]
            fits = all(value == factor * count + offset for value, count in zip(values, counts))
            if fits and factor and factor.denominator == 1:
                return _linear(int(factor), counter(), int(offset))
        return None

    def _fraction(self, values: Sequence[float]) -> Expr | None:
        """Only if Python's arithmetic gives the very same numbers."""
        step = abs(values[1] - values[0])
        if not 1e-9 < step < 1e9 or max(map(abs, values)) > 1e9:
            return None
        for divisor in dict.fromkeys((max(round(1 / step), 1), *_DIVISORS)):
            whole = [round(value * divisor) for value in values]
            exact = all(repr(x / divisor) == repr(value) for x, value in zip(whole, values))
            if exact and (counted := self._counted(whole)):
                scaled = Binary(counted, "/", Constant(divisor))
                return scaled if divisor > 1 else Binary(Constant(1.0), "*", counted)
        return None

    def _window(self, windows: Sequence[Window]) -> Expr:
        spans, sizes = [x.span for x in windows], [x.size for x in windows]
        starts, stops, steps = zip(*spans)
        return Slice(
            self._integer(starts, "start") if any(starts) else None,
            self._integer(stops, "stop") if list(stops) != sizes else None,
            self._integer(steps, "stride") if set(steps) != {1} else None,
        )

    def _text(self, values: tuple[str, ...], hint: str) -> Expr:
        before, after = _shared_steps(values)
        middles = [Constant(x[len(before) : len(x) - len(after)]) for x in values]
        found, is_known = as_numbered(values), tuple(x.text for x in middles) in self._known
        # One name for a whole step is plainer than a test for the number that is left out.
        if (
            found
            and not is_known
            and not (found.unnumbered and (before or after) and not self.counters)
        ):
            number = self._counted(found.numbers)
            if number is None:
                number = variable = self._variable(list(map(Constant, found.numbers)), "i")
                self.counters.setdefault(found.numbers, lambda: variable)
            text = Formatted(found.before, number, found.after)
            bare = found.unnumbered
            return text if bare is None else Conditional(number, text, Constant(bare))
        name = self._variable(middles, hint)
        return Formatted(before, name, after) if before or after else name


def _linear(factor: int, counter: Expr, offset: int) -> Expr:
    term = counter if abs(factor) == 1 else Binary(Constant(abs(factor)), "*", counter)
    if factor < 0:
        return Binary(Constant(offset), "-", term)
    return Binary(term, "+" if offset > 0 else "-", Constant(abs(offset))) if offset else term


def as_numbered(values: Sequence[str]) -> Numbered | None:
    for match in re.finditer(r"\d{1,9}", max(values, key=len), re.ASCII):
        before, after = match.string[: match.start()], match.string[match.end() :]
        pattern = re.compile(rf"{re.escape(before)}(0|[1-9][0-9]{{0,8}}){re.escape(after)}", re.S)
        bare = before[:-1] + after if before.endswith("_") else None
        matches = [pattern.fullmatch(value) for value in values]
        numbers = tuple(int(x[1]) if x else 0 for x in matches)
        if all(matches):
            return Numbered(before, numbers, after)
        if all(number or value == bare for number, value in zip(numbers, values)):
            return Numbered(before, numbers, after, bare)
    return None


def _shared_steps(paths: Sequence[str]) -> tuple[str, str]:
    """The whole steps with which paths such as "encoder/query/w" all begin and end."""
    before = re.sub(r"[^/.]*\Z", "", paths[0][: shared_length(paths)])
    endings = [x[len(before) :][::-1] for x in paths]
    return before, re.sub(r"\A[^/.]*", "", endings[0][: shared_length(endings)][::-1])
