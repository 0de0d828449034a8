"""Puts a `tiled` equation in the place of each region that gains from one."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial

from unjax.ir import Atom, Block, Eqn
from unjax.loops import tuning
from unjax.loops.lower.context import Backend
from unjax.loops.tiling.control import CONTROL
from unjax.loops.tiling.emit import TiledRegion
from unjax.loops.tiling.estimates import steps_of
from unjax.loops.tiling.recompute import Recomputing
from unjax.loops.tiling.regions import Graph, Region, find_regions
from unjax.loops.tiling.sizes import Tiling, choose_tiling
from unjax.ops.builder import Builder
from unjax.ops.rewrite import substituted, with_blocks
from unjax.passes.dce import eliminate_dead_code

_Step = Eqn | Region


def tile_regions(block: Block, backend: Backend, steps: int = 1) -> Block:
    """`steps` is how often the loops around the block run it."""
    graph, enough = Graph(block, backend), tuning.threaded_work(steps)
    if sum(map(graph.estimates.work, block.eqns)) < enough:
        return block
    tilings = {
        region: tiling
        for region in find_regions(graph, enough)
        if (tiling := choose_tiling(region, graph.estimates, steps))
    }
    builder, values = Builder(), dict[Atom, Atom]()
    recomputing = Recomputing(graph, tilings)
    for step in _in_order(graph, tilings):
        if isinstance(step, Region):
            _emit_region(builder, graph, step, tilings[step], values, recomputing)
        elif step.op in CONTROL:
            inside = steps * (steps_of(step) if step.op != "while" else tuning.MANY_STEPS)
            eqn = with_blocks(step, partial(tile_regions, backend=backend, steps=inside))
            builder.append(substituted(eqn, values))
        else:
            builder.append(substituted(step, values))
    tiled = builder.finish(block.params, [values.get(x, x) for x in block.results])
    return eliminate_dead_code(tiled) if tilings else tiled


def _in_order(graph: Graph, regions: Collection[Region]) -> Iterator[_Step]:
    """As in the program, but that a region waits for all that its members need."""
    home: dict[Eqn, _Step] = {eqn: eqn for eqn in graph.block.eqns}
    home |= {eqn: region for region in regions for eqn in region.members}
    first = {home[eqn]: graph.position[eqn] for eqn in reversed(graph.block.eqns)}
    awaited, followers = defaultdict[_Step, set[_Step]](set), defaultdict[_Step, set[_Step]](set)
    for eqn in graph.block.eqns:
        for made, _ in graph.needs(eqn):
            if home[made] is not home[eqn]:
                awaited[home[eqn]].add(home[made])
                followers[home[made]].add(home[eqn])
    ready = sorted(at for step, at in first.items() if not awaited[step])
    while ready:
        yield (step := home[graph.block.eqns[heapq.heappop(ready)]])
        for follower in followers[step]:
            awaited[follower].remove(step)
            if not awaited[follower]:
                heapq.heappush(ready, first[follower])


def _emit_region(
    builder: Builder,
    graph: Graph,
    region: Region,
    tiling: Tiling,
    values: dict[Atom, Atom],
    recomputing: Recomputing,
) -> None:
    stored, again = recomputing.handed_on(region.members)
    values.update(TiledRegion(region.members, stored, tiling).emit(builder, values))
    for eqn in again:
        builder.append(substituted(eqn, values))
