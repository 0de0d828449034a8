"""From a block of the IR to linear loop code with its memory planned."""

from dataclasses import dataclass
from functools import partial

from unjax.errors import UnsupportedPrimitiveError
from unjax.ir import Atom, Block, Eqn, Type, Var
from unjax.loops.context import Backend, Context
from unjax.loops.expr import Buffer, Role, strides_of
from unjax.loops.fuse import fuse, shrink_buffers
from unjax.loops.lanes import mark_vector_loops, spread_reductions
from unjax.loops.linearize import linearize
from unjax.loops.memory import Memory, plan_memory
from unjax.loops.reshape import join_loops, tile_loops
from unjax.loops.rows import batch_rows
from unjax.loops.rules import find_rule
from unjax.loops.split import split_loops
from unjax.loops.statements import Copy, Statement, blocks
from unjax.loops.threads import add_threads
from unjax.loops.tidy import drop_unused, nest_expressions
from unjax.loops.verify import verify_accesses, verify_memory
from unjax.loops.view import View, tiny_limit


@dataclass(frozen=True)
class Schedule:
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: list[Statement]
    memory: Memory
    messages: tuple[str, ...]  # For each status of failure, counted from 1.
    wide_indices: bool  # Some index does not fit in 32 bits.
    producers: dict[Var, Eqn]
    stored: set[Var]  # The values that a loop or a library routine writes.


def schedule(block: Block, backend: Backend) -> Schedule:
    """Refuses, all at once, whatever has no rule here and is not offered by the backend."""
    context, inputs, outputs = _fused(block, backend, recompute=False)
    # Storing a pairwise value is best while fusion shrinks it to a row, and worst otherwise.
    if context.expanded:
        context, inputs, outputs = _fused(block, backend, recompute=True)
    body = context.body
    for statements, repeated in blocks(body):
        shaped = batch_rows(split_loops(join_loops(statements)), backend.cost)
        vectorised = spread_reductions(tile_loops(shaped))
        statements[:] = add_threads(vectorised, backend.cost, repeated)
    mark_vector_loops(body)
    verify_accesses(body)
    body = nest_expressions(drop_unused(linearize(context.pool, body)))
    memory = plan_memory(body)
    verify_memory(body, memory)
    largest = max((buffer.size * memory.copies(buffer) for buffer in memory.home), default=0)
    wide = max(context.pool.magnitude, largest) >= (1 << 31) - 1
    messages = tuple(context.messages)
    return Schedule(
        inputs, outputs, body, memory, messages, wide, context.producers, context.stored
    )


def _fused(
    block: Block, backend: Backend, recompute: bool
) -> tuple[Context, tuple[Buffer, ...], tuple[Buffer, ...]]:
    def argument(type: Type, role: Role) -> Buffer:
        return Buffer(type.dtype, type.shape, strides_of(type.shape), role)

    context = Context(backend, partial(find_rule, backend), recompute, tiny_limit(block))
    inputs = tuple(
        argument(type, "reference" if type.ref else "input") for type in block.param_types
    )
    outputs = tuple(argument(type, "output") for type in block.result_types)
    results = context.run(block, [View.of_buffer(context.pool, buffer) for buffer in inputs])
    if context.problems:
        raise UnsupportedPrimitiveError(context.problems, backend.name)
    filled: dict[Atom, Buffer] = {}
    for buffer, view, atom in zip(outputs, results, block.results):
        if filled.setdefault(atom, buffer) is buffer or not view.shape:
            context.fill(buffer, view, atom)
        else:
            context.body.append(Copy(buffer, filled[atom]))
    context.body = fuse(context.body, backend.cost)
    context.expanded -= shrink_buffers(context.body)
    return context, inputs, outputs
