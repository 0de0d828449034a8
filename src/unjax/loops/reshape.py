"""Changes the shape of a nest of two loops: joins them into one, or cuts them into tiles."""

from dataclasses import replace

from unjax.loops import index, scalar
from unjax.loops.expr import INDEX, Expr
from unjax.loops.statements import Loop, Statement, accesses, stored_values, substituted, targets

_SHORT_ROW = 256
_TILE = 16, 16
_LARGE_BYTES = 1 << 18  # Smaller arrays stay in the cache however they are crossed.
_CACHE_LINE = 64


def _pair(statement: Statement) -> tuple[Loop, Loop] | None:
    """A loop whose whole body is one innermost loop, if neither must keep its order."""
    if not isinstance(statement, Loop) or len(statement.body) != 1 or statement.locals:
        return None
    inner = statement.body[0]
    if not isinstance(inner, Loop) or not inner.is_innermost:
        return None
    return None if "fixed" in (statement.order, inner.order) else (statement, inner)


def join_loops(body: list[Statement], depth: int = 0) -> list[Statement]:
    """Short rows that follow each other in memory become one long row."""
    for s in body:
        if isinstance(s, Loop):
            s.body = join_loops(s.body, depth + 1)
    return [((pair := _pair(s)) and _joined(*pair, depth)) or s for s in body]


def _joined(outer: Loop, inner: Loop, depth: int) -> Loop | None:
    shape = outer.variable.extent, inner.variable.extent
    if shape[1] > _SHORT_ROW or outer.order != inner.order:
        return None
    flat = outer.variable.pool.axis(depth, shape[0] * shape[1])
    digits = dict(zip((outer.variable, inner.variable), index.unflatten(flat, shape)))
    body = substituted(inner.body, scalar.Substitution(digits))
    stored = [target for s in body for target in targets(s)]
    values = [value for s in body for value in stored_values(s)]
    if any(index.divides(expr, [flat]) for expr in stored + values):
        return None
    return replace(inner, variable=flat, body=body, values=outer.values)


def tile_loops(body: list[Statement]) -> list[Statement]:
    """Where rows are read as columns, tiles use up each cache line while it is there."""
    for s in body:
        if isinstance(s, Loop):
            s.body = tile_loops(s.body)
    return [_tiled(*pair) if (pair := _pair(s)) and _transposes(*pair) else s for s in body]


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
