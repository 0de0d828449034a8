"""Pins all that is inside a Pallas kernel, so that the JAX output traces to the same kernel.

A device's compiler takes only some forms of a computation, and a bug in it may need the very one.

    cond(first, nothing, clear)   ->   pl.when(first)(clear), with `x * 1` left as it is
"""

from collections.abc import Sequence
from functools import cache

from unjax.ir import Atom, Block, Context, Eqn, dtypes
from unjax.ops.builder import Builder
from unjax.ops.recipes import Call, Closure, Input, call
from unjax.ops.rewrite import rewrite, with_blocks

_KERNELS = ("pallas_call", "pallas_effect")


def pin_kernels(block: Block) -> Block:
    if not any(eqn.op in _KERNELS for eqn in block.walk()):
        return block
    pinned = cache(lambda inner: rewrite(inner, _pinned))

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op not in _KERNELS:
            return None
        builder.append(with_blocks(eqn, pinned))
        return eqn.outputs

    return rewrite(block, rule)


def _pinned(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    if eqn.origin.pinned:
        return None
    context = (eqn.origin.context or Context())._replace(pinned=True)
    builder.origin = eqn.origin._replace(context=context)
    if eqn.op == "call" and any(x.type.dtype is dtypes.STATEFUL_KEY for x in eqn.inputs):
        return builder.inline(eqn.attrs["body"], eqn.inputs)  # Then nothing needs that dummy.
    if not _is_when(eqn):
        builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, eqn.attrs, builder.origin))
        return eqn.outputs
    branch = eqn.attrs["branches"][1]
    uses = branch.use_counts()
    used = {param: x for param, x in zip(branch.params, eqn.inputs[1:]) if param in uses}
    closure = Closure(0, "_", tuple(map(Input, range(1, len(used) + 1))))
    attrs = {
        "primitive": "cond",
        "recipe": Call(call("pl.when", Input(0)), (closure,)),
        "types": (),
        "bodies": (Block(tuple(used), branch.eqns, ()),),
    }
    return builder.emit_all("pallas_effect", [eqn.inputs[0], *used.values()], attrs)


def _is_when(eqn: Eqn) -> bool:
    is_test = eqn.op == "cond" and eqn.inputs[0].type.dtype is dtypes.BOOL
    return is_test and not eqn.outputs and not eqn.attrs["branches"][0].eqns
