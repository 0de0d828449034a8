"""Replaces every PRNG key by its uint32 data, which has one more axis.

    reshape(k: key<fry>[6], (2, 3))   ->   reshape(k: u32[6,2], (2, 3, 2))

Operations that compute with keys must be decomposed first. Those that move them are redone here.
"""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.lowering import why_not
from unjax.decompose.value import Value, apply, building, constant, emit
from unjax.ir import Atom, Attrs, Block, Const, Eqn, Type, Var, dtypes
from unjax.ir.links import Removal, note_removal
from unjax.ops.builder import Builder
from unjax.ops.rewrite import map_blocks
from unjax.ops.table import OPS


def keys_to_data(block: Block) -> Block:
    done: dict[Block, Block] = {}

    def convert(block: Block) -> Block:
        if block not in done:
            done[block] = _convert(block, convert)
        return done[block]

    return convert(block)


def _data_type(type: Type) -> Type:
    return Type(dtypes.U32, type.storage_shape, type.ref) if type.dtype.kind == "k" else type


def _convert(block: Block, inner: Callable[[Block], Block]) -> Block:
    builder, replaced = Builder(), dict[Atom, Atom]()

    def data(atom: Atom) -> Atom:
        if atom.type.dtype.kind != "k":
            return replaced.get(atom, atom) if type(atom) is Var else atom
        return Const(atom.value, name=atom.name) if isinstance(atom, Const) else replaced[atom]

    def declare(var: Var) -> Var:
        if var.type.dtype.kind != "k":
            return var
        replaced[var] = fresh = Var(_data_type(var.type), var.name, var.chosen)
        return fresh

    params = [declare(param) for param in block.params]
    for eqn in block.eqns:
        inputs, builder.origin = tuple(map(data, eqn.inputs)), eqn.origin
        key = next((x for x in eqn.inputs if x.type.dtype.kind == "k"), None)
        if eqn.op in ("random_wrap", "random_unwrap"):
            replaced[eqn.output] = inputs[0]
            note_removal(eqn.origin.links, Removal.NEEDLESS)
        elif key is not None and (eqn.op in _MOVES or eqn.op in _OTHERS):
            with building(builder):
                replaced[eqn.output] = _redo(eqn, key.type, list(map(Value, inputs))).atom
        else:
            eqn = _refusal(eqn) if eqn.op.startswith("random_") else eqn
            outputs = tuple(map(declare, eqn.outputs))
            builder.append(Eqn(eqn.op, inputs, outputs, map_blocks(eqn.attrs, inner), eqn.origin))
    return builder.finish(params, list(map(data, block.results)))


def _refusal(eqn: Eqn) -> Eqn:
    """Keeps the reason why an operation was not decomposed, which its data would not tell."""
    reason, types = why_not(eqn), [_data_type(var.type) for var in eqn.outputs]
    attrs = {"primitive": eqn.op, "types": types, "cause": reason.cause, "remedy": reason.remedy}
    return Eqn("foreign", eqn.inputs, eqn.outputs, OPS["foreign"].normalize(attrs), eqn.origin)


def _redo(eqn: Eqn, key: Type, operands: Sequence[Value]) -> Value:
    (size,) = key.dtype.key_shape
    if eqn.op in _OTHERS:
        return _OTHERS[eqn.op](eqn, size, *operands)
    if eqn.op in ("dynamic_slice", "dynamic_update_slice"):
        operands = [*operands, constant(0, operands[-1].dtype if key.ndim else dtypes.I32)]
    added = _MOVES[eqn.op](eqn, size)
    return emit(eqn.op, *operands, **_extended(eqn.attrs, added))


def _extended(attrs: Attrs, added: Attrs) -> dict[str, Any]:
    return {**attrs, **{name: (*attrs[name], last) for name, last in added.items()}}


# What each attribute gains for the new last axis.
_MOVES: dict[str, Callable[[Eqn, int], Attrs]] = {
    "broadcast_in_dim": lambda eqn, n: {"shape": n, "broadcast_dimensions": eqn.output.type.ndim},
    "reshape": lambda _, n: {"new_sizes": n},
    "transpose": lambda eqn, _: {"permutation": eqn.output.type.ndim},
    "slice": lambda _, n: {"start_indices": 0, "limit_indices": n, "strides": 1},
    "dynamic_slice": lambda _, n: {"slice_sizes": n},
    "scatter": lambda eqn, _: {"update_window_dims": eqn.inputs[2].type.ndim},
    **dict.fromkeys(("squeeze", "rev", "concatenate", "dynamic_update_slice"), lambda *_: {}),
}


def _gather(eqn: Eqn, size: int, data: Value, indices: Value) -> Value:
    """A fill is one word, so each word is gathered by itself."""
    fill = eqn.attrs["fill_value"]
    fills = [None] * size if fill is None else [Const.of(word, dtypes.U32) for word in fill.value]
    words = (
        emit("gather", data[..., index], indices, **{**eqn.attrs, "fill_value": word})
        for index, word in enumerate(fills)
    )
    return xp.stack(list(words), -1)


def _pad(eqn: Eqn, size: int, data: Value, fill: Value) -> Value:
    return xp.stack([emit("pad", data[..., i], fill[i], **eqn.attrs) for i in range(size)], -1)


_OTHERS: dict[str, Callable[..., Value]] = {
    "gather": _gather,
    "pad": _pad,
    "select_n": lambda _, __, which, *cases: apply("select_n", which[..., None], *cases),
    "eq": lambda _, __, x, y: (x == y).reduce("and", -1),
    "ne": lambda _, __, x, y: (x != y).reduce("or", -1),
}
