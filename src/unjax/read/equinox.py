"""Equinox's primitives whose meaning lies in what `jax.vmap` does to them.

Its guards, whose only job is to raise an error under some transformation, are left out.
"""

from collections.abc import Sequence

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.ops.spec import require
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, emit_as


def _unvmap(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params["reduction"] = raw.primitive.removeprefix("unvmap_")
    return emit_as("unvmap", builder, raw)


def _select_if_vmap(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == 3, "select_if_vmap takes three operands")
    flag, yes, no = raw.inputs
    raw.inputs = [builder.emit("true_unless_batched", flag), no, yes]
    return emit_as("select_n", builder, raw)


def _guard(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == len(raw.declared), f"{raw.primitive} gives back its operand")
    return raw.inputs


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("unvmap_all", "unvmap_any", "unvmap_max"), _unvmap),
    "select_if_vmap": _select_if_vmap,
    **dict.fromkeys(("nonbatchable", "nontraceable", "nondifferentiable_backward"), _guard),
}
