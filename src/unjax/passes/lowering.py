"""Decomposes a program until a target with few operations and types can write every equation.

A sum of bfloat16   ->   convert to float32, sum, convert back        a PRNG key   ->   its data
"""

from collections.abc import Callable, Sequence

from unjax.decompose import convolution, lower, unrolled
from unjax.decompose.keys import keys_to_data
from unjax.decompose.rule import Decomposition
from unjax.decompose.table import DECOMPOSITIONS
from unjax.decompose.tensors import FOR_TENSORS
from unjax.decompose.tensors.carriers import carried
from unjax.decompose.tensors.shape import as_zeros, computes_nothing
from unjax.decompose.widening import is_mixed_product, needs_widening, widen
from unjax.ir import Atom, Block, DType, Eqn
from unjax.ops.builder import Builder
from unjax.ops.table import OPS

CanWrite = Callable[[Eqn], bool]
# A type of its data that the target has the operation for in general, but not for this one.
LackedType = Callable[[Eqn], DType | None]


def lower_for_loops(block: Block, can_write: CanWrite) -> Block:
    """What cannot be decomposed is left in place, for the target to refuse."""

    def is_kept(eqn: Eqn) -> bool:
        return _improvement(eqn, can_write) is None and can_write(eqn)

    def decomposed(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        rule = _improvement(eqn, can_write) or DECOMPOSITIONS.get(eqn.op)
        return None if rule is None else rule(builder, eqn)

    return _without_keys(block, is_kept, decomposed)


def lower_for_tensors(block: Block, can_write: CanWrite, lacked_type: LackedType) -> Block:
    """The same for a target that calls a tensor library."""

    def is_kept(eqn: Eqn) -> bool:
        is_unusual = computes_nothing(eqn) or is_mixed_product(eqn) or lacked_type(eqn)
        return not is_unusual and can_write(eqn)

    def decomposed(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if computes_nothing(eqn):
            return as_zeros(builder, eqn)
        if is_mixed_product(eqn):
            return widen(builder, eqn)
        if (dtype := lacked_type(eqn)) and (results := carried(builder, eqn, dtype)):
            return results
        rules = (table[eqn.op] for table in (FOR_TENSORS, DECOMPOSITIONS) if eqn.op in table)
        return next((x for rule in rules if (x := rule(builder, eqn)) is not None), None)

    return _without_keys(block, is_kept, decomposed)


def _without_keys(block: Block, is_kept: CanWrite, decomposed: Decomposition) -> Block:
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
