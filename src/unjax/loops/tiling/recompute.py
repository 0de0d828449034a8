"""Chooses which values a region stores for later equations, and which those compute again.

s = sigmoid(x @ w), with both s and s * (1 - s) needed later   ->   only x @ w is stored
"""

from collections.abc import Collection, Iterable
from functools import cached_property

from unjax.ir import Atom, Eqn, Var
from unjax.loops import tuning
from unjax.loops.lower.sharing import find_sharing
from unjax.loops.tiling.estimates import VIEWS, is_seed
from unjax.loops.tiling.regions import Graph, Region

_COPIES = ("gather", "concatenate")


class Recomputing:
    def __init__(self, graph: Graph, regions: Iterable[Region]) -> None:
        self._graph = graph
        self._tiled = {eqn for region in regions for eqn in region.members}

    @cached_property
    def _compared(self) -> set[Var]:
        """These must not be computed twice, as the two might be rounded differently."""
        sharing = find_sharing(self._graph.block, self._graph.backend.is_elementwise)
        return sharing.tested | sharing.ranked

    def handed_on(self, members: Collection[Eqn]) -> tuple[set[Atom], list[Eqn]]:
        """The values to store, and the equations to repeat after the region."""
        graph = self._graph
        wanted: set[Atom] = {
            x
            for eqn in members
            for x in eqn.outputs
            if x in graph.block.results or any(user not in members for user in graph.users[x])
        }
        repeatable, again = self._repeatable(members, wanted), []
        for eqn in reversed(list(members)):
            if eqn in repeatable and eqn.output in wanted:
                wanted.remove(eqn.output)
                wanted.update(eqn.inputs)
                again.append(eqn)
        return wanted, again[::-1]

    def _repeatable(self, members: Collection[Eqn], wanted: Collection[Atom]) -> set[Eqn]:
        """Views, what is far larger than its sources, and what follows from stored values."""
        made = {x for eqn in members for x in eqn.outputs}
        sources: dict[Atom, int] = {}  # The size of the largest array that it is computed from.
        costs: dict[Atom, int] = {}  # Of one element, from values that are at hand anyway.
        found = set()
        for eqn in members:
            cost = self._cost(eqn)
            if cost is not None:
                y = eqn.output
                size = max((sources.get(x, x.type.size) for x in eqn.inputs), default=0)
                parts = (costs.get(x, tuning.REPEATED_COST + 1) for x in eqn.inputs if x in made)
                costs[y] = cost + sum(parts)
                is_cheap = costs[y] <= tuning.REPEATED_COST and self._fuses(y, members)
                is_expanded = size * tuning.EXPANSION <= y.type.size
                if eqn.op in VIEWS or is_expanded or is_cheap:
                    found.add(eqn)
                    sources[y] = size
                    continue
            costs.update((x, 0) for x in eqn.outputs if x in wanted)
        return found

    def _cost(self, eqn: Eqn) -> int | None:
        if eqn.op in VIEWS or eqn.op in _COPIES:
            return int(eqn.op in _COPIES)
        backend = self._graph.backend
        if not backend.is_elementwise(eqn) or eqn.output in self._compared:
            return None
        return backend.cost(eqn.op, eqn.inputs[-1].type.dtype)

    def _fuses(self, var: Var, members: Collection[Eqn]) -> bool:
        """Whether its later users can compute it as they go."""
        later = (user for user in self._graph.users[var] if user not in members)
        is_result = var in self._graph.block.results
        return not is_result and all(x in self._tiled or not is_seed(x) for x in later)
