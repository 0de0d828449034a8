"""Rewrites runs of primitives as the idiom that a person would write, for the Python targets.

reduce_sum(x) / n   ->   mean(x)
"""

from collections.abc import Collection, Mapping, Sequence

from unjax.ir import Atom, Block, Eqn
from unjax.ir.sizes import Undecided
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.rewrite import rewrite
from unjax.passes.algebra import is_plain
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.idioms import (
    arrays,
    division,
    einsum,
    indexing,
    leftovers,
    signs,
    strides,
    triangles,
)
from unjax.passes.idioms.matcher import Idiom, Matcher

# Each idiom is named after an operation that a target needs for it.
_IDIOMS: dict[str, dict[str, Idiom]] = {
    "index": {**indexing.READS, "index": strides.strided},
    "index_update": {**indexing.UPDATES, "index_update": strides.strided},
    "wrapping_slice": indexing.WINDOWS,
    "reduction": arrays.REDUCTIONS,
    "eye": {"convert_element_type": arrays.converted_eye, "eq": arrays.eye},
    "floored": {"select_n": division.floored},
    "stack": {"concatenate": arrays.stack},
    "dot_general": {
        "transpose": arrays.swapped_product,
        "dot_general": arrays.untransposed_factors,
    },
    "mul": {"dot_general": arrays.outer_product},
    "einsum": einsum.IDIOMS,
    "triangle": {"select_n": triangles.triangle},
    "cholesky_factor": {"triangle": triangles.cholesky_factor},
    "broadcast_in_dim": {
        **dict.fromkeys(sorted(POINTWISE), arrays.implicit_broadcast),
        "reshape": leftovers.added_axes,
        "broadcast_in_dim": arrays.merged_broadcasts,
    },
    "squeeze": dict.fromkeys(sorted(POINTWISE), arrays.late_leading_axes),
    "reduce_sum": {"reduce_sum": leftovers.summed_again},
    "stop_gradient": {"stop_gradient": leftovers.plain_maximum},
    "sub": signs.TERMS,
}


def apply_idioms(block: Block, wanted: Collection[str], for_jax: bool = False) -> Block:
    """Applies the idioms that give one of the `wanted` operations, such as a target's rules.

    `for_jax` says that indexing converts indices to int32, and that XLA will run the products.
    """
    by_op: dict[str, list[Idiom]] = {}
    for name, idioms in _IDIOMS.items():
        for op, idiom in idioms.items() if name in wanted else ():
            by_op.setdefault(op, []).append(idiom)
    if "stop_gradient" not in wanted:  # Then there are no gradients to keep.
        by_op.setdefault("max", []).append(leftovers.needless_maximum)
    return apply_table(block, by_op, for_jax)


def apply_table(block: Block, by_op: Mapping[str, Sequence[Idiom]], for_jax: bool = False) -> Block:
    """Tries on each equation the idioms for its operation, in order."""
    matcher = Matcher(block, for_jax)

    def improved(eqn: Eqn) -> Atom | None:
        """What an idiom gives may suit another one. None of them undoes another's work."""
        eqns = matcher.builder.eqns
        for idiom in by_op.get(eqn.op, ()):
            count = len(eqns)
            try:
                result = idiom(matcher, eqn)
            except Undecided:
                continue
            if result is not None:
                is_new = len(eqns) > count and result in eqns[-1].outputs
                return (is_new and improved(eqns[-1])) or result
        return None

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        matcher.start(builder, eqn)
        result = improved(eqn) if eqn.op in by_op and is_plain(eqn) else None
        if result is None:
            return None
        matcher.replaced(eqn.output, result)
        return [result]

    return eliminate_dead_code(rewrite(block, rule))
