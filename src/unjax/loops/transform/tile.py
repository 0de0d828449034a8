"""Tiles loops."""

from unjax.loops.ir import index
from unjax.loops.ir.expr import INDEX, Expr
from unjax.loops.ir.queries import accesses, loop_pair
from unjax.loops.ir.statements import Loop, Statement

_TILE = 16, 16
_LARGE_BYTES = 1 << 18  # Smaller arrays stay in the cache however they are crossed.
_CACHE_LINE = 64


def tile_loops(body: list[Statement]) -> list[Statement]:
    """Where rows are read as columns, tiles use up each cache line while it is there."""
    for s in body:
        if isinstance(s, Loop):
            s.body = tile_loops(s.body)
    return [_tiled(*pair) if (pair := loop_pair(s)) and _transposes(*pair) else s for s in body]


def _transposes(outer: Loop, inner: Loop) -> bool:
    def crosses(access: Expr) -> bool:
        offset, itemsize = index.offset_of(access), access.dtype.numpy.itemsize
        far = abs(index.slope(offset, inner.variable) or 0) * itemsize > _CACHE_LINE
        large = access.buffer.nbytes >= _LARGE_BYTES
        return far and large and index.slope(offset, outer.variable) in (-1, 1)

    long = min(outer.variable.extent, inner.variable.extent) >= 4 * max(_TILE)
    return long and outer.order == inner.order == "any" and any(map(crosses, accesses(inner.body)))


def _tiled(outer: Loop, inner: Loop) -> Loop:
    tiles = []
    for loop, size, name in zip((outer, inner), _TILE, ("tile_row", "tile_column")):
        v = loop.variable
        tiles.append(v.pool.symbol(INDEX, name, (0, (v.extent - 1) // size)))
        start = tiles[-1] * size + v.low
        loop.span = start, index.least(start + size, v.high + 1)
    return Loop(tiles[0], [Loop(tiles[1], [outer])], "any", outer.values)
