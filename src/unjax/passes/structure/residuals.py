"""Lets the backward pass make for itself what costs nothing, so that it need not be saved.

m = broadcast(mask); y = where(m, x, 0); dx = where(m, dy, 0)   ->   the same, with a second `m`
"""

from collections.abc import Sequence

from unjax.analysis.likeness import Likeness
from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.rewrite import rewrite
from unjax.ops.spec import Trait
from unjax.ops.table import having
from unjax.passes.algebra import is_plain

_VIEWS = having(Trait.REARRANGES) - {"transpose"} | {"iota"}
_LONGEST_HELPER = 2  # In steps.
_LONGEST_NUMBER = 4


def repeat_views_backward(block: Block) -> Block:
    if not any(eqn.origin.backward for eqn in block.walk()):
        return block
    likeness = Likeness()

    def without_helper(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        """Such as JAX's `_where`, which returns views."""
        if eqn.op != "call" or likeness.weight(eqn) > _LONGEST_HELPER:
            return None
        body = eqn.attrs["body"]
        return None if any(x.origin.frames for x in body.eqns) else builder.inline(body, eqn.inputs)

    return rewrite(rewrite(block, without_helper), _with_own_views)


def _with_own_views(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    if not eqn.origin.backward or eqn.origin.tagged:
        return None
    inputs = tuple([_repeated(builder, x) for x in eqn.inputs])
    builder.append(Eqn(eqn.op, inputs, eqn.outputs, eqn.attrs, eqn.origin))
    return eqn.outputs


def _repeated(builder: Builder, atom: Atom) -> Atom:
    chain: list[Eqn] = []
    while (source := builder.producer(atom)) and _is_free(builder, source):
        chain.append(source)
        if not source.inputs:
            break
        atom = source.inputs[0]
    for eqn in reversed(chain):
        operands, atom = (atom,) * len(eqn.inputs), Var(eqn.output.type)
        builder.append(Eqn(eqn.op, operands, (atom,), eqn.attrs, builder.origin))
    return atom


def _is_free(builder: Builder, eqn: Eqn) -> bool:
    if eqn.origin.backward or not is_plain(eqn) or len(eqn.outputs) != 1 or eqn.output.chosen:
        return False
    return (eqn.op in _VIEWS and len(eqn.inputs) <= 1) or _is_number(builder, eqn)


def _is_number(builder: Builder, eqn: Eqn | None) -> bool:
    """Whether it is a function of one constant, as `sqrt(8.0)` is."""
    for _ in range(_LONGEST_NUMBER):
        if eqn is None or eqn.op not in POINTWISE or len(eqn.inputs) != 1 or eqn.output.type.shape:
            return False
        if isinstance(eqn.inputs[0], Const):
            return True
        eqn = builder.producer(eqn.inputs[0])
    return False
