"""Lowers operations that only move elements, mostly to arithmetic on indices.

y = x[2::3]   ->   the view y[i] = x[3 * i + 2]
"""

import itertools
from collections.abc import Sequence

from unjax.ir import Eqn, Shape, dtypes
from unjax.ir.sizes import Undecided, at_most, count_of, maximum, may_be_empty, minimum
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr, strides_of
from unjax.loops.ir.nest import is_tiny_axis
from unjax.loops.ir.statements import Copy
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.view import View

_MERGED = "a reshape merges its axes"


def _iota(context: Context, eqn: Eqn) -> list[View]:
    result, axis = eqn.output.type, eqn.attrs["dimension"]
    return [context.tabulate(result.shape, lambda at: scalar.from_index(at[axis], result.dtype))]


def _dim_as_value(context: Context, eqn: Eqn) -> list[View]:
    size, dtype = context.pool.index(eqn.attrs["dim"]), eqn.attrs["dtype"]
    if dtype is not dtypes.I32:
        return [View((), scalar.from_index(size, dtype))]
    if not at_most(abs(size.attr), dtype.limits[1]):
        context.narrow_sizes[abs(size.attr)] = None
    return [View((), scalar.known_to_fit(size, dtype))]


def _broadcast_in_dim(context: Context, eqn: Eqn) -> list[View]:
    (operand,), result = eqn.inputs, eqn.output.type
    x = context.stretched(operand, result) or context.read(operand)
    places = list(zip(eqn.attrs["broadcast_dimensions"], x.shape))

    def element(at: index.Index) -> Expr:
        return x.at([at[axis] if extent != 1 else at[axis] * 0 for axis, extent in places])

    return [context.tabulate(result.shape, element)]


def _reshape(context: Context, eqn: Eqn) -> list[View]:
    shape, x = eqn.output.type.shape, context.read(eqn.inputs[0])

    def reshaped(x: View) -> View:
        def element(at: index.Index) -> Expr:
            position = index.flatten(context.pool, at, strides_of(shape))
            return x.at(index.unflatten(position, x.shape))

        return context.tabulate(shape, element)

    try:
        result = reshaped(x)
    except Undecided:
        return [_reshaped_in_memory(context, eqn, x)]
    long = [axis for axis in result.axes if not is_tiny_axis(axis.extent)]
    if not result.items and index.divides(result.element, long[-1:]) and not context.is_expanded(x):
        context.dense(x, _MERGED, eqn.inputs[0])
        result = reshaped(context.view(eqn.inputs[0]))
    return [result]


def _reshaped_in_memory(context: Context, eqn: Eqn, x: View) -> View:
    """This needs no division, which an axis that may be empty rules out."""
    source = context.buffer(x.dtype, x.shape, _MERGED, eqn.inputs[0], strides_of(x.shape))
    target = context.dense_buffer(eqn.output, _MERGED)
    context.fill(source, x, eqn.inputs[0])
    context.body.append(Copy(target, source))
    return View.of_buffer(context.pool, target)


def _transpose(context: Context, eqn: Eqn) -> list[View]:
    x, order = context.read(eqn.inputs[0]), eqn.attrs["permutation"]
    return [context.tabulate(eqn.output.type.shape, lambda at: x.at_axes(order, at))]


def _rev(context: Context, eqn: Eqn) -> list[View]:
    x, axes = context.read(eqn.inputs[0]), eqn.attrs["dimensions"]

    def element(at: index.Index) -> Expr:
        return x.at([x.shape[axis] - 1 - i if axis in axes else i for axis, i in enumerate(at)])

    return [context.tabulate(x.shape, element)]


def _slice(context: Context, eqn: Eqn) -> list[View]:
    x = context.read(eqn.inputs[0])
    steps = list(zip(eqn.attrs["strides"], eqn.attrs["start_indices"]))

    def element(at: index.Index) -> Expr:
        return x.at([i * stride + start for i, (stride, start) in zip(at, steps)])

    return [context.tabulate(eqn.output.type.shape, element)]


def _pad(context: Context, eqn: Eqn) -> list[View]:
    x, value = context.read(eqn.inputs[0]), context.view(eqn.inputs[1]).element
    return [padded(context, x, value, eqn.attrs["padding_config"])]


def padded(context: Context, x: View, value: Expr, config: Sequence[Shape]) -> View:
    """`config` gives the padding before, after and between the elements along each axis."""
    spans = [n + gap * maximum(n - 1, 0) for n, (_, _, gap) in zip(x.shape, config)]
    shape = tuple(low + span + high for span, (low, high, _) in zip(spans, config))
    if 0 in (*x.shape, *shape):
        return View(shape, value)
    has_gaps = any(span != n and not is_tiny_axis(span) for span, n in zip(spans, x.shape))
    if (has_gaps and not context.is_tiny(shape)) or may_be_empty(x.shape):
        return _spread(context, x, value, config, shape)

    def element(at: index.Index) -> Expr:
        inside, source = [], []
        for i, span, (low, _, gap) in zip(at, spans, config):
            place = index.clamp(i - low, 0, span - 1)
            inside += [scalar.between(i, low, low + span - 1)]
            inside += [index.zero(index.remainder(place, gap + 1))]
            source.append(index.quotient(place, gap + 1))
        return scalar.select(scalar.all_of(context.pool, inside), x.at(source), value)

    return context.tabulate(shape, element)


def _spread(context: Context, x: View, value: Expr, config: Sequence[Shape], shape: Shape) -> View:
    """Pads by filling and then storing, which needs no division and no element to exist."""
    firsts = [
        minimum(maximum(-(low // (gap + 1)), 0), n) for n, (low, _, gap) in zip(x.shape, config)
    ]
    extents = tuple(
        count_of(first, minimum(n, (extent - 1 - low) // (gap + 1) + 1), 1)
        for first, n, extent, (low, _, gap) in zip(firsts, x.shape, shape, config)
    )
    if 0 in extents:
        return View(shape, value)
    buffer = context.buffer(x.dtype, shape, "it is padded between its elements")
    buffer.rewritten = True
    context.fill(buffer, View(shape, value))
    source = [i + first for i, first in zip(context.pool.axes(extents), firsts)]
    places = [i * (gap + 1) + low for i, (low, _, gap) in zip(source, config)]
    context.write(buffer, places, View(extents, x.at(source)))
    return View.of_buffer(context.pool, buffer)


def _concatenate(context: Context, eqn: Eqn) -> list[View]:
    result, axis = eqn.output.type, eqn.attrs["dimension"]
    parts = [context.read(x) for x in eqn.inputs if x.type.size != 0]
    starts = [0, *itertools.accumulate(part.shape[axis] for part in parts)]

    def element(at: index.Index) -> Expr:
        chosen = None
        for part, start, stop in reversed(list(zip(parts, starts, starts[1:]))):
            if not (at_most(at[axis].high + 1, start) or at_most(stop, at[axis].low)):
                inside = index.clamp(at[axis] - start, 0, stop - start - 1)
                own = part.at(index.replaced(at, axis, inside))
                chosen = scalar.select(index.negative(at[axis] - stop), own, chosen or own)
        assert chosen is not None
        return chosen

    few = len(parts) <= tuning.MOST_INLINE_PARTS or is_tiny_axis(starts[-1])
    if (few and not may_be_empty(x.shape[axis] for x in parts)) or context.is_tiny(result.shape):
        return [context.tabulate(result.shape, element)]
    buffer = context.buffer(result.dtype, result.shape, "it joins many arrays")
    for part, start in zip(parts, starts):
        context.write(buffer, index.replaced(part.axes, axis, part.axes[axis] + start), part)
    return [View.of_buffer(context.pool, buffer)]


RULES: dict[str, Rule] = {
    "iota": _iota,
    "dim_as_value": _dim_as_value,
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": _transpose,
    "rev": _rev,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _concatenate,
}
