"""Goes through a large transposed array in small squares, which stay in the cache.

for i: for j: y[i, j] = x[j, i]
->   for tile_row: for tile_column: for i in its 16 rows: for j in its 16 columns: the same
"""

from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir import index
from unjax.loops.ir.expr import INDEX, Expr
from unjax.loops.ir.statements import Loop, Statement
from unjax.loops.ir.uses import accesses
from unjax.loops.ir.walks import loop_pair


def tile_loops(body: list[Statement]) -> list[Statement]:
    for s in body:
        if isinstance(s, Loop):
            s.body = tile_loops(s.body)
    pairs = zip(body, map(loop_pair, body))
    return [_tiled(*pair) if pair and _is_legal(*pair) and _pays(*pair) else s for s, pair in pairs]


def _is_legal(outer: Loop, inner: Loop) -> bool:
    return outer.order == inner.order == "any"


def _pays(outer: Loop, inner: Loop) -> bool:
    """Both loops are long, and they go down the columns of a large array."""

    def crosses(access: Expr) -> bool:
        offset, itemsize = index.offset_of(access), access.dtype.numpy.itemsize
        far = (
            abs(index.likely_slope(offset, inner.variable) or 0) * itemsize
            > tuning.CACHE_LINE_BYTES
        )
        large = likely(access.buffer.nbytes) >= tuning.SMALLEST_TILED_BYTES
        return far and large and index.slope(offset, outer.variable) in (-1, 1)

    long = min(x.variable.likely_extent for x in (outer, inner)) >= tuning.SHORTEST_TILED_LOOP
    return long and any(map(crosses, accesses(inner.body)))


def _tiled(outer: Loop, inner: Loop) -> Loop:
    tiles, size = [], tuning.TILE
    for loop, name in zip((outer, inner), ("tile_row", "tile_column")):
        v = loop.variable
        tiles.append(v.pool.symbol(INDEX, name, (0, (v.extent - 1) // size)))
        start = tiles[-1] * size + v.low
        loop.span = start, index.least(start + size, v.high + 1)
    return Loop(tiles[0], [Loop(tiles[1], [outer])], "any", outer.values)
