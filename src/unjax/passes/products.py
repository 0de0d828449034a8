"""Computes the transpose of a product as the product the other way round.

(a @ b).T   ->   b.T @ a.T, as one `dot_general` that reads both factors as they are
"""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite


def swap_products(block: Block) -> Block:
    """Swaps each product that is only transposed. It leaves the old one behind, unused."""
    single = {x for inner in block.nested() for x, uses in inner.use_counts().items() if uses == 1}

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        is_sole_user = eqn.op == "transpose" and eqn.inputs[0] in single
        product = builder.producer(eqn.inputs[0], "dot_general") if is_sole_user else None
        result = swapped(builder, eqn, product) if product else None
        return None if result is None else [result]

    return rewrite(block, rule)


def swapped(builder: Builder, transpose: Eqn, product: Eqn) -> Atom | None:
    """None unless the transpose exchanges the two factors' axes, and does nothing else."""
    attrs, (lhs, rhs) = product.attrs, product.inputs
    batch, split = len(attrs["lhs_batch"]), lhs.type.ndim - len(attrs["lhs_contracting"])
    exchanged = (*range(batch), *range(split, product.output.type.ndim), *range(batch, split))
    if transpose.attrs["permutation"] != exchanged or lhs.type.dtype is not rhs.type.dtype:
        return None
    sides = {"lhs": "rhs", "rhs": "lhs"}
    mirrored = {sides.get(key[:3], key[:3]) + key[3:]: value for key, value in attrs.items()}
    return builder.emit("dot_general", rhs, lhs, **mirrored)
