"""Reductions over axes and windows, and cumulative operations."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from unjax.decompose.precision import LONG_RUN, accumulator_type
from unjax.ir import Atom, Attrs, Block, Eqn, Shape, dtypes
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr
from unjax.loops.ir.nest import TINY_AXIS
from unjax.loops.ir.statements import Accumulate, Store
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.rules import reducers
from unjax.loops.lower.rules.shape import padded
from unjax.loops.lower.view import View
from unjax.ops.reduce import REDUCTIONS

_EXACT = ("select_n", "max", "min", "abs", "neg")


def _along(x: View, axes: Shape) -> Callable[[index.Index, index.Index], Expr]:
    def element(at: index.Index, over: index.Index) -> Expr:
        parts = iter(at), iter(over)
        return x.at([next(parts[axis in axes]) for axis in range(len(x.shape))])

    return element


def _reduced(eqn: Eqn, key: str) -> tuple[Shape, Shape]:
    """The reduced axes, in order, and their extents."""
    axes = tuple(sorted(eqn.attrs[key]))
    return axes, tuple(eqn.inputs[0].type.shape[axis] for axis in axes)


def _reduction(op: str, context: Context, eqn: Eqn) -> list[View]:
    x, (axes, extents) = context.view(eqn.inputs[0]), _reduced(eqn, "axes")
    shape = eqn.output.type.shape
    return [reducers.fold_named(context, op, x.dtype, shape, extents, _along(x, axes), axes)]


def _arg_extreme(op: str, context: Context, eqn: Eqn) -> list[View]:
    x, (axes, extents) = context.view(eqn.inputs[0]), _reduced(eqn, "axes")
    # Positions as wide as the values keep the lanes of a vector in step.
    position = dtypes.I32 if extents[0] < 1 << 31 and x.dtype.bits < 64 else dtypes.I64
    element, result = _along(x, axes), eqn.output.type

    def elements(at: index.Index, over: index.Index) -> list[Expr]:
        return [element(at, over), scalar.from_index(over[0], position)]

    reducer = reducers.arg_extreme(context.pool, op, x.dtype, position)
    _, found = reducers.fold(context, reducer, result.shape, extents, elements, axes)
    return [reducers.converted(context, found, result.dtype)]


def _fold_with_body(
    context: Context,
    eqn: Eqn,
    extents: Shape,
    readers: Sequence[Callable[[index.Index, index.Index], Expr]],
    places: Shape | None = None,
) -> list[View]:
    def elements(at: index.Index, over: index.Index) -> list[Expr]:
        return [reader(at, over) for reader in readers]

    starts = [context.view(start).element for start in eqn.inputs[len(readers) :]]
    body, shape = eqn.attrs["body"], eqn.outputs[0].type.shape
    fold = reducers.fold_as_tree if _errors_pile_up(body, math.prod(extents)) else reducers.fold
    reducer = reducers.of_block(context, body)
    return fold(context, reducer, shape, extents, elements, places, lambda _: starts)


def _errors_pile_up(body: Block, count: int) -> bool:
    """Whether combining this many elements one after another would lose digits that XLA keeps."""
    rounding = (
        var.type.dtype for eqn in body.walk() if eqn.op not in _EXACT for var in eqn.outputs
    )
    bits = min((dtypes.real_part(x).bits for x in rounding if x.is_inexact), default=64)
    return bits < 64 and count > (LONG_RUN if bits == 32 else reducers.BRANCHES)


def _reduce(context: Context, eqn: Eqn) -> list[View]:
    axes, extents = _reduced(eqn, "dimensions")
    readers = [_along(context.read(x), axes) for x in eqn.inputs[: len(eqn.outputs)]]
    return _fold_with_body(context, eqn, extents, readers, axes)


def windowed(context: Context, atom: Atom, edge: Expr, config: Sequence[Shape]) -> View:
    """An array with its padding, ready for windows to slide over it."""
    if not any(map(any, config)):
        return context.reread(atom, 2)
    x = padded(context, context.read(atom), edge, config)
    ready = x.items or not x.size or x.element.op in ("load", "const")
    return x if ready else context.store(x, "windows slide over it, padded")


def _windows(
    context: Context, atom: Atom, edge: Expr, attrs: Attrs
) -> Callable[[index.Index, index.Index], Expr]:
    config = [(*pad, step - 1) for pad, step in zip(attrs["padding"], attrs["base_dilation"])]
    x = windowed(context, atom, edge, config)
    steps = list(zip(attrs["window_strides"], attrs["window_dilation"]))
    return lambda at, over: x.at([i * s + k * d for i, k, (s, d) in zip(at, over, steps)])


def _window_reduction(op: str, context: Context, eqn: Eqn) -> list[View]:
    result, extents = eqn.output.type, eqn.attrs["window_dimensions"]
    edge = reducers.identity(context.pool, op, result.dtype)
    element = _windows(context, eqn.inputs[0], edge, eqn.attrs)
    return [reducers.fold_named(context, op, result.dtype, result.shape, extents, element)]


def _reduce_window(context: Context, eqn: Eqn) -> list[View]:
    pairs = zip(eqn.inputs, eqn.inputs[len(eqn.outputs) :])
    readers = [_windows(context, x, context.view(edge).element, eqn.attrs) for x, edge in pairs]
    return _fold_with_body(context, eqn, eqn.attrs["window_dimensions"], readers)


def _cumulative(op: str, context: Context, eqn: Eqn) -> list[View]:
    (operand,), axis, pool = eqn.inputs, eqn.attrs["axis"], context.pool
    shape, dtype = operand.type.shape, operand.type.dtype
    steps = range(shape[axis])[:: -1 if eqn.attrs["reverse"] else 1]

    def moved(at: index.Index, i: Expr) -> list[Expr]:
        return [*at[:axis], i, *at[axis + 1 :]]

    def unrolled(at: index.Index) -> Expr:
        values = [context.view(operand).at(moved(at, pool.index(i))) for i in steps]
        totals = list(itertools.accumulate(values, partial(scalar.apply, reducers.on(op, dtype))))
        return scalar.pick(at[axis], totals[:: steps.step])

    if context.is_tiny(shape) or shape[axis] <= TINY_AXIS:
        context.reread(operand, 2)
        return [context.tabulate(shape, unrolled)]

    in_order = math.prod(shape[axis + 1 :]) <= TINY_AXIS
    reason = "it feeds a running total, which runs in order"
    x = context.precomputed(operand, reason) if in_order else context.view(operand)
    wide = accumulator_type(op, dtype, shape[axis], cumulative=True)
    reducer = reducers.named(pool, op, wide)
    running = context.buffer(wide, shape[:axis] + shape[axis + 1 :], "it is a running total")
    running.rewritten = True
    result = context.buffer(dtype, shape, "it is cumulative")
    step = x.axes[axis]
    at = moved(x.axes, step * steps.step + steps.start)
    total = scalar.load(pool, running, at[:axis] + at[axis + 1 :])
    value, trace = scalar.convert(x.at(at), wide), scalar.load(pool, result, at)
    body = [Accumulate((total,), (value,), reducer, trace=trace)]
    context.loop(x.axes, body, orders={step: "fixed"}, setup=[Store(total, *reducer.identity)])
    return [View.of_buffer(pool, result)]


_NAMES = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
RULES: dict[str, Rule] = {
    **{name: partial(_reduction, op) for name, (op, _) in REDUCTIONS.items()},
    **{f"arg{op}": partial(_arg_extreme, op) for op in ("max", "min")},
    **{f"cum{name}": partial(_cumulative, op) for name, op in _NAMES.items()},
    **{f"reduce_window_{name}": partial(_window_reduction, op) for name, op in _NAMES.items()},
    "reduce": _reduce,
    "reduce_window": _reduce_window,
}
