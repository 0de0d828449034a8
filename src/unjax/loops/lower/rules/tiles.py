"""Lowers `tiled`: threads take tiles, and each runs the whole body on its own in its own memory.

y = tiled(f, x)   ->   in parallel for tile: y[its rows] = f(x[its rows])
"""

from collections.abc import Sequence

from unjax.ir import Eqn, Var
from unjax.loops.ir import index
from unjax.loops.ir.expr import INDEX, Buffer, Expr
from unjax.loops.ir.statements import Leave, Repeat
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.layout import strides_like
from unjax.loops.lower.rules.control import State
from unjax.loops.lower.rules.reducers import identity
from unjax.loops.lower.view import View


def _tiled(context: Context, eqn: Eqn) -> list[View]:
    attrs, pool = eqn.attrs, context.pool
    body, tiles, axes = attrs["body"], attrs["tiles"], attrs["output_axes"]
    operands = [
        context.reread(x, tiles) if axis is None else context.read(x)
        for x, axis in zip(eqn.inputs, attrs["input_axes"])
    ]
    whole = [x for x, axis in zip(operands, attrs["input_axes"]) if axis is None]
    partials = [var for var, axis in zip(eqn.outputs, axes) if axis is None]
    buffers = {var: context.dense_buffer(var, "each chunk of tiles has one") for var in partials}

    def run(tile: Expr, totals: Sequence[View]) -> list[View]:
        given = zip(operands, body.params, attrs["input_axes"])
        parts = [_part(context, x, param, axis, tile) for x, param, axis in given]
        results = context.run(body, [*parts, *totals], is_tile=True)
        for var, y, axis in zip(eqn.outputs, results, axes):
            if axis is not None:
                buffers[var] = _collected(context, var, y, axis, tile)
        return [y for y, axis in zip(results, axes) if axis is None]

    chunks = partials[0].type.shape[0] if partials else tiles
    chunk = pool.symbol(INDEX, "chunk" if partials else "tile", (0, chunks - 1))
    with context.repeated(whole, in_time=False) as statements:
        if not partials:
            run(chunk, [])
        else:
            totals = body.params[len(operands) :]
            state = State(context, totals, "it is the total over a chunk of tiles")
            starts = zip(totals, attrs["combines"])
            state.set(
                [View(x.type.shape, identity(pool, op, x.type.dtype)) for x, op in starts], True
            )
            each = -(-tiles // chunks)
            step = pool.symbol(INDEX, "tile", (0, each - 1))
            with context.nested() as inner:
                if chunks * each > tiles:
                    inner.append(Leave(index.negative(chunk * each + step - tiles)))
                state.set(run(index.least(chunk * each + step, tiles - 1), state.views()))
            statements.append(Repeat(step, inner))
            for var, total in zip(partials, state.views()):
                context.write(buffers[var], [chunk, *total.axes], total, var)
    context.body.append(Repeat(chunk, statements, threads=True, is_paced=attrs["is_paced"]))
    return [View.of_buffer(pool, buffers[var]) for var in eqn.outputs]


def _shifted(at: index.Index, axis: int, tile: Expr, length: int) -> list[Expr]:
    return index.replaced(at, axis, at[axis] + tile * length)


def _part(context: Context, x: View, param: Var, axis: int | None, tile: Expr) -> View:
    if axis is None:
        return x
    shape = param.type.shape
    return context.tabulate(shape, lambda at: x.at(_shifted(at, axis, tile, shape[axis])))


def _collected(context: Context, var: Var, part: View, axis: int, tile: Expr) -> Buffer:
    """The whole result, laid out as its parts are, and with this part stored in it."""
    strides = strides_like(part.element, part.axes, var.type.shape)
    buffer = context.buffer(part.dtype, var.type.shape, "it collects tiles", var, strides)
    context.write(buffer, _shifted(part.axes, axis, tile, part.shape[axis]), part, var)
    return buffer


RULES: dict[str, Rule] = {"tiled": _tiled}
