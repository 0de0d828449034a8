"""Computes a logistic function from the exponential that a softplus of the same value has.

e = exp(-abs(x)); y = logistic(x)   ->   y = where(x < 0, e, 1) / (1 + e)
"""

from collections.abc import Sequence

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, building
from unjax.ir import Atom, Block, Eqn, dtypes
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite


def share_exponentials(block: Block) -> Block:
    decays: dict[Atom, Atom] = {}

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op == "exp" and eqn.output.type.dtype in (dtypes.F32, dtypes.F64):
            negation = builder.producer(eqn.inputs[0], "neg")
            if size := negation and builder.producer(negation.inputs[0], "abs"):
                decays[size.inputs[0]] = eqn.output
        if eqn.op != "logistic" or eqn.inputs[0] not in decays:
            return None
        with building(builder):
            x, decay = Value(eqn.inputs[0]), Value(decays[eqn.inputs[0]])
            is_usable = x.dtype is decay.dtype and builder.producer(decay.atom)
            return [(xp.where(x < 0, decay, 1) / (1 + decay)).atom] if is_usable else None

    return rewrite(block, rule)
