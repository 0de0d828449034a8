"""Lowers a whole program: makes buffers for its arguments and results, and the nests between.

a = exp(x); y = sum(a)   ->   t = 0; for i: t += exp(x[i]); y = t
"""

from functools import partial

from unjax.errors import UnsupportedPrimitiveError
from unjax.ir import Atom, Block, Type
from unjax.loops.ir.expr import Buffer, Role, strides_of
from unjax.loops.ir.statements import Copy
from unjax.loops.lower.context import Backend, Context
from unjax.loops.lower.links import Tagger
from unjax.loops.lower.rules.table import find_rule
from unjax.loops.lower.view import View, tiny_limit


def lower_program(
    block: Block, backend: Backend, recompute: bool
) -> tuple[Context, tuple[Buffer, ...], tuple[Buffer, ...]]:
    """Gives the context, which holds the statements, and the input and output buffers.

    With `recompute`, expanded values are computed again by each user rather than stored.
    """

    def argument(type: Type, role: Role) -> Buffer:
        return Buffer(type.dtype, type.shape, strides_of(type.shape), role)

    context = Context(backend, partial(find_rule, backend), recompute, tiny_limit(block))
    context.tagger = Tagger() if any(x.origin.links for x in block.walk()) else None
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
    return context, inputs, outputs
