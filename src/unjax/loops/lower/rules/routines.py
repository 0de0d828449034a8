"""Lowers what the target has a routine for, such as a sort or a factorisation, to a call."""

from unjax.decompose import why_not
from unjax.ir import Eqn, dtypes
from unjax.loops.ir.statements import Call
from unjax.loops.lower.context import Context
from unjax.loops.lower.view import View


def call_routine(context: Context, eqn: Eqn) -> list[View]:
    routine = context.backend.routine(eqn)
    if routine is None:
        raise why_not(eqn)
    inputs = [context.dense(context.view(x), "a library routine reads it", x) for x in eqn.inputs]
    outputs = tuple(context.dense_buffer(v, "a library routine writes it") for v in eqn.outputs)
    scratch = context.buffer(dtypes.U8, (routine.scratch_bytes,), "a library routine works in it")
    scratch.name = "scratch"
    context.stored.update(eqn.outputs)
    sizes = tuple(x.type.size for x in (*eqn.inputs, *eqn.outputs))
    call = Call(routine, tuple(inputs), outputs, scratch if scratch.size != 0 else None, sizes)
    context.body.append(call)
    return [View.of_buffer(context.pool, buffer) for buffer in outputs]
