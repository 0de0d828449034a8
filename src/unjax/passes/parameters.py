"""Drops the parameters that a function no longer reads, such as a mask that became a flag.

def f(x, mask): return sin(x)   ->   def f(x): return sin(x)
"""

from collections.abc import Sequence
from functools import cache
from itertools import compress

from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.passes.dce import eliminate_dead_code


def drop_unused_parameters(block: Block) -> Block:
    @cache
    def pruned(body: Block) -> tuple[Block, list[bool]]:
        uses = body.use_counts()
        kept = [x in uses for x in body.params]
        return Block(tuple(compress(body.params, kept)), body.eqns, body.results), kept

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op != "call":
            return None
        body, kept = pruned(eqn.attrs["body"])
        if not any(kept):  # Its arrays would not know their device.
            return builder.inline(body, ())
        inputs = tuple(compress(eqn.inputs, kept))
        builder.append(Eqn(eqn.op, inputs, eqn.outputs, {**eqn.attrs, "body": body}, eqn.origin))
        return eqn.outputs

    return eliminate_dead_code(rewrite(block, rule))
