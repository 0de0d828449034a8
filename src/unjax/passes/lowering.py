"""Decomposes a program until a target with loops of its own can write every equation.

A sum of bfloat16   ->   convert to float32, sum, convert back        a PRNG key   ->   its data
"""

from collections.abc import Callable, Sequence

from unjax.decompose import convolution, lower, unrolled
from unjax.decompose.keys import keys_to_data
from unjax.decompose.rule import Decomposition
from unjax.decompose.table import DECOMPOSITIONS
from unjax.decompose.widening import needs_widening, widen
from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder
from unjax.ops.table import OPS

CanWrite = Callable[[Eqn], bool]


def lower_for_loops(block: Block, can_write: CanWrite) -> Block:
    """What cannot be decomposed is left in place, for the target to refuse."""

    def is_kept(eqn: Eqn) -> bool:
        return _improvement(eqn, can_write) is None and can_write(eqn)

    def decomposed(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        rule = _improvement(eqn, can_write) or DECOMPOSITIONS.get(eqn.op)
        return None if rule is None else rule(builder, eqn)

    rules = dict.fromkeys(OPS, decomposed)
    block = lower(block, is_kept, rules)
    if any(x.type.dtype.kind == "k" for inner in block.nested() for x in _atoms(inner)):
        block = lower(keys_to_data(block), is_kept, rules)
    return block


def _atoms(block: Block) -> list[Atom]:
    used = (x for eqn in block.eqns for x in (*eqn.inputs, *eqn.outputs))
    return [*block.params, *used, *block.results]


def _improvement(eqn: Eqn, can_write: CanWrite) -> Decomposition | None:
    """A rule to apply although there may be a routine or a loop for the operation."""
    if needs_widening(eqn):
        return widen
    if convolution.has_phases(eqn):
        return convolution.by_phases
    if unrolled.is_tiny(eqn) and can_write(eqn):
        return unrolled.DECOMPOSITIONS[eqn.op]
    return None
