"""Lowers products and convolutions to loops, and what the target has a routine for to a call.

y = a @ v   ->   for i: y[i] = 0; for k: y[i] += a[i, k] * v[k]
"""

import math
from collections.abc import Sequence

from unjax.decompose import why_not
from unjax.ir import Atom, DType, Eqn, Shape, Type, Var, dtypes
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr
from unjax.loops.ir.statements import Call, Pointer, Routine
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.rules import reducers
from unjax.loops.lower.rules.reduce import windowed
from unjax.loops.lower.rules.reducers import Terms
from unjax.loops.lower.view import View
from unjax.ops.builder import Builder

_OPERAND = "a library routine reads it"


def call_routine(context: Context, eqn: Eqn) -> list[View]:
    routine = context.backend.routine(eqn)
    if routine is None:
        raise why_not(eqn)
    inputs = [context.dense(context.view(x), _OPERAND, x) for x in eqn.inputs]
    return _call(context, eqn, routine, inputs)


def _call(context: Context, eqn: Eqn, routine: Routine, inputs: Sequence[Pointer]) -> list[View]:
    outputs = tuple(context.dense_buffer(v, "a library routine writes it") for v in eqn.outputs)
    scratch = context.buffer(dtypes.U8, (routine.scratch_bytes,), "a library routine works in it")
    scratch.name = "scratch"
    context.stored.update(eqn.outputs)
    sizes = tuple(x.type.size for x in (*eqn.inputs, *eqn.outputs))
    call = Call(routine, tuple(inputs), outputs, scratch if scratch.size != 0 else None, sizes)
    context.body.append(call)
    return [View.of_buffer(context.pool, buffer) for buffer in outputs]


class _Factor:
    """One operand of a `dot_general`, with its axes sorted by their part."""

    def __init__(self, eqn: Eqn, side: str) -> None:
        self.atom: Atom = eqn.inputs[side == "rhs"]
        self.batch: Shape = eqn.attrs[f"{side}_batch"]
        self.summed: Shape = eqn.attrs[f"{side}_contracting"]
        paired = self.batch + self.summed
        self.free = tuple(axis for axis in range(self.atom.type.ndim) if axis not in paired)
        self.order = self.batch + self.free + self.summed

    def extents(self, axes: Shape) -> Shape:
        return tuple(self.atom.type.shape[axis] for axis in axes)

    def count(self, axes: Shape) -> int:
        return math.prod(self.extents(axes))

    def matrices(self, context: Context) -> tuple[Pointer, Var, int]:
        """A stack of matrices in memory, its type, and the axis of it that is summed."""
        x = context.view(self.atom)
        orders = [self.order, self.batch + self.summed + self.free]
        as_given = tuple(range(len(x.shape)))
        ready = [order for order in orders if x.transposed(order).pointer()]
        order = (ready or [order for order in orders if order == as_given] or orders)[0]
        arranged = x if order == as_given else x.transposed(order)
        pointer = context.dense(arranged, _OPERAND, self.atom)
        sides = (self.count(self.free), self.count(self.summed))
        last = order == orders[0]
        shape = self.extents(self.batch) + (sides if last else sides[::-1])
        return pointer, Var(Type(x.dtype, shape)), len(self.batch) + last


def _dot_general(context: Context, eqn: Eqn) -> list[View]:
    lhs, rhs, result = _Factor(eqn, "lhs"), _Factor(eqn, "rhs"), eqn.output.type
    rows, columns, depth = map(
        likely, (lhs.count(lhs.free), rhs.count(rhs.free), lhs.count(lhs.summed))
    )
    wide = min(rows, columns) > tuning.TINY_AXIS and depth > tuning.MOST_UNROLLED_TERMS
    large = wide and rows * columns * depth >= tuning.SMALLEST_ROUTINE_PRODUCT
    if large and result.dtype in (dtypes.F32, dtypes.F64):
        return _routine_product(context, eqn, lhs, rhs)

    def operand(factor: _Factor, times: int) -> View:
        return context.reread(factor.atom, times) if times > 1 else context.read(factor.atom)

    x, y = operand(lhs, columns), operand(rhs, rows)
    shared, split = len(lhs.batch), len(lhs.batch) + len(lhs.free)

    def term(at: index.Index, over: index.Index) -> list[Expr]:
        left = x.at_axes(lhs.order, [*at[:split], *over])
        right = y.at_axes(rhs.order, [*at[:shared], *at[split:], *over])
        return [_times(left, right, result.dtype)]

    extents = lhs.extents(lhs.summed)
    return [reducers.fold_named(context, "add", result.dtype, Terms(result.shape, extents, term))]


def _times(x: Expr, y: Expr, dtype: DType) -> Expr:
    multiply = reducers.on("mul", dtype)
    return scalar.apply(multiply, scalar.convert(x, dtype), scalar.convert(y, dtype))


def _routine_product(context: Context, eqn: Eqn, lhs: _Factor, rhs: _Factor) -> list[View]:
    (x, left, left_axis), (y, right, right_axis) = lhs.matrices(context), rhs.matrices(context)
    builder, batch = Builder(), tuple(range(len(lhs.batch)))
    builder.emit(
        "dot_general",
        left,
        right,
        lhs_contracting=(left_axis,),
        rhs_contracting=(right_axis,),
        lhs_batch=batch,
        rhs_batch=batch,
    )
    routine = context.backend.routine(builder.eqns[0])
    assert routine is not None
    return _call(context, eqn, routine, [x, y])


def _conv(context: Context, eqn: Eqn) -> list[View]:
    if context.backend.routine(eqn):
        return call_routine(context, eqn)
    attrs, result = eqn.attrs, eqn.output.type
    image_axes, kernel_axes, out_axes = attrs["lhs_spec"], attrs["rhs_spec"], attrs["out_spec"]
    spatial = [(*pad, step - 1) for pad, step in zip(attrs["padding"], attrs["lhs_dilation"])]
    config = dict(zip(image_axes[2:], spatial))
    edge = context.pool.const(0, eqn.inputs[0].type.dtype)
    padding = [config.get(axis, (0, 0, 0)) for axis in range(result.ndim)]
    image = windowed(context, eqn.inputs[0], edge, padding)
    kernel = context.reread(eqn.inputs[1], 2)
    batch_size, feature_count = (result.shape[axis] for axis in out_axes[:2])
    extents = tuple(kernel.shape[axis] for axis in (*kernel_axes[2:], kernel_axes[1]))
    steps = list(zip(attrs["window_strides"], attrs["rhs_dilation"]))

    def term(at: index.Index, over: index.Index) -> list[Expr]:
        (batch, feature, *position), (*offset, channel) = (at[axis] for axis in out_axes), over

        def group(count: int) -> Expr:
            return index.quotient(feature, feature_count // count)

        source = [
            group(attrs["batch_group_count"]) * batch_size + batch,
            group(attrs["feature_group_count"]) * extents[-1] + channel,
            *(i * s + k * d for i, k, (s, d) in zip(position, offset, steps)),
        ]
        weight = kernel.at_axes(kernel_axes, [feature, channel, *offset])
        return [_times(image.at_axes(image_axes, source), weight, result.dtype)]

    return [reducers.fold_named(context, "add", result.dtype, Terms(result.shape, extents, term))]


RULES: dict[str, Rule] = {"dot_general": _dot_general, "conv_general_dilated": _conv}
