"""Chooses the equations that are tiled together.

From the heaviest product, routine or loop, one axis spreads to all that can be split along it. That
group falls into regions wherever an equation needs the whole of what another has made.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from unjax.ir import Atom, Block, Eqn, Var
from unjax.loops import tuning
from unjax.loops.lower.context import Backend
from unjax.loops.tiling.control import CONTROL, control_splits
from unjax.loops.tiling.estimates import Estimates, is_seed, is_serial, partials_cost, passing_cost
from unjax.loops.tiling.splits import Split, array_splits, extents_of, places_of
from unjax.ops.table import has_effects

Members = dict[Eqn, Split]


@dataclass(slots=True, eq=False)
class Region:
    members: Members = field(default_factory=dict)  # In the order of the program.
    negligible: int = 0  # Work that need not suit the size of the tiles.


class Graph:
    """The equations of one block, with who makes and who uses each value."""

    def __init__(self, block: Block, backend: Backend) -> None:
        self.block = block
        self.backend = backend
        self.estimates = Estimates(backend)
        self.position = {eqn: at for at, eqn in enumerate(block.eqns)}
        self.producer: dict[Atom, Eqn] = {x: eqn for eqn in block.eqns for x in eqn.outputs}
        self.users = defaultdict[Atom, list[Eqn]](list)
        for eqn in block.eqns:
            for x in dict.fromkeys(x for x in eqn.inputs if isinstance(x, Var)):
                self.users[x].append(eqn)
        effects = [eqn for eqn in block.eqns if has_effects(eqn)]
        self._earlier_effect = dict(zip(effects[1:], effects))
        self._made_anywhere: dict[Atom, Eqn] = dict(self.producer)
        self.splits = cache(self._splits)

    def _splits(self, eqn: Eqn) -> list[Split]:
        if has_effects(eqn) or not all(_is_plain(x) for x in (*eqn.inputs, *eqn.outputs)):
            return []
        if eqn.op not in CONTROL:
            return array_splits(eqn, self.backend.is_elementwise(eqn))
        eqns = [inner for block in eqn.blocks() for inner in block.eqns]
        if not all(x.type.is_fixed for inner in eqns for x in inner.outputs):
            return []
        self._made_anywhere.update((x, inner) for inner in eqns for x in inner.outputs)
        stacks = (self.producer.get(x) for x in eqn.inputs)
        layers = {at for at, made in enumerate(stacks) if made and made.op == "rows"}
        found = control_splits(eqn, self.splits, self._made_anywhere.get)
        return [split for split in found if all(split.inputs[at] is None for at in layers)]

    def needs(self, eqn: Eqn) -> Iterator[tuple[Eqn, int | None]]:
        """The equations that must come before it, each with the operand that it makes, if any."""
        yield from ((self.producer[x], at) for at, x in enumerate(eqn.inputs) if x in self.producer)
        if eqn in self._earlier_effect:
            yield self._earlier_effect[eqn], None


def _is_plain(atom: Atom) -> bool:
    return atom.type.is_fixed and atom.type.size > 0


def find_regions(graph: Graph, enough: int) -> list[Region]:
    """No path leads out of a region and back into it."""
    work, taken = graph.estimates.work, dict[Eqn, Region]()
    seeds = [x for x in graph.block.eqns if is_seed(x) and work(x) >= enough // tuning.SEED_SHARE]
    for seed in sorted(seeds, key=work, reverse=True):
        negligible = work(seed) // tuning.SEED_SHARE
        splits = [x for x in graph.splits(seed) if seed not in taken and _may_lead(seed, x)]
        groups = [_Spreading(graph, taken, negligible).run(seed, split) for split in splits]
        if best := max(groups, key=lambda members: _merit(graph, members), default=None):
            taken |= dict.fromkeys(best, Region(best, negligible))
    stages: dict[Eqn, int] = {}
    regions: dict[tuple[Region, int], Region] = {}
    for eqn in graph.block.eqns:
        group = taken.get(eqn)
        stages[eqn] = stage = max(
            (
                stages[made]
                + (made in taken and not (group and _joins(group.members, made, eqn, at)))
                for made, at in graph.needs(eqn)
            ),
            default=0,
        )
        if group:
            region = regions.setdefault((group, stage), Region({}, group.negligible))
            region.members[eqn] = group.members[eqn]
    return list(regions.values())


def _may_lead(seed: Eqn, split: Split) -> bool:
    """A product has better ways to share its work than partial sums, unless its result is small."""
    return not split.combine or is_serial(seed) or seed.output.type.size < tuning.SMALL_PRODUCT


def _joins(members: Members, made: Eqn, user: Eqn, operand: int | None) -> bool:
    """Whether a tile of the user needs just the same tile of what was made."""
    if made not in members or operand is None:
        return False
    axis = members[made].outputs[made.outputs.index(user.inputs[operand])]
    return axis is not None and axis == members[user].inputs[operand]


def _merit(graph: Graph, members: Members) -> tuple[int, int]:
    """The work, less that of passing values on whole. Of equals, the outermost axis is best."""
    merit = sum(map(graph.estimates.work, members))
    for eqn, split in members.items():
        merit -= partials_cost(eqn) if split.combine else 0
        for x in eqn.outputs:
            uses = [(y, at) for y in graph.users[x] for at, z in enumerate(y.inputs) if z is x]
            if not all(y in members and _joins(members, eqn, y, at) for y, at in uses):
                merit -= passing_cost(x)
    axes = (axis or 0 for split in members.values() for axis in split.outputs)
    return merit if members else -(1 << 62), -sum(axes)


class _Spreading:
    def __init__(self, graph: Graph, taken: Mapping[Eqn, Region], negligible: int) -> None:
        self._graph = graph
        self._taken = taken
        self._negligible = negligible
        self._members: Members = {}
        self._axes: dict[Atom, int] = {}
        self._units = 0  # Into this many pieces all the members can be cut.
        self._pending: list[tuple[bool, int]] = []  # Producers, last first; then users, in order.

    def run(self, seed: Eqn, split: Split) -> Members:
        if self._suits(seed, split):
            self._add(seed, split)
        while self._pending:
            eqn = self._graph.block.eqns[abs(heapq.heappop(self._pending)[1])]
            if eqn not in self._members and eqn not in self._taken:
                options = [x for x in self._graph.splits(eqn) if self._agreement(eqn, x)]
                options = [x for x in options if self._suits(eqn, x)]
                if options:
                    self._add(
                        eqn, max(options, key=lambda x: (not x.combine, self._agreement(eqn, x)))
                    )
        return {
            x: self._members[x] for x in sorted(self._members, key=self._graph.position.__getitem__)
        }

    def _agreement(self, eqn: Eqn, split: Split) -> int:
        """The size of its arrays that already have this axis."""
        return sum(x.type.size for x, axis in places_of(eqn, split) if self._axes.get(x) == axis)

    def _suits(self, eqn: Eqn, split: Split) -> bool:
        estimates = self._graph.estimates
        most = estimates.most_tiles(eqn, split, self._negligible)
        if min(most, math.gcd(self._units, *extents_of(eqn, split))) < tuning.FEWEST_TILES:
            return False
        if eqn.op in CONTROL and None in split.outputs:
            return all(
                axis is not None or _is_unused(self._graph, x)
                for x, axis in zip(eqn.outputs, split.outputs)
            )
        return not split.combine or estimates.affords_partials(eqn)

    def _add(self, eqn: Eqn, split: Split) -> None:
        graph = self._graph
        self._members[eqn] = split
        self._units = math.gcd(self._units, *extents_of(eqn, split))
        for x, axis in places_of(eqn, split):
            if isinstance(x, Var) and x not in self._axes:
                self._axes[x] = axis
                if x in graph.producer:
                    heapq.heappush(self._pending, (False, -graph.position[graph.producer[x]]))
                for user in graph.users[x]:
                    heapq.heappush(self._pending, (True, graph.position[user]))


def _is_unused(graph: Graph, var: Var) -> bool:
    return not graph.users[var] and var not in graph.block.results
