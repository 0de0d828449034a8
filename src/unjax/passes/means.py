"""Writes a psum that is only divided by the number of its shards as a pmean.

psum(x, "i") / 4.0   ->   pmean(x, "i")
"""

import math
from collections.abc import Sequence

from unjax.ir import Atom, Block, Const, Eqn
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.passes.dce import eliminate_dead_code


def recognize_means(block: Block) -> Block:
    sizes: dict[str, set[int]] = {}
    for eqn in block.walk():
        if eqn.op == "shard_map":
            for name, size in zip(eqn.attrs["mesh"].names, eqn.attrs["mesh"].sizes):
                sizes.setdefault(name, set()).add(size)
        elif eqn.op == "named_map":
            sizes.setdefault(eqn.attrs["axis_name"], set()).add(eqn.attrs["size"])
    if not sizes:
        return block
    shared = {var for inner in block.nested() for var, n in inner.use_counts().items() if n > 1}

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        total = builder.producer(eqn.inputs[0], "psum") if eqn.op == "div" else None
        if total is None or total.output in shared or total.origin.context != eqn.origin.context:
            return None
        divisor = eqn.inputs[1]
        if not isinstance(divisor, Const) or divisor.type.shape or divisor.type.dtype.kind != "f":
            return None
        if divisor.value.item() != _members(total, sizes):
            return None
        return builder.emit_all("pmean", total.inputs, total.attrs)

    return eliminate_dead_code(rewrite(block, rule))


def _members(total: Eqn, sizes: dict[str, set[int]]) -> int | None:
    """How many shards a psum adds up, if that is the same wherever it runs."""
    groups = total.attrs["groups"]
    if groups is None:
        factors = [sizes.get(axis, set()) for axis in total.attrs["axes"]]
    else:
        factors = [set(map(len, groups))]
    return math.prod(map(min, factors)) if all(len(one) == 1 for one in factors) else None
