"""Writes equations again for a part of their axis."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unjax.ir import Atom, Block, Eqn, Shape, Type, Var
from unjax.loops.tiling.control import operand_positions
from unjax.loops.tiling.splits import Split
from unjax.ops.builder import Builder

Shorten = Callable[[int], int]  # From the length of a whole axis to that of the part.

_RESULT_SHAPES = {"broadcast_in_dim": "shape", "iota": "shape", "reshape": "new_sizes"}
_OPERAND_SHAPES = {
    "slice": "limit_indices",
    "dynamic_slice": "slice_sizes",
    "gather": "slice_sizes",
}


def shortened(shape: Shape, axis: int | None, shorten: Shorten) -> Shape:
    return tuple(shorten(n) if at == axis else n for at, n in enumerate(shape))


def emit_part(
    builder: Builder, eqn: Eqn, split: Split, inputs: Sequence[Atom], shorten: Shorten
) -> tuple[Var, ...]:
    """The equation on operands that are already cut."""
    attrs: dict[str, Any] = dict(eqn.attrs)
    if key := _RESULT_SHAPES.get(eqn.op):
        attrs[key] = shortened(attrs[key], split.outputs[0], shorten)
    elif (key := _OPERAND_SHAPES.get(eqn.op)) and split.inputs[0] not in attrs.get(
        "operand_batching_dims", ()
    ):
        attrs[key] = shortened(attrs[key], split.inputs[0], shorten)
    elif split.inner:
        attrs |= _blocks(eqn, dict(split.inner), inputs, shorten)
    builder.origin = eqn.origin
    outputs = builder.emit_all(eqn.op, inputs, attrs)
    for old, new in zip(eqn.outputs, outputs):
        new.name, new.chosen = old.name, old.chosen
    return outputs


def _blocks(
    eqn: Eqn, inner: Mapping[Eqn, Split], inputs: Sequence[Atom], shorten: Shorten
) -> dict[str, Any]:
    resized = []
    for block, positions in zip(eqn.blocks(), operand_positions(eqn)):
        shapes = (inputs[at].type.shape for at in positions)
        types = [
            Type(x.type.dtype, shape[len(shape) - x.type.ndim :])
            for x, shape in zip(block.params, shapes)
        ]
        resized.append(_block(block, types, inner, shorten))
    if eqn.op == "cond":
        return {"branches": tuple(resized)}
    return dict(zip((key for key, x in eqn.attrs.items() if isinstance(x, Block)), resized))


def _block(
    block: Block, types: Sequence[Type], inner: Mapping[Eqn, Split], shorten: Shorten
) -> Block:
    params = [Var(type, x.name, x.chosen) for x, type in zip(block.params, types)]
    builder, values = Builder(), dict[Atom, Atom](zip(block.params, params))
    for eqn in block.eqns:
        whole = Split((None,) * len(eqn.inputs), (None,) * len(eqn.outputs))
        inputs = [values.get(x, x) for x in eqn.inputs]
        values.update(
            zip(eqn.outputs, emit_part(builder, eqn, inner.get(eqn, whole), inputs, shorten))
        )
    return builder.finish(params, [values.get(x, x) for x in block.results])
