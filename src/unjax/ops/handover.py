"""Hands the links of equations that a pass does away with to those that take over their work.

    t = transpose(w); y = x @ t   ->   y = einsum(x, w), with the links of both

A rule need not say what it has looked through. That shows afterwards, in what has become dead.
"""

from collections.abc import Iterable, Sequence

from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ir.links import NO_LINKS, Link, Links, Removal, note_removal
from unjax.ops.builder import Builder
from unjax.ops.spec import Trait
from unjax.ops.table import has_effects, having

_MOVES = having(Trait.MOVES)


def credit(eqn: Eqn, links: Links) -> None:
    """The equation does their work too. It changes in place, so that shared blocks stay shared."""
    if not links <= eqn.origin.links:
        eqn.origin = eqn.origin._replace(links=eqn.origin.links | links)


def credit_twin(eqn: Eqn, twin: Eqn) -> None:
    """For two that are the same, down to their blocks, when only `eqn` stays."""
    credit(eqn, twin.origin.links)
    for own, other in zip(eqn.blocks(), twin.blocks()):
        for pair in zip(own.eqns, other.eqns) if own is not other else ():
            credit_twin(*pair)


def all_links(eqns: Iterable[Eqn]) -> Links:
    """With those of the equations inside them."""
    found: set[Link] = set()
    for eqn in eqns:
        found.update(eqn.origin.links, *(x.origin.links for y in eqn.blocks() for x in y.walk()))
    return frozenset(found)


class Handover:
    """Follows one sweep over a block."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._heirs: dict[Var, list[Eqn]] = {}  # What stands in place of each value's readers.

    def replaced(self, eqn: Eqn, results: Sequence[Atom], added: Sequence[Eqn]) -> None:
        """The `added` equations give the results in place of `eqn`."""
        links = eqn.origin.links
        if not links:
            return
        found = filter(None, map(self._builder.producer, results))
        heirs = list(added) or [x for x in found if links <= x.origin.links]
        if eqn.blocks():
            inner = all_links([eqn]) - links
            if not heirs or not inner.isdisjoint(all_links(heirs)):
                # Its body lives on. What is missing then is a branch that is never taken, say.
                kept = all_links(heirs)
                note_removal(inner - kept, Removal.UNUSED)
                for link in links - kept:
                    link.removal = Removal.INLINED
                return
            _bequeath(eqn, inner, heirs)
        if not heirs:
            is_constant = bool(results) and all(type(x) is Const for x in results)
            note_removal(links, Removal.CONSTANT if is_constant else Removal.NEEDLESS)
        for x in eqn.inputs:
            if type(x) is Var:
                self._heirs.setdefault(x, []).extend(heirs)

    def finish(self, block: Block) -> Block:
        """The block that the sweep built. Dead equations that have heirs lose their links."""
        if not self._heirs:
            return block
        live: set[Atom] = {x for x in block.results if type(x) is Var}
        passed: dict[Eqn, list[Eqn]] = {}
        eqns = []
        for eqn in reversed(block.eqns):
            if not live.isdisjoint(eqn.outputs) or has_effects(eqn):
                live.update(x for x in eqn.inputs if type(x) is Var)
            elif any(x in self._heirs for x in eqn.outputs):
                direct = (heir for x in eqn.outputs for heir in self._heirs.get(x, ()))
                found = {y: None for x in direct for y in passed.get(x, [x]) if y is not eqn}
                heirs = passed[eqn] = _bequeath(eqn, all_links([eqn]), list(found))
                for x in eqn.inputs:
                    if type(x) is Var:
                        self._heirs.setdefault(x, []).extend(heirs)
                eqn = Eqn(eqn.op, eqn.inputs, eqn.outputs, eqn.attrs, eqn.origin.linked(NO_LINKS))
            else:
                passed[eqn] = []
            eqns.append(eqn)
        return Block(block.params, tuple(reversed(eqns)), block.results)


def _bequeath(eqn: Eqn, links: Links, candidates: Sequence[Eqn]) -> list[Eqn]:
    """Gives those that got the links. Arithmetic cannot be the work of what only moves elements."""
    heirs = [x for x in candidates if x.op not in _MOVES]
    if not heirs and (eqn.op in _MOVES or not any(x.type.dtype.is_inexact for x in eqn.outputs)):
        heirs = list(candidates)
    for heir in heirs:
        credit(heir, links)
    if not heirs:
        note_removal(links, Removal.NEEDLESS)
    return heirs
