"""Finds which equations each statement computes, for a program that has links.

An expression holds its equation and those of its operands. A statement computes what its
expressions hold. Code that is written once for several blocks stands for the equations of all.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from unjax.ir import Block, Eqn
from unjax.ir.compare import Fingerprints
from unjax.ir.links import NO_LINKS, Line, Links, Removal, note_removal, within
from unjax.ops.handover import all_links
from unjax.source.expr import Constant, Expr, Name
from unjax.source.parts import expressions_of, parts_of
from unjax.source.statements import Compound, Computing, Statement


class Tracker:
    def __init__(self) -> None:
        self._held: dict[Expr, list[Eqn]] = {}
        self._stated: set[Eqn] = set()
        self._spelled: set[Eqn] = set()
        self._wholes: dict[Eqn, Eqn] = {}  # For a part of a decomposition, the equation.

    def stated(self, statement: Statement, eqn: Eqn | None) -> None:
        """The statement is written for `eqn`. That of a body is not the work of its loop."""
        if isinstance(statement, Computing):
            own = [eqn] if eqn and not eqn.blocks() else []
            self._state(statement, [*self._held_in(expressions_of(statement)), *own])

    def decomposed(self, eqn: Eqn, expansion: Block) -> None:
        parts = (x for x in expansion.walk() if x.origin.links == eqn.origin.links)
        self._wholes.update(dict.fromkeys(parts, eqn))

    def spelled(
        self, eqn: Eqn, operands: Sequence[Expr], results: Sequence[Expr], new: Sequence[Statement]
    ) -> None:
        """A rule has given these results, and added the `new` statements on the way."""
        self._spelled.add(eqn)
        # A rule may take an operand apart, so that it is found in nothing.
        held = [eqn, *(x for x in self._held_in(operands) if x not in self._stated)]
        made = [x for x in results if type(x) not in (Name, Constant) and x not in operands]
        for expr in made:
            self._held[expr] = list(dict.fromkeys([*self._held_in([expr]), *held]))
        statements = [x for x in new if isinstance(x, Computing)]
        if not made and statements:
            heads = [x for x in statements if isinstance(x, Compound)]
            self._state((heads or statements)[-1], [x for x in held if x not in self._stated])
        elif not made:
            is_constant = any(type(x) is Constant for x in results)
            note_removal(eqn.origin.links, Removal.CONSTANT if is_constant else Removal.NEEDLESS)

    def _state(self, statement: Computing, eqns: list[Eqn]) -> None:
        statement.computes.extend(eqns)
        self._stated.update(eqns)

    def _held_in(self, exprs: Iterable[Expr]) -> Iterator[Eqn]:
        pending = list(exprs)
        while pending:
            expr = pending.pop()
            if expr in self._held:
                yield from self._held[expr]
            else:
                pending += parts_of(expr)[1]

    def lines(
        self, main: Block, written: Iterable[Sequence[Eqn]], alike: Fingerprints
    ) -> list[Line]:
        """For each line, from the equations that were written there."""
        twins, inside = self._twins(main, alike), cache(_links_inside)

        def line(eqns: Sequence[Eqn]) -> Line:
            every = {y for x in eqns for y in twins.get(self._whole(x), [x])}
            calls = (within(inside(x), x.origin.links) for x in every if x.op == "call")
            return Line(NO_LINKS.union(*(x.origin.links for x in every)), NO_LINKS.union(*calls))

        return list(map(line, written))

    def _whole(self, eqn: Eqn) -> Eqn:
        while eqn in self._wholes:
            eqn = self._wholes[eqn]
        return eqn

    def _twins(self, main: Block, alike: Fingerprints) -> dict[Eqn, list[Eqn]]:
        """For each equation that was spelled, all that it stands for."""
        twins = {eqn: [eqn] for eqn in self._spelled}
        written: dict[int, Block] = {}
        for block in main.nested():
            if not self._spelled.isdisjoint(block.eqns):
                written.setdefault(alike.of(block), block)

        @cache
        def pair(block: Block, text: Block, holder: Eqn | None) -> None:
            """`text` was written for `block`. What it leaves out, a counter say, `holder` does."""
            for eqn, own in zip(block.eqns, text.eqns):
                home = own if own in twins else holder
                if home is None:
                    continue
                twins[home].append(eqn)
                near = [x for x in own.blocks() if not self._spelled.isdisjoint(x.eqns)]
                for inner, other in zip(eqn.blocks(), own.blocks()):
                    same = (x for x in near if alike.of(x) == alike.of(other))
                    if other not in near:
                        other = next(same, written.get(alike.of(other), other))
                    pair(inner, other, home)

        pair(main, main, None)
        return twins


def _links_inside(call: Eqn) -> Links:
    return all_links(call.attrs["body"].eqns)
