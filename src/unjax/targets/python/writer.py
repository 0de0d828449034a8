"""Turns the equations of a block into statements. A value with one user stays an expression.

    t = mul a b; u = add t c; v = mul u u   ->   u = a * b + c; return u * u

It asks the `Module` that it writes in for whatever differs between targets.
"""

from abc import abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from unjax.decompose import decompose, why_not
from unjax.errors import CannotExpress, Problem
from unjax.ir import Atom, Block, Const, Eqn, Type, Var
from unjax.ir.sizes import Size
from unjax.ops.structure import CONTAINER
from unjax.ops.table import has_effects
from unjax.source.expr import (
    UNUSED,
    Constant,
    Element,
    Expr,
    Name,
    arrays_of,
    tuple_of,
    without_leading_axes,
)
from unjax.source.hints import hint_for
from unjax.source.layout import INDENT, WIDTH
from unjax.source.names import Namer
from unjax.source.reuse import reuse_variables
from unjax.source.statements import (
    ClassDef,
    Comment,
    Compound,
    Docstring,
    Statement,
    assign,
    evaluate,
)
from unjax.targets.arguments import Special
from unjax.targets.python.context import Settings, runs
from unjax.targets.python.sizes import Array, SizeReader
from unjax.targets.python.source_file import SourceFile

_NAME_AND_CALL = 30  # Columns that a statement takes besides its operands, as a rule.
_SHORT_NUMBER = 10
_RECENT = 500
_LONGEST_PATH = 24  # A longer one, such as params["encoder"]["w"], gets a name if it is used twice.
_WRAPPINGS = ("item", "unpack", "pack", "collect", "finish")  # They are no steps of the program.


# Spells an equation. It gives one expression (for several results, a sequence to unpack), or a list
# with an expression for each result, or None to have the equation decomposed. It may add statements
# first, and may raise CannotExpress.
Rule = Callable[["Writer", Eqn], Expr | Sequence[Expr] | None]


class Decorators(NamedTuple):
    """From the outside in."""

    outer: Sequence[Expr]
    tracing: Sequence[Expr] = ()  # The first turns the arguments into tracers.


class Module(SourceFile):
    """A module that is being written. Each target's subclass, its dialect, fills in these hooks."""

    rules: Mapping[str, Rule]
    checks_arguments = True
    traces_arguments = False  # Whether a decorator of the main function takes only arrays.
    reads_shapes = False  # Its sizes may be symbolic, and equal only if they are computed alike.
    reads_devices = False  # A function makes new arrays where one of its arguments lies.
    defers_reads = False  # What is read from a reference may wait for its user, until a write.
    x64 = False  # Whether 64-bit types are the default ones where it runs.
    marks_scopes = False  # With comments. Recovered functions and loops say the same better.
    main: Block  # What is being written: the prepared block, with its containers.

    @abstractmethod
    def prepare(self) -> Block:
        """The body of `self.function` after this target's passes."""

    @abstractmethod
    def constant(self, constant: Const) -> Expr:
        """An array of exactly the constant's type. See `self.constants`."""

    def constant_in(self, writer: "Writer", constant: Const) -> Expr:
        """The same, for a target that makes it from what the function has at hand."""
        return self.constant(constant)

    @abstractmethod
    def leaf_layouts(self, block: Block) -> list[str | Special]:
        """What the check on entry expects of each array."""

    def checks_with(self, features: Container[str]) -> str:
        """The helper that checks one argument."""
        return "checked"

    def converts_early(self, type: Type) -> bool:
        """Whether an argument of this type must be converted outside of the decorators."""
        return False

    @property
    def embeds_weights(self) -> bool:
        """Whether the function's first parameter is a constant of the module, and no argument."""
        return self.function.weights is not None and self.options.weights is None

    @property
    def main_name(self) -> Name:
        return Name(self.function.name)

    def as_own_arrays(self, tree: Expr) -> Expr:
        """A container of NumPy's arrays as one of this target's."""
        return tree

    def placement(self) -> Expr | None:
        """The function that turns NumPy's arrays into this target's, when weights are loaded."""
        return None

    def require_dtypes(self, block: Block) -> None:
        """Imports what it takes to find the arguments' dtypes by name."""

    @abstractmethod
    def decorators(self, block: Block) -> Decorators:
        """Those of the main function. Asked after its body is written."""

    def unfinished(self, block: Block) -> Container[int]:
        """The positions of the results that need the rule for "finish"."""
        return ()

    @abstractmethod
    def tree_map(self) -> Expr:
        """The function that applies another to the leaves of like containers."""

    def tidy(self) -> None:
        """Runs when all the functions have been written."""

    def managers(self, writer: "Writer", settings: Settings) -> list[Expr]:
        """The heads of the `with` statement that puts these settings in force."""
        return []

    def after(self, writer: "Writer", eqn: Eqn) -> None:
        """Runs when an equation has been written or set aside for its one user."""


@dataclass(slots=True)
class Frame:
    """One block, while it is being written."""

    block: Block
    uses: dict[Var, int]
    values: dict[Var, Expr] = field(default_factory=dict)
    # Values with one user, not yet written anywhere, with the equations that each one holds.
    pending: dict[Var, list[Eqn]] = field(default_factory=dict)
    absorbed: list[Eqn] = field(default_factory=list)  # What the next statement computes.
    eqn: Eqn | None = None
    kernels: dict[str, Name] = field(default_factory=dict)  # Each is called once, and at once.
    outer: "Frame | None" = None  # That of the block around it, in the same function.


class Writer:
    """Writes the body of one top-level function."""

    def __init__(
        self, module: Module, namer: Namer, sections: bool = True, asks: bool = False
    ) -> None:
        """With `sections`, a comment says where each part of the model starts.

        With `asks`, the function may take sizes as parameters: see `asked_sizes`.
        """
        self.sizes: SizeReader | None = None
        self._asks, self._has_read = asks, False
        self.module, self.namer, self._has_sections = module, namer, sections
        self.statements: list[Statement] = []
        self.counters: list[Name] = []  # Those of its `for` statements so far.
        self.depth = 1  # Levels of indentation.
        self.frame = Frame(Block((), (), ()), {})
        self._context: Settings = {}
        self._section: tuple[Any, ...] = ((), False)
        self._headings: dict[int, str] = {}  # The last one at each depth.

    def call(self, function: str | Expr, /, *args: Any, **keywords: Any) -> Expr:
        """A call such as `call("jnp.sum", x, axis=0)`. Keywords that are None are left out."""
        callee = self.module.lib(function) if isinstance(function, str) else function
        named = {key: self.spell(x) for key, x in keywords.items() if x is not None}
        return callee(*map(self.spell, args), **named)

    def spell(self, value: Any) -> Expr:
        """An atom, an expression or a plain value, at any depth of tuples and lists."""
        if isinstance(value, Var | Const):
            return self.value(value)
        if isinstance(value, Size):
            assert self.sizes is not None
            return self._axis_of_size(value) or self.sizes.spell(value.form)
        if isinstance(value, list):
            return arrays_of(list(map(self.spell, value)))
        return self.module.literal(
            tuple(map(self.spell, value)) if isinstance(value, tuple) else value
        )

    def _axis_of_size(self, size: Size) -> Expr | None:
        """`x.shape[1]`, for a recent variable, if the size has a division or an extreme in it."""
        if not self.module.reads_shapes or not size.has("quotient", "positive"):
            return None
        for var, expr in islice(reversed(self.frame.values.items()), _RECENT):
            is_variable = type(expr) in (Name, Element) and expr.text != UNUSED.text
            if is_variable and var not in self.frame.pending and size in var.type.shape:
                return expr.attr("shape").index(Constant(var.type.shape.index(size)))
        return None

    def value(self, atom: Atom) -> Expr:
        """An expression of exactly the atom's type. Use it once, or else take `variable`."""
        if isinstance(atom, Const):
            return self.module.constant_in(self, atom)
        frame = self.frame
        if atom in frame.pending:
            frame.absorbed += frame.pending.pop(atom)
        return frame.values[atom]

    def values(self, atoms: Sequence[Atom]) -> list[Expr]:
        return [self.value(atom) for atom in atoms]

    def variable(self, atom: Atom) -> Expr:
        """An expression that costs nothing to repeat."""
        if isinstance(atom, Var) and atom in self.frame.pending:
            self._spill(atom)
        return self.value(atom)

    def flush(self) -> None:
        """Writes every value that is still waiting for its user."""
        for var in list(self.frame.pending):
            self._spill(var)

    def fresh(self, hint: str) -> Name:
        return Name(self.namer.fresh(hint))

    def is_unused(self, name: str) -> bool:
        return name not in self.namer

    def tidied(self, body: Sequence[Statement], own: Mapping[str, str]) -> Sequence[Statement]:
        """A function's body, given its own variables with their stems."""
        return reuse_variables(body, own) if self.module.options.optimize else body

    def target(self, var: Var) -> Expr:
        """A new variable for a result of the current equation; `_` if nothing uses it."""
        return self.fresh(hint_for(var, self.frame.eqn)) if var in self.frame.uses else UNUSED

    def unpack(self, pattern: Any, value: Expr) -> list[Expr]:
        """Assigns to results of the current equation, nested in tuples; None is a part to skip."""
        names: dict[Var, Expr] = {}

        def targets(part: Any) -> Expr:
            if isinstance(part, Var):
                return names.setdefault(part, self.target(part))
            items = [targets(item) for item in part or ()]
            return UNUSED if all(item is UNUSED for item in items) else tuple_of(items)

        target = targets(pattern)
        self.add(evaluate(value) if target is UNUSED else assign(target, value))
        assert self.frame.eqn is not None
        return [names.get(output, UNUSED) for output in self.frame.eqn.outputs]

    def add(self, statement: Statement) -> None:
        frame = self.frame
        if not isinstance(statement, Comment | Docstring | ClassDef):
            statement.sources = [*frame.absorbed, *filter(None, [frame.eqn])]
            frame.absorbed = []
            self._mark_section(statement.sources)
        self._append(statement, frame.eqn)

    def _append(self, statement: Statement, eqn: Eqn | None) -> None:
        if self.module.tracker:
            self.module.tracker.stated(statement, eqn)
        self.statements.append(statement)

    def open_section(self) -> None:
        """Puts the comment that the current equation needs here, before any nested statement."""
        self._mark_section([self.frame.eqn] if self.frame.eqn else [])

    @contextmanager
    def indented(self, sections: bool = True) -> Iterator[list[Statement]]:
        """Collects what is written meanwhile as the body of a compound statement."""
        outer, self.statements = self.statements, []
        had_sections, self._has_sections = self._has_sections, self._has_sections and sections
        self.depth += 1
        try:
            yield self.statements
        finally:
            self.statements, self._has_sections = outer, had_sections
            self.depth -= 1

    @contextmanager
    def reading_sizes(self, arrays: Sequence[Array]) -> Iterator[SizeReader]:
        """The sizes that are spelled meanwhile are read here, from these arrays."""
        self.sizes = SizeReader(self.module, self.namer, arrays, self._asks)
        start = len(self.statements)
        yield self.sizes
        self.statements[start:start] = self.sizes.statements()

    @property
    def asked_sizes(self) -> Mapping[int, Name]:
        return self.sizes.asked if self.sizes else {}

    def block(
        self,
        block: Block,
        args: Sequence[Expr],
        finish: Callable[[], list[Expr]] | None = None,
    ) -> list[Expr]:
        """Writes a block here, and gives its results. `args` must cost nothing to repeat.

        The results may read the arguments, so use them before any argument is assigned to.
        """
        if self.module.sizes and self.sizes is None:
            pairs = zip(block.param_types, args)
            with self.reading_sizes([Array(*x) for x in pairs if x[1].text != UNUSED.text]):
                return self.block(block, args, finish)
        outer, section = self.frame, self._section
        self.frame = Frame(block, block.use_counts(), dict(zip(block.params, args, strict=True)))
        self.frame.outer, self._section = outer, ((), section[1])
        try:
            self._equations(block.eqns)
            self.frame.eqn = None
            if len(block.results) > 1:
                self._make_room(block.results)
            results = self.values(block.results) if finish is None else finish()
            outer.absorbed += self.frame.absorbed
            return results
        finally:
            self.frame, self._section = outer, section

    def _equations(self, eqns: Sequence[Eqn]) -> None:
        outer = self._context
        for opened, run in runs(eqns, outer):
            heads = self.module.managers(self, opened) if opened else []
            if not heads:
                for eqn in run:
                    self._equation(eqn)
                continue
            self.flush()
            self._context = {**outer, **opened}
            with self.indented() as body:
                self._equations(run)
                self.flush()
            self._context = outer
            self.statements += [Compound("with", heads, body)] if body else []

    def _equation(self, eqn: Eqn) -> None:
        frame = self.frame
        if frame.pending and eqn.op not in ("finish", "pack"):
            self._make_room(eqn.inputs, _columns_around(eqn, frame))
        if frame.pending and self.module.defers_reads and eqn.op != "get":
            self._read_now(eqn)
        self._has_read |= eqn.op == "get"
        frame.eqn, start = eqn, len(self.statements)
        try:
            rule = self.module.rules.get(eqn.op)
            spelled = rule(self, eqn) if rule else None
            self._bind(eqn, self._decomposed(eqn) if spelled is None else spelled, start)
        except CannotExpress as reason:
            self.module.problems.append(
                Problem(eqn.primitive, eqn.origin.place, reason.cause, reason.remedy)
            )
            frame.values.update(dict.fromkeys(eqn.outputs, UNUSED))
        self.module.after(self, eqn)

    def _read_now(self, eqn: Eqn) -> None:
        """Writes the waiting reads that this may overtake. A simple write takes its own along."""
        is_simple = len(eqn.outputs) <= 1
        if not self._has_read or (is_simple and not has_effects(eqn)):
            return
        taken = eqn.inputs if is_simple and not eqn.blocks() else ()
        for var, sources in list(self.frame.pending.items()):
            if var not in taken and any(source.op == "get" for source in sources):
                self._spill(var)

    def _decomposed(self, eqn: Eqn) -> list[Expr]:
        if eqn.op == "foreign":
            raise CannotExpress(eqn.attrs["cause"], eqn.attrs["remedy"])
        expansion = decompose(eqn)
        if expansion is None:
            raise why_not(eqn)
        if self.module.tracker:
            self.module.tracker.decomposed(eqn, expansion)
        return self.block(expansion, [self.variable(atom) for atom in eqn.inputs])

    def _bind(self, eqn: Eqn, spelled: Expr | Sequence[Expr], start: int) -> None:
        """The statements from `start` on were written for the equation."""
        frame = self.frame
        if isinstance(spelled, Expr):
            spelled = (spelled,) if len(eqn.outputs) == 1 else self.unpack(eqn.outputs, spelled)
        if self.module.tracker:
            operands = [frame.values[x] for x in eqn.inputs if type(x) is Var and x in frame.values]
            self.module.tracker.spelled(eqn, operands, spelled, self.statements[start:])
        may_wait = (self.module.options.optimize or eqn.op in _WRAPPINGS) and (
            not has_effects(eqn)
            or (eqn.op == "get" and self.module.defers_reads and eqn.output in frame.uses)
        )
        for var, expr in zip(eqn.outputs, spelled, strict=True):
            frame.values[var] = expr
            uses = frame.uses.get(var, 0)
            if type(expr) in (Name, Constant) or (may_wait and not uses):
                continue
            if may_wait and not var.chosen and _is_free(eqn, expr, uses, frame):
                continue
            if may_wait and uses == 1 and not var.chosen:
                frame.pending[var], frame.absorbed = [*frame.absorbed, eqn], []
            else:
                name = frame.values[var] = self.target(var)
                self.add(assign(name, expr) if uses else evaluate(expr))

    def _make_room(self, atoms: Sequence[Atom], around: int = _NAME_AND_CALL) -> None:
        """Gives the longest waiting operands a variable, until the rest fit in one line."""
        values, pending = self.frame.values, self.frame.pending
        widths = {x: len(values[x].text) for x in atoms if type(x) is Var and x in pending}
        room = max(WIDTH - len(INDENT) * self.depth - around, _NAME_AND_CALL)
        excess = sum(widths.values()) - room
        if excess > 0:
            spilled = set()
            for var in sorted(widths, key=widths.__getitem__, reverse=True):
                # A short expression says more than a name would.
                if excess > 0 and widths[var] > _NAME_AND_CALL // 2:
                    excess -= widths[var]
                    spilled.add(var)
            for var in [var for var in widths if var in spilled]:
                self._spill(var)

    def _spill(self, var: Var) -> None:
        frame = self.frame
        sources = frame.pending.pop(var)
        name = self.fresh(hint_for(var, sources[-1]))
        statement = assign(name, frame.values[var])
        statement.sources = sources
        self._mark_section(sources)
        self._append(statement, None)
        frame.values[var] = name

    def _mark_section(self, sources: Sequence[Eqn]) -> None:
        if not sources or not self._has_sections or sources[-1].op in _WRAPPINGS:
            return
        origin = sources[-1].origin
        scope, backward = origin.scope if self.module.marks_scopes else (), origin.backward
        # Only a new scope, or the start of the backward pass, opens a section.
        if (scope and (scope, backward) != self._section) or (backward and not self._section[1]):
            label = "/".join(scope)
            label = (f"{label}, backward" if scope else "Backward pass") if backward else label
            # The results of a block come after its end, and may go on in its last section.
            if self._headings.get(self.depth) != label:
                self.statements.append(Comment(label, starts_section=True))
            self._section, self._headings[self.depth] = (scope, backward), label


def _columns_around(eqn: Eqn, frame: Frame) -> int:
    """About how many its statement takes, besides the operands that are waiting."""
    paths = (frame.values[x] for x in eqn.inputs if type(x) is Var and x not in frame.pending)
    if eqn.op in ("add", "sub") and eqn.output.chosen:
        return len(f"{eqn.output.name} = () + ") + sum(len(x.text) for x in paths)
    columns = _NAME_AND_CALL + sum(len(x.text) for x in paths if type(x) is Element)
    numbers = (str(x.value) for x in eqn.inputs if type(x) is Const and not x.type.shape)
    columns += sum(len(number) for number in numbers if len(number) > _SHORT_NUMBER)
    return columns + len(str(eqn.attrs["labels"])) + 16 if eqn.op == "einsum" else columns


def _is_free(eqn: Eqn, expr: Expr, uses: int, frame: Frame) -> bool:
    """Whether it is better said again at each use than given a variable."""
    if eqn.op == "dim_as_value":
        return True
    if eqn.op == "item":
        is_container = eqn.output.type == CONTAINER
        is_long = len(expr.text) > _LONGEST_PATH
        return uses == 1 or not (is_long or (is_container and uses > 2))
    # `b[None, :]` loses its new axes wherever it is broadcast.
    if eqn.op != "broadcast_in_dim" or frame.absorbed or type(eqn.inputs[0]) is not Var:
        return False
    return without_leading_axes(expr) is frame.values[eqn.inputs[0]]


def pattern_of(variables: Sequence[Var]) -> Any:
    """The pattern for `Writer.unpack` of values that were put together by `packed`."""
    return variables[0] if len(variables) == 1 else tuple(variables)
