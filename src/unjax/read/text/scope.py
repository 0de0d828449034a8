"""Resolves the variable names of a printed jaxpr, also where several values have the same name.

Inside a nested `jit`, JAX may call several values `_`, so that `sub _ _` does not say which is
which. Types may settle it. If not, one is guessed, and whatever depends on it is "in doubt":
harmless while it stays unused, and an error otherwise. Before literals had types, a variable
called `inf` or `nan` also printed just like the number.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from unjax.ir import Atom, Type, Var
from unjax.read.text.context import Text
from unjax.read.text.syntax import LIKE_LITERALS, Equation, Literal, Operand

Operands = Sequence[Atom | Literal]
_Option = tuple[Atom | Literal, bool]  # A value, and whether no other of its type has that name.

_READINGS_TRIED = 32


class Scope:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._values: dict[str, Atom] = {}
        # For a name that is bound more than once, its values by type.
        self._rivals: dict[str, dict[Type, list[Atom]]] = {}
        self._ambiguous: set[str] = set()
        self._uses: Counter[str] = Counter()
        self.doubts: dict[Atom, int] = {}  # The offset of the unclear use that a value rests on.

    def bind(self, name: str, value: Atom) -> None:
        if name in self._values:
            first = self._values[name]
            by_type = self._rivals.setdefault(name, {_kind_of(first.type): [first]})
            by_type.setdefault(_kind_of(value.type), []).append(value)
            self._ambiguous.add(name)
        elif name in LIKE_LITERALS and not self._text.survey.has_typed_literals:
            self._ambiguous.add(name)
        self._values[name] = value

    def only(self, name: str, offset: int) -> Atom:
        """The value of a name that has to have exactly one."""
        if name in self._rivals:
            raise self._text.unclear(offset)
        return self._values[name]

    def resolve(
        self, equation: Equation, fits: Callable[[Operands], bool]
    ) -> tuple[Operands, int | None]:
        """The operands, and the equation's offset if they may be the wrong ones."""
        names = equation.operands
        if not self._ambiguous or self._ambiguous.isdisjoint(names):
            return [self._values[x] if isinstance(x, str) else x for x in names], None
        options = [self._options(name, equation.offset) for name in names]
        tried = list(itertools.islice(itertools.product(*options), _READINGS_TRIED + 1))
        fitting = [choice for choice in tried if len(tried) == 1 or fits([x for x, _ in choice])]
        chosen = (fitting or tried)[0]
        self._count_uses(equation, [value for value, _ in chosen])
        shared = any(name in self._rivals for name in names)
        settled = len(fitting) == 1 and len(tried) <= _READINGS_TRIED
        certain = not shared or (settled and all(only for _, only in chosen))
        return [value for value, _ in chosen], None if certain else equation.offset

    def result(self, name: str, expected: Type | None, offset: int) -> tuple[Atom, int | None]:
        rivals = self._rivals.get(name)
        if rivals is None:
            return self._values[name], self.doubt_about([self._values[name]])
        values = rivals.get(_kind_of(expected)) if expected else None
        if values is None or len(values) > 1:
            return (values or [self._values[name]])[-1], offset
        return values[0], self.doubt_about(values)

    def doubt_about(self, values: Iterable[Atom]) -> int | None:
        return next((self.doubts[x] for x in values if x in self.doubts), None)

    def _options(self, name: Operand, offset: int) -> list[_Option]:
        if isinstance(name, Literal):
            return [(name, True)]
        if name in self._rivals:
            groups = itertools.islice(self._rivals[name].values(), _READINGS_TRIED + 1)
            return [(values[-1], len(values) == 1) for values in groups]
        number = [(Literal(name, None, offset), True)] if name in self._ambiguous else []
        return [(self._values[name], True), *number]

    def _count_uses(self, equation: Equation, chosen: Operands) -> None:
        """A variable is used at least once, so only a second `inf` or `nan` may be the number."""
        for name, value in zip(equation.operands, chosen):
            if isinstance(name, str) and name in LIKE_LITERALS and isinstance(value, Var):
                self._uses[name] += 1
                if self._uses[name] == 2:
                    self._text.reading.warn(
                        f"{equation.origin.place}: `{name}` is read as the variable of that name, "
                        "though the number prints in the same way."
                    )


def _kind_of(type: Type) -> Type:
    return Type(type.dtype, type.shape, type.ref)
