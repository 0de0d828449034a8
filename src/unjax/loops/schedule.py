"""Runs the stages of the loop compiler in order: lower, transform, plan memory, and verify.

The result is a `Schedule`: statements that a target can print one by one, and a place for each
buffer.
"""

from dataclasses import dataclass
from typing import NamedTuple

from unjax.ir import Block, Eqn, Var
from unjax.ir.sizes import is_fixed, terms_of
from unjax.ir.sizes.terms import Terms
from unjax.loops.ir.expr import Buffer
from unjax.loops.ir.statements import Statement
from unjax.loops.ir.walks import blocks
from unjax.loops.lower.context import Backend
from unjax.loops.lower.program import lower_program
from unjax.loops.memory.plan import Memory, plan_memory
from unjax.loops.tiling.tile import tile_regions
from unjax.loops.transform.columns import copy_columns
from unjax.loops.transform.cut import cut_loops
from unjax.loops.transform.distribute import distribute_loops
from unjax.loops.transform.fuse import fuse
from unjax.loops.transform.jam import jam_terms
from unjax.loops.transform.join import join_loops
from unjax.loops.transform.lanes import mark_vector_loops, spread_reductions
from unjax.loops.transform.linearize import linearize
from unjax.loops.transform.overlap import overlap_last_vectors
from unjax.loops.transform.registers import sum_in_registers
from unjax.loops.transform.rows import batch_rows
from unjax.loops.transform.shrink import shrink_buffers
from unjax.loops.transform.threads import add_threads
from unjax.loops.transform.tidy import drop_unused, nest_expressions
from unjax.loops.transform.tile import tile_loops
from unjax.loops.transform.widen import widen_loops
from unjax.loops.verify import Unproved, verify_accesses, verify_memory


class Limits(NamedTuple):
    """The symbolic sizes that a call must test before it starts."""

    reaches: frozenset[Terms]  # Of indices and of memory. Sums of a few must fit in 64 bits.
    narrow: tuple[int, ...]  # Each must fit in 32 bits.


@dataclass(frozen=True)
class Schedule:
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: list[Statement]
    memory: Memory
    messages: tuple[str, ...]  # For each status of failure, counted from 1.
    wide_indices: bool  # Some index does not fit in 32 bits.
    limits: Limits
    producers: dict[Var, Eqn]
    stored: set[Var]  # The values that a loop or a routine writes.
    has_links: bool


def schedule(block: Block, backend: Backend) -> Schedule:
    """Loop code for a block. One error lists all the operations that cannot be lowered."""
    block = tile_regions(block, backend)
    try:
        return _schedule(block, backend, reshapes=True)
    except Unproved:  # The indices of loops that keep their first shape are easier to bound.
        return _schedule(block, backend, reshapes=False)


def _schedule(block: Block, backend: Backend, reshapes: bool) -> Schedule:
    # Storing a pairwise value is best while fusion shrinks it to a row, and worst otherwise.
    for recompute in (False, True):
        context, inputs, outputs = lower_program(block, backend, recompute)
        body = fuse(context.body, backend.cost)
        for statements, _ in blocks(body):
            statements[:] = distribute_loops(statements, backend.cost)
        if shrink_buffers(body) >= context.expanded:
            break
    for statements, around in blocks(body):
        if reshapes:
            statements[:] = join_loops(statements)
            statements[:] = cut_loops(statements)
            statements[:] = batch_rows(statements, backend.cost)
            statements[:] = tile_loops(statements)
            statements[:] = copy_columns(statements, backend.cost)
            statements[:] = widen_loops(statements, backend.cost)
            statements[:] = spread_reductions(statements)
        statements[:] = distribute_loops(statements, backend.cost)
        statements[:] = add_threads(statements, backend.cost, around)
        statements[:] = sum_in_registers(statements)
        if reshapes:
            statements[:] = jam_terms(statements)
    mark_vector_loops(body, backend.cost)
    verify_accesses(body)
    body = linearize(context.pool, body)
    body = nest_expressions(drop_unused(body))
    overlap_last_vectors(body, backend.cost)
    memory = plan_memory(body)
    verify_memory(body, memory)
    counts = [buffer.size * memory.copies(buffer) for buffer in memory.home]
    stored = (terms_of(x) for x in (*counts, memory.workspace_bytes) if not is_fixed(x))
    symbolic = frozenset([*context.pool.symbolic_bounds, *stored])
    wide = bool(symbolic) or max(context.pool.magnitude, *counts, 0) >= (1 << 31) - 1
    limits = Limits(symbolic, tuple(context.narrow_sizes))
    messages = tuple(context.messages)
    about = context.producers, context.stored, context.tagger is not None
    return Schedule(inputs, outputs, body, memory, messages, wide, limits, *about)
