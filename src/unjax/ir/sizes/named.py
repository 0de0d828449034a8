"""The named sizes of a program: which axis of which argument gives each, and what they must keep.

x: f32[2 * n], y: f32[n + m]   gives   n = x.shape[0] // 2,  m = y.shape[0] - n
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from unjax.errors import ArgumentError, UnjaxError
from unjax.ir.sizes import terms
from unjax.ir.sizes.forms import Form, Operation, as_text, computed, form_of
from unjax.ir.sizes.scope import LARGEST, scope_of
from unjax.ir.sizes.size import Size, size_of, value_at
from unjax.ir.sizes.terms import Terms

_Shape = Sequence[int]


class Solution(NamedTuple):
    """The axis is `scale * name + offset`. The offset has only names that were solved before."""

    array: int
    axis: int
    scale: int = 1
    offset: int = 0

    @property
    def is_direct(self) -> bool:
        return (self.scale, self.offset) == (1, 0)


class Constraint(NamedTuple):
    left: Form
    comparison: Literal["<=", ">=", "=="]
    right: Form
    names: tuple[str, ...]

    def holds(self, values: Mapping[str, int]) -> bool:
        x, y = (computed(side, values, max=max, min=min) for side in (self.left, self.right))
        return bool({"<=": x <= y, ">=": x >= y, "==": x == y}[self.comparison])

    def __str__(self) -> str:
        return f"{as_text(self.left)} {self.comparison} {as_text(self.right)}"


def _axes(shapes: Sequence[_Shape]) -> Iterator[tuple[int, int, Size]]:
    for array, shape in enumerate(shapes):
        yield from ((array, axis, x) for axis, x in enumerate(shape) if isinstance(x, Size))


def solve(shapes: Sequence[_Shape]) -> dict[str, Solution]:
    """The names that follow from arrays of these shapes."""
    axes, solved = list(_axes(shapes)), dict[str, Solution]()
    for array, axis, size in axes:
        if size.name:
            solved.setdefault(size.name, Solution(array, axis))
    for _ in {name for *_, size in axes for name in terms.names_in(size.terms)} - solved.keys():
        for array, axis, size in axes:
            unknown = [name for name in terms.names_in(size.terms) if name not in solved]
            if len(unknown) == 1:
                slope, rest = terms.split(size.terms, *terms.factors_of(terms.named(*unknown)))
                if (scale := terms.as_constant(slope)) and unknown[0] not in terms.names_in(rest):
                    solved[unknown[0]] = Solution(array, axis, scale, size_of(rest, size.scope))
    return solved


class NamedSizes:
    """Those of arguments with these shapes. A label is what a person calls an argument."""

    def __init__(self, shapes: Sequence[_Shape], labels: Sequence[str]) -> None:
        self.shapes, self.labels, self.solutions = shapes, labels, solve(shapes)
        sizes = [size for *_, size in _axes(shapes)]
        self.scope = sizes[0].scope if sizes else scope_of(())
        self.names = list(dict.fromkeys(x for size in sizes for x in terms.names_in(size.terms)))
        own = [x for x in self.scope.constraints if set(terms.names_in(x)) & set(self.names)]
        for x in (*(size.terms for size in sizes), *own):
            if unknown := [name for name in terms.names_in(x) if name not in self.solutions]:
                raise UnjaxError(
                    f"the size {unknown[0]} in {as_text(form_of(x))} does not follow from the "
                    f"arguments' shapes. Some axis must be {unknown[0]}, or a multiple of it plus "
                    "other sizes."
                )
        self.margins = own  # The constraints, as what must not be negative.
        self.constraints = list(dict.fromkeys(_constraint(x, own) for x in own))
        # The check of an argument's type holds the other names to their limits.
        self.derived = [name for name, x in self.solutions.items() if not x.is_direct]

    def __bool__(self) -> bool:
        return bool(self.names)

    def sources(self, names: Sequence[str]) -> str:
        """Such as "batch is axis 0 of x"."""
        found = ((name, self.solutions[name]) for name in dict.fromkeys(names))
        return " and ".join(
            f"{name} {'is' if x.is_direct else 'follows from'} axis {x.axis} of "
            f"{self.labels[x.array]}"
            for name, x in found
        )

    def shape_rule(self, array: int) -> str:
        """What an argument's shape must be, and which other arguments say so."""
        shape = self.shapes[array]
        names = [name for *_, size in _axes([shape]) for name in terms.names_in(size.terms)]
        spelled = ", ".join(map(str, shape))
        return f"{self.labels[array]} must have the shape [{spelled}], where {self.sources(names)}"

    def constraint_rule(self, constraint: Constraint) -> str:
        return f"the sizes must keep {constraint}, where {self.sources(constraint.names)}"

    def unproved(self) -> list[int]:
        """The arguments with an axis that is not simply where a name is read."""
        read = {x[:2] for x in self.solutions.values() if x.scale == 1}
        return list(
            dict.fromkeys(at for at, axis, _ in _axes(self.shapes) if (at, axis) not in read)
        )

    def values(self, shapes: Sequence[_Shape]) -> dict[str, int]:
        """The sizes of one call, whose arrays have the right ranks."""
        found: dict[str, int] = {}
        for name, (array, axis, scale, offset) in self.solutions.items():
            found[name] = (shapes[array][axis] - value_at(offset, found)) // scale
        for array in self.unproved():
            expected = tuple(value_at(x, found) for x in self.shapes[array])
            if (got := tuple(shapes[array][: len(expected)])) != expected:
                raise ArgumentError(f"{self.shape_rule(array)}: expected {expected}, got {got}.")
        for name in self.derived:
            if not 1 <= found[name] <= LARGEST:
                rule = f"{self.sources([name])}, and must be from 1 to {LARGEST}"
                raise ArgumentError(f"{rule}: got {found[name]}.")
        for constraint in self.constraints:
            if not constraint.holds(found):
                given = described({name: found[name] for name in constraint.names})
                raise ArgumentError(f"{self.constraint_rule(constraint)}: got {given}.")
        return {name: found[name] for name in self.names}

    def near(self, wanted: Sequence[int]) -> dict[str, int]:
        """Sizes that keep the constraints. `wanted` has a wish for each name."""
        others = (name for x in self.scope.constraints for name in terms.names_in(x))
        found = self.scope.nearest(dict.fromkeys(others, 1) | dict(zip(self.names, wanted)))
        if found is None:
            rules = ", ".join(map(str, self.constraints))
            raise UnjaxError(f"no sizes were found that keep {rules}. Give arguments that do.")
        return {name: found[name] for name in self.names}


def _constraint(x: Terms, others: Sequence[Terms]) -> Constraint:
    """`x >= 0` as a person would say it."""
    names, negated = tuple(terms.names_in(x)), terms.scaled(x, -1)
    is_equality = negated in others
    for form in map(form_of, (x, negated) * is_equality):
        if isinstance(form, Operation) and form.operator == "%":
            return Constraint(form, "==", 0, names)
    leads = x[0][1] > 0
    left = form_of(tuple((m, abs(n)) for m, n in x if (n > 0) == leads))
    right = form_of(tuple((m, abs(n)) for m, n in x if (n > 0) != leads))
    return Constraint(left, "==" if is_equality else ">=" if leads else "<=", right, names)


def described(values: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
