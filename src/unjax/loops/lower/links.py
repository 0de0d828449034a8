"""Puts the links of equations on the expressions and the buffers that they are lowered to.

Arithmetic has expressions of its own, which keep their links when they are rebuilt. A view that
only moves elements has none, so its links ride on it, into whatever reads or stores it.
"""

from collections.abc import Iterable, Sequence

from unjax.ir import Eqn
from unjax.ir.links import NO_LINKS, Links, Removal, note_removal
from unjax.loops.ir.expr import INDEX, Buffer, Expr
from unjax.loops.ir.statements import Accumulate, Statement
from unjax.loops.ir.uses import operands
from unjax.loops.ir.walks import everything
from unjax.loops.lower.view import View
from unjax.ops.handover import all_links
from unjax.ops.spec import Trait
from unjax.ops.table import having

_MOVES = having(Trait.MOVES)
_SHARED = ("const", "symbol", "load", "from_index")  # Unrelated equations have the same ones.


class Tagger:
    def __init__(self) -> None:
        self._riders: dict[View, Links] = {}
        self._lowered: set[Eqn] = set()
        self._buffers: dict[Eqn, list[Buffer]] = {}  # Those that each made for its own use.

    def made(self, buffer: Buffer, eqn: Eqn | None, stored: View | None) -> None:
        """`eqn` is being lowered. The buffer is for an earlier value, if that is `stored`."""
        if stored is None or (stored.element.op == "load" and stored not in self._riders):
            buffer.origin = buffer.origin.linked(eqn.origin.links if eqn else NO_LINKS)
        if stored is not None:
            _credit(buffer, self._riders.get(stored, NO_LINKS))
        elif eqn is not None and eqn.origin.links:
            self._buffers.setdefault(eqn, []).append(buffer)

    def written(self, buffer: Buffer, view: View) -> None:
        """A mere copy, as to a result, counts as the work of what made the value."""
        _credit(buffer, self._riders.get(view, NO_LINKS))
        if not buffer.origin.links and view.element.op == "load":
            _credit(buffer, view.element.buffer.origin.links)

    def lowered(
        self,
        eqn: Eqn,
        given: Sequence[View],
        results: Sequence[View],
        statements: Sequence[Statement],
        is_elementwise: bool,
    ) -> None:
        links, buffers = eqn.origin.links, self._buffers.pop(eqn, [])
        self._lowered.add(eqn)
        for block in eqn.blocks():  # Such as the body of a loop with no steps.
            note_removal(all_links(x for x in block.eqns if x not in self._lowered), Removal.UNUSED)
        if not eqn.blocks():
            links = links.union(*(self._riders.get(x, ()) for x in given))
        fresh = [view for view in results if view not in given]
        roots = [x for view in fresh for x in view.items or [view.element]]
        for statement in everything(statements):
            roots += operands(statement)
            roots += statement.reducer.step if isinstance(statement, Accumulate) else ()
        own = _untagged(roots)
        if is_elementwise:  # Another equation may have made the very same expression.
            own += [x for x in roots if x.links and not any(x is y.element for y in given)]
        for node in own:
            node.links |= links
        for buffer in buffers:
            _credit(buffer, links)
        has_work = buffers or any(x.dtype.is_inexact and x.op != "select" for x in own)
        if eqn.op in _MOVES or not has_work:
            # Indices and tests may yet dissolve in the bounds of a loop.
            note_removal(links, Removal.VIEW if fresh else Removal.NEEDLESS)
        for view in fresh:
            if not buffers and (eqn.op in _MOVES or not own or view.element.needs <= {*view.axes}):
                self._riders[view] = self._riders.get(view, NO_LINKS) | links


def _credit(buffer: Buffer, links: Links) -> None:
    buffer.origin = buffer.origin.linked(buffer.origin.links | links)


def _untagged(roots: Iterable[Expr]) -> list[Expr]:
    """The operations in these expressions, down to those that other equations made."""
    seen, pending = set[Expr](), list(roots)
    while pending:
        node = pending.pop()
        if node not in seen and not node.links:
            seen.add(node)
            pending += node.args
    return [x for x in seen if x.op not in _SHARED and x.dtype is not INDEX]
