"""Rewrites of the IR that only pay when it becomes loops."""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Eqn
from unjax.loops.hoist import hoist_invariants
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite


def prepare(block: Block) -> Block:
    """Leaves dead equations behind."""
    single = {
        var for inner in block.nested() for var, count in inner.use_counts().items() if count == 1
    }

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op == "transpose" and eqn.inputs[0] in single:
            return _swapped_product(builder, eqn)
        return hoist_invariants(builder, eqn)

    return rewrite(block, rule)


def _swapped_product(builder: Builder, transpose: Eqn) -> Sequence[Atom] | None:
    """`(a @ b).T` as `b.T @ a.T`, which a library computes straight into place."""
    dot = builder.producer(transpose.inputs[0], "dot_general")
    if dot is None:
        return None
    lhs, rhs = dot.inputs
    batch = len(dot.attrs["lhs_batch"])
    split = lhs.type.ndim - len(dot.attrs["lhs_contracting"])
    swapped = (*range(batch), *range(split, dot.output.type.ndim), *range(batch, split))
    if transpose.attrs["permutation"] != swapped:
        return None
    attrs = {
        f"{side}_{part}": dot.attrs[f"{other}_{part}"]
        for side, other in (("lhs", "rhs"), ("rhs", "lhs"))
        for part in ("batch", "contracting")
    }
    dtype = dot.output.type.dtype
    return [builder.emit("dot_general", rhs, lhs, preferred_element_type=dtype, **attrs)]
