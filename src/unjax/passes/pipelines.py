"""Every target's passes, in order. A new pass is one more line in the pipelines that want it.

A pipeline takes the IR as a reader gave it, and is told what its target can write. Without
`optimize`, it does only what the target cannot do without.
"""

from collections.abc import Collection
from typing import NamedTuple

from unjax.decompose import lower
from unjax.ir import Block, Function
from unjax.ops.effect import error_messages
from unjax.ops.spec import Trait
from unjax.ops.table import having
from unjax.passes.annotated import pin_annotated
from unjax.passes.components import split_components
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.hoist import hoist_invariants
from unjax.passes.idioms import apply_idioms
from unjax.passes.inplace import plan_updates
from unjax.passes.jax_calls import Writable, recognize_jax_calls
from unjax.passes.kept_axes import keep_reduced_axes
from unjax.passes.kernels import pin_kernels
from unjax.passes.layers import recognize_layers
from unjax.passes.layers.lstm import recognize_lstms
from unjax.passes.lowering import CanWrite, LackedType, lower_for_loops, lower_for_tensors
from unjax.passes.masks import select_by_masks
from unjax.passes.means import recognize_means
from unjax.passes.parameters import drop_unused_parameters
from unjax.passes.placement import place_inputs
from unjax.passes.products import swap_products
from unjax.passes.reverse_mode import for_reverse_mode
from unjax.passes.rounding import keep_excess_precision
from unjax.passes.scanned_products import multiply_before_scans
from unjax.passes.simplify import simplify
from unjax.passes.softplus import share_exponentials
from unjax.passes.structure.outline import as_plain_calls, outline
from unjax.passes.structure.policies import reads_better
from unjax.passes.structure.residuals import repeat_views_backward
from unjax.passes.structure.roll import roll_loops
from unjax.passes.structure.scans import roll_into_scans
from unjax.passes.structure.worth import inline_minor_calls
from unjax.passes.varying import has_named_axes, mark_varying, settle_varying

_FREE_IN_A_LOOP = having(Trait.REARRANGES) | {"dim_as_value"}


def for_jax(function: Function, operations: Collection[str], optimize: bool) -> Block:
    """The function has no dead code, which would make the output ask for needless modes."""
    block = pin_kernels(place_inputs(function))
    if not optimize:
        return pin_annotated(block)
    block = recognize_jax_calls(block)
    block = pin_annotated(block)
    block = _with_functions(block, function)
    block = inline_minor_calls(block)
    block = simplify(mark_varying(block), keep_calls=True, keep_steps=True)
    block = settle_varying(block)
    block = _with_idioms(block, operations, for_jax=True)
    return roll_loops(block, reads_better)


def for_numpy(
    function: Function, can_write: CanWrite, operations: Collection[str], optimize: bool
) -> tuple[Block, frozenset[int]]:
    """The block, and the positions of the results that must be copied."""
    block = select_by_masks(function.body)
    if not optimize:
        return plan_updates(eliminate_dead_code(lower(block, can_write)))
    block = keep_excess_precision(block)  # While it can see across the functions.
    block = _with_functions(block, function)
    block = lower(as_plain_calls(block), can_write)
    block = inline_minor_calls(block)
    block = simplify(block, keep_calls=True, keep_steps=True, cpu=True)
    block = keep_excess_precision(block)
    block = _with_idioms(block, operations, for_jax=False)
    block = roll_loops(block, reads_better)
    return plan_updates(block)


class Tensors(NamedTuple):
    """What a target that calls a tensor library can write."""

    can_write: CanWrite
    lacked_type: LackedType
    operations: Collection[str]
    jax_calls: Writable


def for_torch(function: Function, target: Tensors, optimize: bool) -> Block:
    def lowered(block: Block, *waiting: str) -> Block:
        """The `waiting` operations stay, for the idioms to see."""
        return lower_for_tensors(
            block, lambda eqn: eqn.op in waiting or target.can_write(eqn), target.lacked_type
        )

    if not optimize:
        return eliminate_dead_code(lowered(for_reverse_mode(select_by_masks(function.body))))
    block = recognize_jax_calls(function.body, target.jax_calls)
    block = keep_excess_precision(select_by_masks(block))
    block = recognize_lstms(block)
    block = _with_functions(block, function)
    block = lowered(for_reverse_mode(block), "gather", "scatter")
    block = inline_minor_calls(block)
    block = simplify(block, keep_calls=True, keep_steps=True, cpu=True)
    block = keep_excess_precision(block)
    block = _with_idioms(block, target.operations, for_jax=False)
    block = recognize_layers(block)
    block = simplify(lowered(block), keep_calls=True, keep_steps=True)
    block = drop_unused_parameters(block)
    block = hoist_invariants(block, staying=_FREE_IN_A_LOOP)
    return roll_loops(block, reads_better)


def for_c(function: Function, can_write: CanWrite) -> Block:
    """`loops.schedule` goes on from here."""
    block = select_by_masks(function.body)
    block = simplify(block, keep_steps=True, cpu=True)
    block = keep_excess_precision(block)
    block = roll_into_scans(block)
    block = lower_for_loops(block, can_write)
    block = simplify(block, cpu=True)
    if (split := split_components(block)) is not block:
        block = simplify(split, cpu=True)
    block = share_exponentials(swap_products(block))
    block = hoist_invariants(block)
    block = swap_products(multiply_before_scans(block))
    return eliminate_dead_code(block)


def for_nan_search(block: Block) -> Block:
    """The arithmetic that XLA really does, in the user's own calls. Nothing is simplified."""
    return keep_excess_precision(select_by_masks(block))


def _with_idioms(block: Block, operations: Collection[str], for_jax: bool) -> Block:
    """They leave some functions too short for a `def`. Inlined, those may simplify further."""

    def condensed(block: Block) -> Block:
        block = recognize_means(block)
        block = keep_reduced_axes(block)
        return apply_idioms(block, operations, for_jax)

    block = condensed(block)
    inlined = inline_minor_calls(block)
    if inlined is block or has_named_axes(inlined):  # Their types are settled by now.
        return inlined
    return condensed(simplify(inlined, keep_calls=True, keep_steps=True, cpu=not for_jax))


def _with_functions(block: Block, function: Function) -> Block:
    """Before `simplify`, which would merge the work of different calls."""
    block = repeat_views_backward(block)
    block = eliminate_dead_code(block)
    if error_messages(block):  # JAX's calls took the reference for its error, some for a loop's.
        block = drop_unused_parameters(drop_unused_parameters(block))
    return outline(block, function.leaves_in_containers())
