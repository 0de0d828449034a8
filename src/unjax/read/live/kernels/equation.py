"""One equation of a kernel while it is taken apart, and `Row`, which does that from a table."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block
from unjax.ops.builder import Builder
from unjax.ops.recipes import Closure, Recipe
from unjax.read.live.kernels.public import resolve
from unjax.read.live.kernels.spelling import (
    Spelled,
    Spelling,
    Viewed,
    kind,
    without_usual_id_type,
)
from unjax.read.live.reader import Reader, without_consts
from unjax.read.raw import RawEqn
from unjax.read.reading import REPORT

_TREES = ("transforms_treedef", "transforms_tree", "tree")


class Equation:
    def __init__(self, reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> None:
        self.reader, self.builder, self.eqn, self.raw = reader, builder, eqn, raw
        self.operands = list(raw.inputs)  # These two hold what has not been taken yet.
        self.params = without_usual_id_type(dict(eqn.params))
        avals = {atom: var.aval for atom, var in zip(raw.inputs, eqn.invars)}
        self.spelling = Spelling(avals, reader.reading.kernel_axes)
        self._bodies: list[Block] = []
        self._cores = 1

    def take(self, count: int) -> list[Atom]:
        taken, self.operands = self.operands[:count], self.operands[count:]
        return taken

    def unflattened(self, key: str) -> Any:
        """The tree in a parameter, with the next operands as its leaves."""
        tree = self.params.pop(key)
        return () if tree is None else tree.unflatten(self.take(tree.num_leaves))

    def block(self, jaxpr: Any) -> Block:
        return self.reader.block(without_consts(jaxpr))

    def closure(self, block: Block, name: str, captured: Iterable[Atom], **how: Any) -> Closure:
        self._bodies.append(block)
        self._cores = math.prod(size for _, size in how.get("axes", ()))
        inputs = tuple(map(self.spelling.operand, captured))
        return Closure(len(self._bodies) - 1, name, inputs, **how)

    @contextmanager
    def along(self, axes: Iterable[Any]) -> Iterator[list[str]]:
        """Puts a kernel's axes in scope. One that is a bare object gets a text."""
        known = self.reader.reading.kernel_axes
        outer, axes = dict(known), list(axes)
        known |= {
            x: x if isinstance(x, str) else f"unnamed{len(known) + at}" for at, x in enumerate(axes)
        }
        try:
            yield [known[axis] for axis in axes]
        finally:
            known.clear()
            known |= outer

    def require_idle(self, *harmless: str) -> None:
        for key, value in self.params.items():
            if key not in harmless and value is not None and value is not False and value != ():
                raise CannotExpress(f"its parameter {key!r} is not known", REPORT)

    def emit(
        self,
        recipe: Recipe,
        pure: bool = False,
        pattern: tuple[Any, ...] | None = None,
        types: Sequence[Any] | None = None,
    ) -> Sequence[Atom]:
        types = self.raw.declared if types is None else types
        attrs = {
            "primitive": self.raw.primitive,
            "recipe": recipe,
            "types": tuple(types),
            "bodies": tuple(self._bodies),
            "cores": self._cores,
            "pattern": pattern,
        }
        self.builder.origin = self.raw.origin
        op = "pallas_function" if pure else "pallas_effect"
        return self.builder.emit_all(op, self.spelling.operands, attrs, types)

    def as_usual(self) -> Sequence[Atom]:
        return self.reader.translate(self.builder, self.eqn, self.raw)


KernelRule = Callable[[Equation], Sequence[Atom]]


@dataclass(frozen=True)
class Row:
    """A primitive that a public function binds. Its other parameters are that function's.

    `operands` names the function's parameters for the first operands. The leaves of their views
    follow those, and then the one that is `last`, if it was given. A name with a star takes all
    operands. Or else all operands are the leaves of one tree, and `packed` names its items.
    """

    function: str
    operands: str = ""
    last: str = ""
    packed: str = ""
    flags: Mapping[str, str] = field(default_factory=dict)  # Which say that an operand is there.
    renamed: Mapping[str, str] = field(default_factory=dict)
    pure: bool = False
    pattern: Callable[[int], tuple[Any, ...] | None] = lambda _: None  # Given how many results.

    def __call__(self, equation: Equation) -> Sequence[Atom]:
        given = self._packed(equation) if self.packed else self._listed(equation)
        if equation.operands:
            raise CannotExpress("it has an operand that is not known", REPORT)
        for key, value in equation.params.items():
            if key not in ("has_user_predicate", "has_mask"):  # The last operand tells that.
                given[self.renamed.get(key, key)] = value
        if "idx" in inspect.signature(resolve(self.function)).parameters:
            given = _with_index(equation.spelling, given)
        recipe = equation.spelling.call(self.function, **given)
        return equation.emit(recipe, self.pure, self.pattern(len(equation.raw.declared)))

    def _packed(self, equation: Equation) -> dict[str, Any]:
        given: dict[str, Any] = {}
        tree = "args_tree" if "args_tree" in equation.params else "tree"
        for name, item in zip(self.packed.split(), equation.unflattened(tree)):
            if name == "views":
                name, ref = given.popitem()
                item = Viewed(ref, item)
            given[name] = item
        return given

    def _listed(self, equation: Equation) -> dict[str, Any]:
        if self.operands.startswith("*"):
            return {self.operands[1:]: equation.take(len(equation.operands))}
        params, named = equation.params, self.operands.split()
        present = [x for x in named if params.get(self.flags.get(x, ""), True)]
        given: dict[str, Any] = dict(zip(present, equation.take(len(present)), strict=True))
        for name in named:
            keys = [f"{name.removesuffix('_ref')}_{key}" for key in _TREES]
            keys += _TREES if name in given and (given[name].type.ref or named == [name]) else ()
            key = next((key for key in keys if key in params), None)
            if key and (transforms := equation.unflattened(key)):
                given[name] = Viewed(given[name], transforms)
        for flag in self.flags.values():
            params.pop(flag, None)
        return given | dict(zip(self.last.split(), equation.take(bool(self.last))))


def _with_index(spelling: Spelling, given: dict[str, Any]) -> dict[str, Any]:
    """For a function that takes the last indexing of its reference apart."""
    (name, view), *_ = given.items()
    ref, transforms = view if isinstance(view, Viewed) else (view, ())
    if not transforms or kind(transforms[-1]) != "NDIndexer":
        return {**given, "idx": ()}
    items = Spelled(spelling.items(transforms[-1]))
    return {**given, name: Viewed(ref, transforms[:-1]), "idx": items}


def no_results(_: int) -> tuple[int, ...]:
    """The pattern of a function that gives None, though its primitive has a result."""
    return ()


def as_tuple(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def chosen_by(parameter: str, rows: Mapping[Any, KernelRule]) -> KernelRule:
    """For a primitive that several functions bind. An enum's member goes by its name."""

    def rule(equation: Equation) -> Sequence[Atom]:
        value = equation.params.pop(parameter)
        key = getattr(value, "name", value)
        if key not in rows:
            raise CannotExpress(f"its {parameter} {key} is not known", REPORT)
        return rows[key](equation)

    return rule


@dataclass(frozen=True)
class Refusal:
    cause: str
    remedy: str

    def __call__(self, _: Equation) -> Sequence[Atom]:
        raise CannotExpress(self.cause, self.remedy)


INTERNAL = Refusal("JAX makes it only while it lowers a kernel", "Trace the public call instead.")
