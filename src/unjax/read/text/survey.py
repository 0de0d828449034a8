"""Walks a parsed jaxpr once before its IR is built, to check limits and gather what building needs.

That is the constants whose values the text lacks, its meshes, and signs of the JAX release.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from unjax.errors import CannotExpress, Problem, UnjaxError, UnsupportedPrimitiveError
from unjax.ir import Type
from unjax.ops.sharding import Mesh
from unjax.read import drift
from unjax.read.raw import Struct
from unjax.read.refusals import refusal
from unjax.read.sharding_forms import as_mesh
from unjax.read.text.limits import MAX_EXPANDED_EQUATIONS, MAX_MISSING_VALUES, MAX_NESTING
from unjax.read.text.places import error_at, quoted
from unjax.read.text.syntax import (
    ELIDED_ARRAY,
    Binder,
    Equation,
    ForeignType,
    Jaxpr,
    Literal,
    Nested,
    Operand,
    PrintedType,
)
from unjax.read.translate import is_known

_MESHES_KEPT = 16

Missing = Binder | Literal  # A constvar, or an array literal.


@dataclass
class Survey:
    # For each jaxpr, the values that it and the jaxprs inside it use but the text does not hold.
    missing: dict[Jaxpr, tuple[Missing, ...]] = field(default_factory=dict)
    types: set[PrintedType | None] = field(default_factory=set)
    primitives: set[str] = field(default_factory=set)
    meshes: dict[Mesh, None] = field(default_factory=dict)  # The first few, in order.
    has_typed_literals: bool = False
    has_old_threefry: bool = False

    def missing_inside(self, equation: Equation) -> tuple[Missing, ...]:
        values = (value for nested in equation.nested for value in self.missing[nested.jaxpr])
        return tuple(dict.fromkeys(values))


def survey(text: str, main: Jaxpr) -> Survey:
    walk = _Walk(text)
    walk.visit(Nested(main.offset, None, main), 1)
    if walk.problems:
        raise UnsupportedPrimitiveError(walk.problems)
    return walk.found


class _Walk:
    def __init__(self, text: str) -> None:
        self._text = text
        self._extents: dict[Jaxpr, tuple[int, int]] = {}
        self._open: set[Jaxpr] = set()
        self.found = Survey()
        self.problems: list[Problem] = []

    def visit(self, use: Nested, depth: int) -> tuple[int, int]:
        """How many equations the jaxpr expands to, and how many levels it has."""
        jaxpr = use.jaxpr
        if jaxpr in self._open:
            raise error_at(self._text, use.offset, "a shared jaxpr holds itself")
        if jaxpr not in self._extents and depth <= MAX_NESTING:
            self._open.add(jaxpr)
            self._extents[jaxpr] = self._measure(jaxpr, depth)
            self._open.remove(jaxpr)
        size, levels = self._extents.get(jaxpr, (0, 1))
        if depth + levels - 1 > MAX_NESTING:
            cause = f"jaxprs nest deeper than the limit of {MAX_NESTING}"
            raise error_at(self._text, use.offset, cause)
        return size, levels

    def _measure(self, jaxpr: Jaxpr, depth: int) -> tuple[int, int]:
        missing: dict[Missing, None] = dict.fromkeys(jaxpr.constvars)
        self.found.types.update(binder.type for binder in jaxpr.constvars + jaxpr.params)
        size = levels = 0
        for equation in jaxpr.equations:
            size += 1
            self._note(equation)
            self._note_literals(equation.operands, missing)
            for nested in equation.nested:
                inner_size, inner_levels = self.visit(nested, depth + 1)
                inner_missing = self.found.missing[nested.jaxpr]
                missing.update(dict.fromkeys(inner_missing))
                size += inner_size + len(inner_missing) + len(nested.jaxpr.params)
                levels = max(levels, inner_levels)
            if size > MAX_EXPANDED_EQUATIONS:
                cause = (
                    f"the program expands past the limit of {MAX_EXPANDED_EQUATIONS:,} equations"
                )
                raise error_at(self._text, equation.offset, cause)
        self._note_literals(jaxpr.results, missing)
        if depth > 1 and len(missing) > MAX_MISSING_VALUES:
            cause = f"a nested jaxpr lacks more constants than the limit of {MAX_MISSING_VALUES:,}"
            raise error_at(self._text, jaxpr.offset, cause)
        self.found.missing[jaxpr] = tuple(missing)
        return size, levels + 1

    def _note(self, equation: Equation) -> None:
        found = self.found
        found.primitives.add(equation.primitive)
        if drift.predates_partitionable_threefry(equation.primitive, equation.params):
            found.has_old_threefry = True
        for key, value in equation.params.items():
            if isinstance(value, Struct) and key.endswith(("mesh", "sharding")):
                self._note_mesh(value.fields.get("mesh", value))
        for _, type, _ in equation.binders:
            found.types.add(type)
            if not isinstance(type, Type) and (reason := _why_unreadable(equation.primitive, type)):
                place = equation.origin.place
                self.problems.append(
                    Problem(equation.primitive, place, reason.cause, reason.remedy)
                )

    def _note_mesh(self, printed: object) -> None:
        if len(self.found.meshes) < _MESHES_KEPT:
            with suppress(UnjaxError):  # The equation's translation will say what is wrong.
                self.found.meshes[as_mesh(printed)] = None

    def _note_literals(self, operands: list[Operand], missing: dict[Missing, None]) -> None:
        for operand in operands:
            if isinstance(operand, Literal) and operand.type is not None:
                self.found.has_typed_literals = True
                if operand.text == ELIDED_ARRAY:
                    missing[operand] = None


def _why_unreadable(primitive: str, result: PrintedType | None) -> CannotExpress | None:
    """Why the type of a result stays unknown, if it does. Nothing after it can then be read."""
    if isinstance(result, ForeignType):
        cause = f"it gives a value of type {quoted(result.text)}, which is no array"
        return CannotExpress(cause, "Only programs on arrays can be taken out of JAX.")
    if result is None and not is_known(primitive):
        return CannotExpress(refusal(primitive).cause, "The text does not hold its result's type.")
    return None
