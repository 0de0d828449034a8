"""Lowers what the target has a routine for, such as a sort or a Fourier transform, to a call."""

import math

from unjax.decompose import why_not
from unjax.ir import Eqn, dtypes
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer, strides_of
from unjax.loops.ir.statements import Call, Pointer, Routine
from unjax.loops.lower.context import ROUTINE_READS, ROUTINE_WRITES, Context, Rule
from unjax.loops.lower.layout import order_like
from unjax.loops.lower.view import View


def call_routine(context: Context, eqn: Eqn) -> list[View]:
    routine = context.backend.routine(eqn)
    if routine is None:
        raise why_not(eqn)
    inputs = [context.dense(context.view(x), ROUTINE_READS, x) for x in eqn.inputs]
    outputs = [context.dense_buffer(var, ROUTINE_WRITES) for var in eqn.outputs]
    return _call(context, eqn, routine, inputs, outputs, [x.type.size for x in eqn.inputs])


def _call(
    context: Context,
    eqn: Eqn,
    routine: Routine,
    inputs: list[Pointer],
    outputs: list[Buffer],
    input_sizes: list[int],
) -> list[View]:
    scratch = context.buffer(dtypes.U8, (routine.scratch_bytes,), "a library routine works in it")
    scratch.name = "scratch"
    context.stored.update(eqn.outputs)
    sizes = (*input_sizes, *(var.type.size for var in eqn.outputs))
    used = scratch if scratch.size != 0 else None
    context.body.append(Call(routine, tuple(inputs), tuple(outputs), used, sizes))
    return [View.of_buffer(context.pool, buffer) for buffer in outputs]


def _fft(context: Context, eqn: Eqn) -> list[View]:
    """It keeps the layout of its operand, so one along columns needs no transpose."""
    (operand,), result, pool = eqn.inputs, eqn.output.type, context.pool
    x, last = context.view(operand), result.ndim - 1
    order = order_like(x.element, x.axes)
    inside = order[order.index(last) + 1 :]
    if likely(math.prod(x.shape[axis] for axis in inside)) < tuning.FEW_LANES:
        order, inside = list(range(result.ndim)), []
    outer, inner = (
        math.prod(x.shape[axis] for axis in axes) for axes in (order[: order.index(last)], inside)
    )
    transform = context.backend.transform(eqn, outer, inner)
    dtype = dtypes.complex_of(x.dtype)

    def tables() -> Buffer:
        buffer = context.buffer(dtype, (transform.table_size,), "it holds roots of unity")
        buffer.name = "roots"
        context.body.append(Call(transform.fill_tables, (), (buffer,), None, (buffer.size,)))
        return buffer

    how = eqn.attrs["fft_lengths"], "r" in eqn.attrs["fft_type"]
    roots = Pointer(context.made_once(pool.const(0, dtype), (), how, tables), pool.index(0))
    data = context.dense(x.transposed(tuple(order)) if inside else x, ROUTINE_READS, operand)
    output = context.buffer(
        result.dtype, result.shape, ROUTINE_WRITES, None, strides_of(result.shape, order)
    )
    return _call(
        context, eqn, transform.run, [data, roots], [output], [x.size, transform.table_size]
    )


RULES: dict[str, Rule] = {"fft": _fft}
