"""Shields from later passes the equations that carry XLA metadata or a sharding in their type.

The JAX output must lower with the original's annotations. So such an equation is *pinned*: never
folded or merged, and written with `lax`, as `jax.numpy` may add a call or a transposition.

    with set_xla_metadata(a=1): y = x * 1   ->   the same, where `simplify` would give y = x
"""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Context, Eqn
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite


def pin_annotated(block: Block) -> Block:
    """For a block whose types are exact. No pass folds, merges or inlines what is pinned."""
    return rewrite(block, _pinned) if any(map(_is_annotated, block.walk())) else block


def _is_annotated(eqn: Eqn) -> bool:
    context = eqn.origin.context
    if context is not None and (context.metadata or context.compute_on):
        return True
    return any(output.type.sharding for output in eqn.outputs)


def _pinned(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    if not _is_annotated(eqn) or (eqn.op == "call" and not eqn.attrs["jitted"]):
        return None
    context = (eqn.origin.context or Context())._replace(pinned=True)
    origin = builder.origin = eqn.origin._replace(context=context)
    if eqn.op != "call":
        builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, eqn.attrs, origin))
        return eqn.outputs
    attrs = {
        "body": eqn.attrs["body"],
        "name": eqn.attrs["name"],
        "in_shardings": (None,) * len(eqn.inputs),
        "out_shardings": (None,) * len(eqn.outputs),
        "donated": (False,) * len(eqn.inputs),
    }
    return builder.emit_all("jit", eqn.inputs, attrs, [output.type for output in eqn.outputs])
