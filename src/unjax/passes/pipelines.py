"""Every target's passes, in order. A new pass is one more line in the pipelines that want it.

A pipeline takes the IR as a reader gave it, and is told what its target can write. Without
`optimize`, it does only what the target cannot do without.
"""

from collections.abc import Collection

from unjax.decompose import lower
from unjax.ir import Block, Function
from unjax.passes.annotated import pin_annotated
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.hoist import hoist_invariants
from unjax.passes.idioms import apply_idioms
from unjax.passes.inlining import worth_a_function
from unjax.passes.inplace import plan_updates
from unjax.passes.jax_calls import recognize_jax_calls
from unjax.passes.lowering import CanWrite, lower_for_loops
from unjax.passes.masks import select_by_masks
from unjax.passes.means import recognize_means
from unjax.passes.placement import place_inputs
from unjax.passes.products import swap_products
from unjax.passes.rounding import keep_excess_precision
from unjax.passes.simplify import simplify
from unjax.passes.varying import mark_varying, settle_varying


def for_jax(function: Function, operations: Collection[str], optimize: bool) -> Block:
    block = place_inputs(function)
    if not optimize:
        return eliminate_dead_code(pin_annotated(block))
    block = recognize_jax_calls(block)
    block = pin_annotated(block)
    block = simplify(mark_varying(block), worth_a_function(block))
    block = settle_varying(block)
    block = recognize_means(block)
    return apply_idioms(block, operations, narrows_indices=True)


def for_numpy(
    function: Function, can_write: CanWrite, operations: Collection[str], optimize: bool
) -> tuple[Block, frozenset[int]]:
    """The block, and the positions of the results that must be copied."""
    block = select_by_masks(function.body)
    block = lower(block, can_write)
    if not optimize:
        return plan_updates(eliminate_dead_code(block))
    block = simplify(block, worth_a_function(block), cpu=True)
    block = keep_excess_precision(block)
    block = recognize_means(block)
    block = apply_idioms(block, operations)
    return plan_updates(block)


def for_c(function: Function, can_write: CanWrite) -> Block:
    """`loops.schedule` goes on from here."""
    block = select_by_masks(function.body)
    block = simplify(block, cpu=True)
    block = keep_excess_precision(block)
    block = lower_for_loops(block, can_write)
    block = simplify(block, cpu=True)
    block = swap_products(block)
    block = hoist_invariants(block)
    return eliminate_dead_code(block)


def for_nan_search(block: Block) -> Block:
    """The arithmetic that XLA really does, in the user's own calls. Nothing is simplified."""
    return keep_excess_precision(select_by_masks(block))
