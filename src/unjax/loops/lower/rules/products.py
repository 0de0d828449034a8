"""Lowers products and convolutions: large ones to the target's routine, and others to loops.

y = a @ v   ->   for i: y[i] = 0; for k: y[i] += a[i, k] * v[k]
"""

import math
from collections.abc import Sequence

from unjax.ir import Atom, DType, Eqn, Shape
from unjax.ir.sizes import likely, may_be_empty
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr, strides_of
from unjax.loops.lower.context import ROUTINE_READS, ROUTINE_WRITES, Context, Rule
from unjax.loops.lower.contraction import (
    Contraction,
    Factor,
    best_way_round,
    contract,
    suits_routine,
)
from unjax.loops.lower.rules import reducers
from unjax.loops.lower.rules.reduce import windowed
from unjax.loops.lower.rules.reducers import Terms
from unjax.loops.lower.view import View


class Side:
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


def product_sizes(eqn: Eqn) -> tuple[int, int, int, int]:
    """The rows, columns, terms and sets of a product or a convolution."""
    if eqn.op == "dot_general":
        lhs, rhs = Side(eqn, "lhs"), Side(eqn, "rhs")
        return lhs.count(lhs.free), rhs.count(rhs.free), lhs.count(lhs.summed), lhs.count(lhs.batch)
    attrs, kernel, result = eqn.attrs, eqn.inputs[1].type.shape, eqn.output.type.shape
    groups = attrs["feature_group_count"] * attrs["batch_group_count"]
    rows = math.prod(n for axis, n in enumerate(result) if axis != attrs["out_spec"][1])
    depth = math.prod(kernel[axis] for axis in attrs["rhs_spec"][1:])
    return rows, result[attrs["out_spec"][1]] // groups, depth, groups


def calls_routine(eqn: Eqn) -> bool:
    sizes = product_sizes(eqn)
    is_narrow = likely(sizes[1]) < tuning.FEWEST_FEATURES or may_be_empty(eqn.inputs[1].type.shape)
    types = [x.type.dtype for x in (*eqn.inputs, eqn.output)]
    return suits_routine(types, *sizes) and not (eqn.op != "dot_general" and is_narrow)


def _dot_general(context: Context, eqn: Eqn) -> list[View]:
    lhs, rhs, result = Side(eqn, "lhs"), Side(eqn, "rhs"), eqn.output.type
    shared, split = len(lhs.batch), len(lhs.batch) + len(lhs.free)
    extents = lhs.extents(lhs.summed)

    def factors(x: View, y: View, at: index.Index, over: index.Index) -> tuple[Expr, Expr]:
        left = x.at_axes(lhs.order, [*at[:split], *over])
        return left, y.at_axes(rhs.order, [*at[:shared], *at[split:], *over])

    if calls_routine(eqn):
        at, over = context.pool.axes(result.shape), context.pool.axes(extents, result.ndim)
        x, y = (_operand(context, side.atom) for side in (lhs, rhs))
        left, right = factors(x, y, at, over)
        sides = Factor(lhs.atom, left, at[shared:split]), Factor(rhs.atom, right, at[split:])
        whole = best_way_round(context, Contraction(at[:shared], over, *sides))
        order = [*range(result.ndim)]
        if whole.left is not sides[0]:
            order[shared:] = order[split:] + order[shared:split]
        return [_contracted(context, eqn, whole, at, order)]

    def operand(side: Side, times: int) -> View:
        return context.reread(side.atom, times) if likely(times) > 1 else context.read(side.atom)

    x, y = operand(lhs, rhs.count(rhs.free)), operand(rhs, lhs.count(lhs.free))

    def term(at: index.Index, over: index.Index) -> list[Expr]:
        return [_times(*factors(x, y, at, over), result.dtype)]

    return [reducers.fold_named(context, "add", result.dtype, Terms(result.shape, extents, term))]


def _operand(context: Context, atom: Atom) -> View:
    return context.as_array(context.read(atom), ROUTINE_READS, atom)


def _contracted(
    context: Context, eqn: Eqn, whole: Contraction, at: index.Index, order: Sequence[int]
) -> View:
    """The result, whose axes are stored in this order."""
    result = eqn.output.type
    strides = strides_of(result.shape, order)
    buffer = context.buffer(result.dtype, result.shape, ROUTINE_WRITES, strides=strides)
    contract(context, whole, scalar.load(context.pool, buffer, at))
    context.stored.update(eqn.outputs)
    return View.of_buffer(context.pool, buffer)


def _times(x: Expr, y: Expr, dtype: DType) -> Expr:
    multiply = reducers.on("mul", dtype)
    return scalar.apply(multiply, scalar.convert(x, dtype), scalar.convert(y, dtype))


def _conv(context: Context, eqn: Eqn) -> list[View]:
    attrs, result, pool = eqn.attrs, eqn.output.type, context.pool
    image_axes, kernel_axes, out_axes = attrs["lhs_spec"], attrs["rhs_spec"], attrs["out_spec"]
    spatial = [(*pad, step - 1) for pad, step in zip(attrs["padding"], attrs["lhs_dilation"])]
    config = dict(zip(image_axes[2:], spatial))
    edge = pool.const(0, eqn.inputs[0].type.dtype)
    padding = [config.get(axis, (0, 0, 0)) for axis in range(result.ndim)]
    is_large = calls_routine(eqn)
    image = windowed(context, eqn.inputs[0], edge, padding)
    if is_large:  # Stored by the routine's variables, each element would be there many times.
        image = context.as_array(image, ROUTINE_READS, eqn.inputs[0])
    kernel = context.read(eqn.inputs[1]) if is_large else context.reread(eqn.inputs[1], 2)
    batch_size, feature_count = (result.shape[axis] for axis in out_axes[:2])
    extents = tuple(kernel.shape[axis] for axis in (*kernel_axes[2:], kernel_axes[1]))
    steps = list(zip(attrs["window_strides"], attrs["rhs_dilation"]))

    def factors(at: index.Index, over: index.Index) -> tuple[Expr, Expr]:
        (batch, feature, *position), (*offset, channel) = (at[axis] for axis in out_axes), over

        def group(count: int) -> Expr:
            return index.quotient(feature, feature_count // count)

        source = [
            group(attrs["batch_group_count"]) * batch_size + batch,
            group(attrs["feature_group_count"]) * extents[-1] + channel,
            *(i * s + k * d for i, k, (s, d) in zip(position, offset, steps)),
        ]
        weight = kernel.at_axes(kernel_axes, [feature, channel, *offset])
        return image.at_axes(image_axes, source), weight

    if is_large:
        _, columns, _, groups = product_sizes(eqn)
        *over, group, column = pool.axes((*extents, groups, columns), result.ndim)
        at = index.replaced(pool.axes(result.shape), out_axes[1], group * columns + column)
        order = sorted(range(result.ndim), key=lambda axis: axis == out_axes[1])
        left, right = factors(at, over)
        rows = [at[axis] for axis in order[:-1]]
        sides = Factor(eqn.inputs[0], left, rows), Factor(eqn.inputs[1], right, [column])
        return [_contracted(context, eqn, Contraction([group], over, *sides), at, order)]

    def term(at: index.Index, over: index.Index) -> list[Expr]:
        return [_times(*factors(at, over), result.dtype)]

    return [reducers.fold_named(context, "add", result.dtype, Terms(result.shape, extents, term))]


RULES: dict[str, Rule] = {"dot_general": _dot_general, "conv_general_dilated": _conv}
