"""Copies a program with a link on each equation, which a target hands on to its lines."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from unjax.ir import Block, Eqn, Function
from unjax.ir.links import Link
from unjax.ops.rewrite import map_blocks
from unjax.tools.explain.listing import Listing, bodies_of


def with_links(function: Function, listing: Listing) -> tuple[Function, list[Link]]:
    """For any reading of the listed program. Shared blocks stay so, to give the same code."""

    @cache
    def copied(block: Block) -> Block:
        eqns = (dataclasses.replace(x, attrs=map_blocks(x.attrs, copied)) for x in block.eqns)
        return Block(block.params, tuple(eqns), block.results)

    def listed(block: Block, rows: Sequence[int]) -> Iterator[tuple[Eqn, int]]:
        for eqn, at in zip(block.eqns, rows):
            yield eqn, at
            for (_, inner), inside in zip(bodies_of(eqn), listing.rows[at].bodies):
                yield from listed(inner, inside)

    body, links = copied(function.body), defaultdict[Eqn, list[Link]](list)
    for eqn, at in listed(body, listing.outermost):
        links[eqn].append(Link(at, listing.rows[at].end))
    for eqn, own in links.items():
        eqn.origin = eqn.origin.linked(frozenset(own))
    return dataclasses.replace(function, body=body), [x for own in links.values() for x in own]


def with_one_link_each(function: Function, listing: Listing) -> Function:
    """Each call has a body of its own, so that a running equation knows its row."""

    def copied(block: Block, rows: Sequence[int]) -> Block:
        return Block(block.params, tuple(map(linked, block.eqns, rows)), block.results)

    def linked(eqn: Eqn, at: int) -> Eqn:
        row, attrs = listing.rows[at], dict(eqn.attrs)
        bodies = [copied(body, inside) for (_, body), inside in zip(bodies_of(eqn), row.bodies)]
        keys = [key for key, value in attrs.items() if isinstance(value, Block)]
        attrs.update(zip(keys, bodies))
        if branches := tuple(bodies[len(keys) :]):
            attrs["branches"] = branches
        origin = eqn.origin.linked(frozenset([Link(at, row.end)]))
        return Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, origin)

    return dataclasses.replace(function, body=copied(function.body, listing.outermost))
