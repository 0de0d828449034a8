"""Adds `del` after the last use of each large temporary, to keep the peak of memory low."""

from collections.abc import Iterable, Sequence

from unjax.ir import Atom, Eqn, Var
from unjax.ir.sizes import likely
from unjax.source.expr import Name, packed
from unjax.source.parts import captured_variables, flattened, mentions, variables_in
from unjax.source.statements import Compound, FunctionDef, Simple, Statement, delete
from unjax.targets.python.writer import Frame, Writer

_LARGE_BYTES = 1 << 20


def _is_large(atom: Atom) -> bool:
    return likely(atom.type.nbytes) >= _LARGE_BYTES


class EarlyResults:
    """Writes a small result of a large array before the next large one is made.

    Left to wait for its user, it would keep the large array alive.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[Frame, Var]] = []

    def visit(self, writer: Writer, eqn: Eqn) -> None:
        frame = writer.frame
        if any(map(_is_large, eqn.outputs)):
            for owner, var in self._waiting:
                if owner is frame and var in frame.pending:
                    writer.variable(var)
            self._waiting.clear()
            return
        for var in eqn.outputs:
            operands = (x for source in frame.pending.get(var, ()) for x in source.inputs)
            if any(_is_large(x) and x not in frame.block.params for x in operands):
                self._waiting.append((frame, var))


def free_dead_arrays(function: FunctionDef) -> None:
    """A parameter is left alone: the caller holds its array."""
    body = function.body = list(function.body)
    kept = captured_variables(body).union(*map(variables_in, function.params))
    _free(body, [name for name in dict.fromkeys(_large_names(body)) if name not in kept])


def _free(body: list[Statement], names: Sequence[str]) -> None:
    """Deletes each name in the innermost body that holds all its mentions, after the last."""
    if not names:
        return
    places: dict[str, list[int]] = {name: [] for name in names}
    for position, statement in enumerate(body):
        for name in places.keys() & mentions(statement):
            places[name].append(position)
    inner: dict[int, list[str]] = {}
    after: dict[int, list[str]] = {}
    for name, positions in places.items():
        last = positions[-1]
        if len(positions) == 1 and isinstance(body[last], Compound):
            inner.setdefault(last, []).append(name)
            continue
        while last + 1 < len(body) and _continues(body[last + 1]):
            last += 1
        after.setdefault(last, []).append(name)
    for position, local in inner.items():
        compound = body[position]
        assert isinstance(compound, Compound) and isinstance(compound.body, list)
        bound = {name for head in compound.heads for name in variables_in(head)}
        _free(compound.body, [name for name in local if name not in bound])
    end = len(body) - _closing_statements(body[-1])
    for position in sorted((x for x in after if x < end), reverse=True):
        body.insert(position + 1, delete(packed([Name(name) for name in after[position]])))


def _continues(statement: Statement) -> bool:
    return isinstance(statement, Compound) and statement.keyword in ("elif", "else")


def _closing_statements(last: Statement) -> int:
    """How many need no `del` after them: a return, and the one before unless that allocates."""
    if not isinstance(last, Simple) or last.keyword != "return":
        return 0
    return 1 if any(_is_large(x) for eqn in last.sources for x in eqn.outputs) else 2


def _large_names(body: Sequence[Statement]) -> Iterable[str]:
    for statement in flattened(body):
        if isinstance(statement, Simple) and statement.keyword == "=" and statement.sources:
            assert statement.target is not None
            is_item = statement.target.text.endswith("]")
            if not is_item and any(map(_is_large, statement.sources[-1].outputs)):
                yield from (name for name in variables_in(statement.target) if name != "_")
