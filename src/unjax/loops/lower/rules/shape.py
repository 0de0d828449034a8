"""Lowers operations that only move elements, mostly to arithmetic on indices.

y = x[2::3]   ->   the view y[i] = x[3 * i + 2]
"""

import itertools
from collections.abc import Sequence

from unjax.ir import Eqn, Shape
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr, strides_of
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.view import View


def _iota(context: Context, eqn: Eqn) -> list[View]:
    result, axis = eqn.output.type, eqn.attrs["dimension"]
    return [context.tabulate(result.shape, lambda at: scalar.from_index(at[axis], result.dtype))]


def _broadcast_in_dim(context: Context, eqn: Eqn) -> list[View]:
    (operand,), result = eqn.inputs, eqn.output.type
    times = result.size // operand.type.size
    x = context.reread(operand, times) if times > 1 else context.read(operand)
    places = list(zip(eqn.attrs["broadcast_dimensions"], x.shape))

    def element(at: index.Index) -> Expr:
        return x.at([at[axis] if extent > 1 else at[axis] * 0 for axis, extent in places])

    return [context.tabulate(result.shape, element)]


def _reshape(context: Context, eqn: Eqn) -> list[View]:
    shape, x = eqn.output.type.shape, context.read(eqn.inputs[0])

    def reshaped(x: View) -> View:
        def element(at: index.Index) -> Expr:
            position = index.flatten(context.pool, at, strides_of(shape))
            return x.at(index.unflatten(position, x.shape))

        return context.tabulate(shape, element)

    result = reshaped(x)
    long = [axis for axis in result.axes if axis.extent > tuning.TINY_AXIS]
    if not result.items and index.divides(result.element, long[-1:]) and not context.is_expanded(x):
        context.dense(x, "a reshape merges its axes", eqn.inputs[0])
        result = reshaped(context.view(eqn.inputs[0]))
    return [result]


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
    spans = [n + gap * max(n - 1, 0) for n, (_, _, gap) in zip(x.shape, config)]
    shape = tuple(low + span + high for span, (low, high, _) in zip(spans, config))
    if not x.size or 0 in shape:
        return View(shape, value)
    has_gaps = any(span > n > 1 and span > tuning.TINY_AXIS for span, n in zip(spans, x.shape))
    if has_gaps and not context.is_tiny(shape):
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
    """Pads between elements by filling and then storing, which needs no division."""
    kept = [
        range(max(-(low // (gap + 1)), 0), min(n, (extent - 1 - low) // (gap + 1) + 1))
        for n, extent, (low, _, gap) in zip(x.shape, shape, config)
    ]
    if not all(kept):
        return View(shape, value)
    buffer = context.buffer(x.dtype, shape, "it is padded between its elements")
    buffer.rewritten = True
    context.fill(buffer, View(shape, value))
    extents = tuple(map(len, kept))
    source = [i + span.start for i, span in zip(context.pool.axes(extents), kept)]
    places = [i * (gap + 1) + low for i, (low, _, gap) in zip(source, config)]
    context.write(buffer, places, View(extents, x.at(source)))
    return View.of_buffer(context.pool, buffer)


def _concatenate(context: Context, eqn: Eqn) -> list[View]:
    result, axis = eqn.output.type, eqn.attrs["dimension"]
    parts = [context.read(x) for x in eqn.inputs if x.type.size]
    starts = [0, *itertools.accumulate(part.shape[axis] for part in parts)]

    def element(at: index.Index) -> Expr:
        chosen = None
        for part, start, stop in reversed(list(zip(parts, starts, starts[1:]))):
            if start <= at[axis].high and at[axis].low < stop:
                inside = index.clamp(at[axis] - start, 0, stop - start - 1)
                own = part.at(index.replaced(at, axis, inside))
                chosen = scalar.select(index.negative(at[axis] - stop), own, chosen or own)
        assert chosen is not None
        return chosen

    few = len(parts) <= tuning.MOST_INLINE_PARTS or starts[-1] <= tuning.TINY_AXIS
    if few or context.is_tiny(result.shape):
        return [context.tabulate(result.shape, element)]
    buffer = context.buffer(result.dtype, result.shape, "it joins many arrays")
    for part, start in zip(parts, starts):
        context.write(buffer, index.replaced(part.axes, axis, part.axes[axis] + start), part)
    return [View.of_buffer(context.pool, buffer)]


RULES: dict[str, Rule] = {
    "iota": _iota,
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": _transpose,
    "rev": _rev,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _concatenate,
}
