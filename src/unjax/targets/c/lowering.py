"""Decomposes a program to what the C target has: loops, scalar spellings and library routines."""

from collections.abc import Callable, Sequence
from functools import partial

from unjax.decompose import lower, unrolled
from unjax.decompose.keys import keys_to_data
from unjax.decompose.rule import Decomposition
from unjax.decompose.table import DECOMPOSITIONS
from unjax.decompose.widening import needs_widening, widen
from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.table import OPS
from unjax.targets.c import convolution
from unjax.targets.c.library import library_call
from unjax.targets.c.scalars import ELEMENTWISE, can_spell


def lower_for_c(block: Block, core: Callable[[Eqn], bool]) -> Block:
    """`core` says which equations become loops. What cannot be decomposed is left in place."""
    keep = partial(_is_kept, core)
    block = lower(block, keep, _RULES)
    if any(x.type.dtype.kind == "k" for inner in block.nested() for x in _atoms(inner)):
        block = lower(keys_to_data(block), keep, _RULES)
    return block


def _atoms(block: Block) -> list[Atom]:
    used = (x for eqn in block.eqns for x in (*eqn.inputs, *eqn.outputs))
    return [*block.params, *used, *block.results]


def _is_kept(core: Callable[[Eqn], bool], eqn: Eqn) -> bool:
    if eqn.op in ELEMENTWISE or eqn.op in POINTWISE:
        return can_spell(eqn)
    return _improvement(eqn) is None and (core(eqn) or library_call(eqn) is not None)


def _improvement(eqn: Eqn) -> Decomposition | None:
    """A rule to apply although there may be a routine or a loop for the operation."""
    if needs_widening(eqn):
        return widen
    if convolution.is_large(eqn) and not convolution.has_plain_form(eqn):
        return convolution.to_plain_form
    if unrolled.is_tiny(eqn) and library_call(eqn) is not None:
        return unrolled.DECOMPOSITIONS[eqn.op]
    return None


def _decompose(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    rule = _improvement(eqn) or DECOMPOSITIONS.get(eqn.op)
    return None if rule is None else rule(builder, eqn)


_RULES = dict.fromkeys(OPS, _decompose)
