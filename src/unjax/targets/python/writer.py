"""Turns the equations of a block into statements. A value with one user stays an expression.

    t = mul a b; u = add t c; v = mul u u   ->   u = a * b + c; return u * u

It asks the `Module` that it writes in for whatever differs between targets.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from unjax.decompose import decompose, why_not
from unjax.errors import CannotExpress, Problem
from unjax.ir import Atom, Block, Const, Eqn, Type, Var
from unjax.ops.table import has_effects
from unjax.source.expr import UNUSED, Constant, Expr, Name, tuple_of
from unjax.source.layout import INDENT, WIDTH
from unjax.source.names import Namer
from unjax.source.statements import (
    Comment,
    Compound,
    Docstring,
    Statement,
    assign,
    evaluate,
)
from unjax.targets.arguments import Special
from unjax.targets.python.context import Settings, runs
from unjax.targets.python.hints import hint_for
from unjax.targets.python.source_file import SourceFile

_NAME_AND_CALL = 30  # Columns that a statement takes besides its operands, as a rule.


# Spells an equation. It gives one expression (for several results, a sequence to unpack), or a list
# with an expression for each result, or None to have the equation decomposed. It may add statements
# first, and may raise CannotExpress.
Rule = Callable[["Writer", Eqn], Expr | Sequence[Expr] | None]


class Module(SourceFile):
    """A module that is being written. Each target's subclass, its dialect, fills in these hooks."""

    rules: Mapping[str, Rule]
    checks_arguments = True
    traces_arguments = False  # Whether a decorator of the main function takes only arrays.
    x64 = False  # Whether 64-bit types are the default ones where it runs.

    @abstractmethod
    def prepare(self) -> Block:
        """The body of `self.function` after this target's passes."""

    @abstractmethod
    def constant(self, constant: Const) -> Expr:
        """An array of exactly the constant's type. See `self.constants`."""

    @abstractmethod
    def leaf_layouts(self, block: Block) -> list[str | Special]:
        """What the check on entry expects of each array."""

    def converts_early(self, type: Type) -> bool:
        """Whether an argument of this type must be converted outside of the decorators."""
        return False

    def placement(self) -> Expr | None:
        """The function that turns NumPy's arrays into this target's, when weights are loaded."""
        return None

    def require_dtypes(self, block: Block) -> None:
        """Imports what it takes to find the arguments' dtypes by name."""

    def decorators(self, block: Block) -> list[Expr]:
        """Those of the main function. Asked after its body is written."""
        return []

    def results(self, writer: "Writer", block: Block) -> list[Expr]:
        """What the main function returns, flat."""
        return writer.values(block.results)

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


class Writer:
    """Writes the body of one top-level function."""

    def __init__(self, module: Module, namer: Namer) -> None:
        self.module, self.namer = module, namer
        self.statements: list[Statement] = []
        self.depth = 1  # Levels of indentation.
        self.frame = Frame(Block((), (), ()), {})
        self._context: Settings = {}
        self._section: tuple[Any, ...] = ((), False)
        self._heading = "", 0

    def call(self, function: str | Expr, /, *args: Any, **keywords: Any) -> Expr:
        """A call such as `call("jnp.sum", x, axis=0)`. Keywords that are None are left out."""
        callee = self.module.lib(function) if isinstance(function, str) else function
        named = {key: self.spell(x) for key, x in keywords.items() if x is not None}
        return callee(*map(self.spell, args), **named)

    def spell(self, value: Any) -> Expr:
        """An atom, an expression or a plain value, at any depth of tuples and lists."""
        if isinstance(value, Var | Const):
            return self.value(value)
        if isinstance(value, tuple | list):
            value = (list if isinstance(value, list) else tuple)(map(self.spell, value))
        return self.module.literal(value)

    def value(self, atom: Atom) -> Expr:
        """An expression of exactly the atom's type. Use it once, or else take `variable`."""
        if isinstance(atom, Const):
            return self.module.constant(atom)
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
        if not isinstance(statement, Comment | Docstring):
            statement.sources = [*frame.absorbed, *filter(None, [frame.eqn])]
            frame.absorbed = []
            self._mark_section(statement.sources)
        self.statements.append(statement)

    def open_section(self) -> None:
        """Puts the comment that the current equation needs here, before any nested statement."""
        self._mark_section([self.frame.eqn] if self.frame.eqn else [])

    @contextmanager
    def indented(self) -> Iterator[list[Statement]]:
        """Collects what is written meanwhile as the body of a compound statement."""
        outer, self.statements = self.statements, []
        self.depth += 1
        try:
            yield self.statements
        finally:
            self.statements = outer
            self.depth -= 1

    def block(
        self,
        block: Block,
        args: Sequence[Expr],
        finish: Callable[[], list[Expr]] | None = None,
    ) -> list[Expr]:
        """Writes a block here, and gives its results. `args` must cost nothing to repeat.

        The results may read the arguments, so use them before any argument is assigned to.
        """
        outer, section = self.frame, self._section
        self.frame = Frame(block, block.use_counts(), dict(zip(block.params, args, strict=True)))
        self._section = ((), section[1])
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
        if frame.pending:
            self._make_room(eqn.inputs)
        frame.eqn = eqn
        try:
            rule = self.module.rules.get(eqn.op)
            spelled = rule(self, eqn) if rule else None
            self._bind(eqn, self._decomposed(eqn) if spelled is None else spelled)
        except CannotExpress as reason:
            name = eqn.attrs["primitive"] if eqn.op == "foreign" else eqn.op
            self.module.problems.append(
                Problem(name, eqn.origin.place, reason.cause, reason.remedy)
            )
            frame.values.update(dict.fromkeys(eqn.outputs, UNUSED))
        self.module.after(self, eqn)

    def _decomposed(self, eqn: Eqn) -> list[Expr]:
        if eqn.op == "foreign":
            raise CannotExpress(eqn.attrs["cause"], eqn.attrs["remedy"])
        expansion = decompose(eqn)
        if expansion is None:
            raise why_not(eqn)
        return self.block(expansion, [self.variable(atom) for atom in eqn.inputs])

    def _bind(self, eqn: Eqn, spelled: Expr | Sequence[Expr]) -> None:
        frame = self.frame
        if isinstance(spelled, Expr):
            spelled = (spelled,) if len(eqn.outputs) == 1 else self.unpack(eqn.outputs, spelled)
        may_wait = self.module.options.optimize and not has_effects(eqn)
        for var, expr in zip(eqn.outputs, spelled, strict=True):
            frame.values[var] = expr
            uses = frame.uses.get(var, 0)
            if type(expr) in (Name, Constant) or (may_wait and not uses):
                continue
            if may_wait and uses == 1 and not var.chosen:
                frame.pending[var], frame.absorbed = [*frame.absorbed, eqn], []
            else:
                name = frame.values[var] = self.target(var)
                self.add(assign(name, expr) if uses else evaluate(expr))

    def _make_room(self, atoms: Sequence[Atom]) -> None:
        """Gives the longest waiting operands a variable, until the rest fit in one line."""
        values, pending = self.frame.values, self.frame.pending
        widths = {x: len(values[x].text) for x in atoms if type(x) is Var and x in pending}
        room = max(WIDTH - len(INDENT) * self.depth - _NAME_AND_CALL, _NAME_AND_CALL)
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
        self.statements.append(statement)
        frame.values[var] = name

    def _mark_section(self, sources: Sequence[Eqn]) -> None:
        if not sources:
            return
        origin = sources[-1].origin
        scope, backward = origin.scope, origin.backward
        # Only a new scope, or the start of the backward pass, opens a section.
        if (scope and (scope, backward) != self._section) or (backward and not self._section[1]):
            label = "/".join(scope)
            label = (f"{label}, backward" if scope else "Backward pass") if backward else label
            # The results of a block come after its end, and may go on in its last section.
            if self._heading != (label, self.depth):
                self.statements.append(Comment(label, starts_section=True))
            self._section, self._heading = (scope, backward), (label, self.depth)


def pattern_of(variables: Sequence[Var]) -> Any:
    """The pattern for `Writer.unpack` of values that were put together by `packed`."""
    return variables[0] if len(variables) == 1 else tuple(variables)
