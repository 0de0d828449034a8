"""Lowers reductions over axes and over windows, and cumulative operations.

y = cumsum(x)   ->   t = 0; for i: t += x[i]; y[i] = t
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import partial

from unjax.decompose.precision import LONG_RUN, accumulator_type
from unjax.ir import Atom, Block, Eqn, Shape, dtypes
from unjax.ir.sizes import at_most
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr
from unjax.loops.ir.nest import is_tiny_axis
from unjax.loops.ir.statements import Accumulate, Store
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.rules import reducers
from unjax.loops.lower.rules.reducers import Terms
from unjax.loops.lower.rules.shape import padded
from unjax.loops.lower.view import View
from unjax.ops.reduce import REDUCTIONS
from unjax.ops.shape import pads_nothing

_EXACT = ("select_n", "max", "min", "abs", "neg")


def _along(eqn: Eqn, key: str, operands: Sequence[View]) -> Terms:
    """The terms of a reduction over the axes that an attribute names."""
    axes, shape = tuple(sorted(eqn.attrs[key])), operands[0].shape

    def term(at: index.Index, over: index.Index) -> list[Expr]:
        parts = iter(at), iter(over)
        where = [next(parts[axis in axes]) for axis in range(len(shape))]
        return [x.at(where) for x in operands]

    return Terms(eqn.outputs[0].type.shape, tuple(shape[axis] for axis in axes), term, axes)


def _reduction(op: str, context: Context, eqn: Eqn) -> list[View]:
    x = context.view(eqn.inputs[0])
    return [reducers.fold_named(context, op, x.dtype, _along(eqn, "axes", [x]))]


def _arg_extreme(op: str, context: Context, eqn: Eqn) -> list[View]:
    x = context.view(eqn.inputs[0])
    terms = _along(eqn, "axes", [x])
    # Positions as wide as the values keep the lanes of a vector in step.
    is_narrow = at_most(terms.extents[0], dtypes.I32.limits[1]) and x.dtype.bits < 64
    position = dtypes.I32 if is_narrow else dtypes.I64

    def with_position(at: index.Index, over: index.Index) -> list[Expr]:
        return [*terms.at(at, over), scalar.from_index(over[0], position)]

    reducer = reducers.arg_extreme(context.pool, op, x.dtype, position)
    _, found = reducers.fold(context, reducer, terms._replace(at=with_position))
    return [reducers.converted(context, found, eqn.output.type.dtype)]


def _fold_with_body(context: Context, eqn: Eqn, terms: Terms) -> list[View]:
    starts = [context.view(start).element for start in eqn.inputs[len(eqn.outputs) :]]
    body, count = eqn.attrs["body"], math.prod(terms.extents)
    fold = reducers.fold_as_tree if _errors_pile_up(body, count) else reducers.fold
    reducer = reducers.of_block(context, body)
    return fold(context, reducer, terms._replace(initial=lambda _: starts))


def _errors_pile_up(body: Block, count: int) -> bool:
    """Whether combining this many elements one after another would lose digits that XLA keeps."""
    rounding = (
        var.type.dtype for eqn in body.walk() if eqn.op not in _EXACT for var in eqn.outputs
    )
    bits = min((dtypes.real_part(x).bits for x in rounding if x.is_inexact), default=64)
    return bits < 64 and not at_most(count, LONG_RUN if bits == 32 else reducers.BRANCHES)


def _reduce(context: Context, eqn: Eqn) -> list[View]:
    operands = [context.read(x) for x in eqn.inputs[: len(eqn.outputs)]]
    return _fold_with_body(context, eqn, _along(eqn, "dimensions", operands))


def windowed(context: Context, atom: Atom, edge: Expr, config: Sequence[Shape]) -> View:
    """An array with its padding, ready for windows to slide over it."""
    if pads_nothing(config):
        return context.reread(atom, 2)
    x = padded(context, context.read(atom), edge, config)
    ready = x.items or x.size == 0 or x.element.op in ("load", "const")
    return x if ready else context.stored_once(x, "windows slide over it, padded", atom)


def _windows(context: Context, eqn: Eqn, edges: Iterable[Expr]) -> Terms:
    """The terms of a reduction over windows, with each operand padded by its edge value."""
    attrs = eqn.attrs
    config = [(*pad, step - 1) for pad, step in zip(attrs["padding"], attrs["base_dilation"])]
    operands = [windowed(context, x, edge, config) for x, edge in zip(eqn.inputs, edges)]
    steps = list(zip(attrs["window_strides"], attrs["window_dilation"]))

    def term(at: index.Index, over: index.Index) -> list[Expr]:
        return [x.at([i * s + k * d for i, k, (s, d) in zip(at, over, steps)]) for x in operands]

    return Terms(eqn.outputs[0].type.shape, attrs["window_dimensions"], term)


def _window_reduction(op: str, context: Context, eqn: Eqn) -> list[View]:
    dtype = eqn.output.type.dtype
    edge = reducers.identity(context.pool, op, dtype)
    return [reducers.fold_named(context, op, dtype, _windows(context, eqn, [edge]))]


def _reduce_window(context: Context, eqn: Eqn) -> list[View]:
    edges = (context.view(edge).element for edge in eqn.inputs[len(eqn.outputs) :])
    return _fold_with_body(context, eqn, _windows(context, eqn, edges))


def _cumulative(op: str, context: Context, eqn: Eqn) -> list[View]:
    (operand,), axis, pool = eqn.inputs, eqn.attrs["axis"], context.pool
    shape, dtype = operand.type.shape, operand.type.dtype
    direction = -1 if eqn.attrs["reverse"] else 1

    def unrolled(at: index.Index) -> Expr:
        steps = range(shape[axis])[::direction]
        values = [context.view(operand).at(index.replaced(at, axis, pool.index(i))) for i in steps]
        totals = list(itertools.accumulate(values, partial(scalar.apply, reducers.on(op, dtype))))
        return scalar.pick(at[axis], totals[::direction])

    if context.is_tiny(shape) or is_tiny_axis(shape[axis]):
        context.reread(operand, 2)
        return [context.tabulate(shape, unrolled)]

    in_order = is_tiny_axis(math.prod(shape[axis + 1 :]))
    reason = "it feeds a running total, which runs in order"
    x = context.precomputed(operand, reason) if in_order else context.view(operand)
    wide = accumulator_type(op, dtype, shape[axis], cumulative=True)
    reducer = reducers.named(pool, op, wide)
    running = context.buffer(wide, shape[:axis] + shape[axis + 1 :], "it is a running total")
    running.rewritten = True
    result = context.buffer(dtype, shape, "it is cumulative")
    step = x.axes[axis]
    at = index.replaced(x.axes, axis, step if direction > 0 else shape[axis] - 1 - step)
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
