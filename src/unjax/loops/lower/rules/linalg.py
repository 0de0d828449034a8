"""Products and convolutions as loops, and the calls of the target's library."""

import math
from collections.abc import Sequence

from unjax.decompose import why_not
from unjax.ir import Atom, Eqn, Shape, Type, Var, dtypes
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr, strides_of
from unjax.loops.ir.nest import TINY_AXIS
from unjax.loops.ir.statements import Call, Kernel, Pointer
from unjax.loops.lower.context import Context, Rule
from unjax.loops.lower.rules import reducers
from unjax.loops.lower.rules.reduce import windowed
from unjax.loops.lower.view import View
from unjax.ops.builder import Builder

_SMALLEST_LIBRARY_PRODUCT = 1 << 14  # Multiplications in one matrix product.
_OPERAND = "a library routine reads it"


def library(context: Context, eqn: Eqn) -> list[View]:
    kernel = context.backend.routine(eqn)
    if kernel is None:
        raise why_not(eqn)
    return _call(
        context, eqn, kernel, [context.dense(context.view(x), _OPERAND, x) for x in eqn.inputs]
    )


def _call(context: Context, eqn: Eqn, kernel: Kernel, inputs: Sequence[Pointer]) -> list[View]:
    outputs = tuple(
        context.buffer(
            v.type.dtype, v.type.shape, "a library routine writes it", v, strides_of(v.type.shape)
        )
        for v in eqn.outputs
    )
    scratch = context.buffer(dtypes.U8, (kernel.scratch_bytes,), "a library routine works in it")
    scratch.name = "scratch"
    context.stored.update(eqn.outputs)
    sizes = tuple(x.type.size for x in (*eqn.inputs, *eqn.outputs))
    call = Call(kernel, tuple(inputs), outputs, scratch if scratch.size else None, sizes)
    context.body.append(call)
    return [View.of_buffer(context.pool, buffer) for buffer in outputs]


class _Factor:
    """One operand of a `dot_general`, with its axes sorted by their part."""

    def __init__(self, eqn: Eqn, side: str) -> None:
        self.atom: Atom = eqn.inputs[side == "rhs"]
        self.batch: Shape = eqn.attrs[f"{side}_batch"]
        self.summed: Shape = eqn.attrs[f"{side}_contracting"]
        self.free = tuple(
            a for a in range(self.atom.type.ndim) if a not in self.batch + self.summed
        )

    def extents(self, axes: Shape) -> Shape:
        return tuple(self.atom.type.shape[axis] for axis in axes)

    def count(self, axes: Shape) -> int:
        return math.prod(self.extents(axes))

    def matrices(self, context: Context) -> tuple[Pointer, Var, int]:
        """A stack of matrices in memory, its type, and the axis of it that is summed."""
        x = context.view(self.atom)
        orders = [self.batch + self.free + self.summed, self.batch + self.summed + self.free]
        as_given = tuple(range(len(x.shape)))
        ready = [order for order in orders if x.transposed(order).pointer()]
        order = (ready or [order for order in orders if order == as_given] or orders)[0]
        pointer = context.dense(
            x if order == as_given else x.transposed(order), _OPERAND, self.atom
        )
        sides = (self.count(self.free), self.count(self.summed))
        last = order == orders[0]
        shape = self.extents(self.batch) + (sides if last else sides[::-1])
        return pointer, Var(Type(x.dtype, shape)), len(self.batch) + last


def _dot_general(context: Context, eqn: Eqn) -> list[View]:
    lhs, rhs, result = _Factor(eqn, "lhs"), _Factor(eqn, "rhs"), eqn.output.type
    rows, columns, depth = lhs.count(lhs.free), rhs.count(rhs.free), lhs.count(lhs.summed)
    wide = min(rows, columns) > TINY_AXIS and depth > reducers.MOST_UNROLLED
    large = wide and rows * columns * depth >= _SMALLEST_LIBRARY_PRODUCT
    if large and result.dtype in (dtypes.F32, dtypes.F64):
        return _library_product(context, eqn, lhs, rhs)

    def operand(factor: _Factor, times: int) -> View:
        return context.reread(factor.atom, times) if times > 1 else context.read(factor.atom)

    x, y = operand(lhs, columns), operand(rhs, rows)
    shared, split = len(lhs.batch), len(lhs.batch) + len(lhs.free)

    def read(view: View, factor: _Factor, at: index.Index) -> Expr:
        places = dict(zip(factor.batch + factor.free + factor.summed, at))
        return view.at([places[axis] for axis in range(len(places))])

    def element(at: index.Index, over: index.Index) -> Expr:
        left = read(x, lhs, [*at[:split], *over])
        return _times(left, read(y, rhs, [*at[:shared], *at[split:], *over]), result)

    extents = lhs.extents(lhs.summed)
    return [reducers.fold_named(context, "add", result.dtype, result.shape, extents, element)]


def _times(x: Expr, y: Expr, result: Type) -> Expr:
    dtype = result.dtype
    return scalar.apply(
        reducers.on("mul", dtype), scalar.convert(x, dtype), scalar.convert(y, dtype)
    )


def _library_product(context: Context, eqn: Eqn, lhs: _Factor, rhs: _Factor) -> list[View]:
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
    kernel = context.backend.routine(builder.eqns[0])
    assert kernel is not None
    return _call(context, eqn, kernel, [x, y])


def _conv(context: Context, eqn: Eqn) -> list[View]:
    if context.backend.routine(eqn):
        return library(context, eqn)
    attrs, result = eqn.attrs, eqn.output.type
    image_axes, kernel_axes, out_axes = attrs["lhs_spec"], attrs["rhs_spec"], attrs["out_spec"]
    spatial = [(*pad, step - 1) for pad, step in zip(attrs["padding"], attrs["lhs_dilation"])]
    config = dict(zip(image_axes[2:], spatial))
    edge = context.pool.const(0, eqn.inputs[0].type.dtype)
    padding = [config.get(axis, (0, 0, 0)) for axis in range(result.ndim)]
    image, kernel = (
        windowed(context, eqn.inputs[0], edge, padding),
        context.reread(eqn.inputs[1], 2),
    )
    batch_size, feature_count = (result.shape[axis] for axis in out_axes[:2])
    extents = tuple(kernel.shape[axis] for axis in (*kernel_axes[2:], kernel_axes[1]))
    steps = list(zip(attrs["window_strides"], attrs["rhs_dilation"]))

    def read(view: View, axes: Shape, at: index.Index) -> Expr:
        return view.at([at[axes.index(axis)] for axis in range(len(axes))])

    def element(at: index.Index, over: index.Index) -> Expr:
        (batch, feature, *position), (*offset, channel) = (at[axis] for axis in out_axes), over

        def group(count: int) -> Expr:
            return index.quotient(feature, feature_count // count)

        source = [
            group(attrs["batch_group_count"]) * batch_size + batch,
            group(attrs["feature_group_count"]) * extents[-1] + channel,
            *(i * s + k * d for i, k, (s, d) in zip(position, offset, steps)),
        ]
        weight = read(kernel, kernel_axes, [feature, channel, *offset])
        return _times(read(image, image_axes, source), weight, result)

    return [reducers.fold_named(context, "add", result.dtype, result.shape, extents, element)]


RULES: dict[str, Rule] = {"dot_general": _dot_general, "conv_general_dilated": _conv}
