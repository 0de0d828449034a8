"""Edits that make arrays smaller.

Axes that must be equally long form a group, and a group is cut as a whole. The grouping may err
either way: the type checker rejects a wrong cut before it costs a run.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from unjax.ir import Atom, Block, Const, Eqn, Shape, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.reduce import REDUCTIONS
from unjax.ops.rewrite import map_blocks
from unjax.ops.spec import Trait
from unjax.ops.table import having
from unjax.tools.minimize.case import Case
from unjax.tools.minimize.search import Search

Axis = tuple[Atom, int]

_MOST_CHUNKS = 8  # A failure that needs a long axis would otherwise cost a run for each element.
_RESULT_SHAPES = ("shape", "new_sizes")
# On a single element, these change nothing but the rank.
_RANK_ONLY = having(Trait.REARRANGES) | {"rev", "slice", "stack", *REDUCTIONS}


def shorten_axes(search: Search) -> None:
    position = 0
    while position < len(search.case.args):
        for axis in range(search.case.block.params[position].type.ndim):
            indices = partial(_indices, search, position, axis)
            search.remove_chunks(indices, partial(_cut, search, position, axis), _MOST_CHUNKS)
        position += 1


def _indices(search: Search, position: int, axis: int) -> range:
    return range(search.case.block.params[position].type.shape[axis])


def _cut(search: Search, position: int, axis: int, dropped: Sequence[int]) -> Case | None:
    case = search.case
    length = len(_indices(search, position, axis))
    if len(dropped) == length:
        return None
    group = _group(case.block, (case.block.params[position], axis))
    resizer = _Resizer(lambda atom, at: (atom, at) in group, length, dropped)
    args = tuple(resizer.array(param, value) for param, value in case.inputs.items())
    return Case(resizer.block(case.block), args)


def _group(block: Block, start: Axis) -> set[Axis]:
    tied: dict[Axis, list[Axis]] = {}
    for eqn in block.eqns:
        for a, b in _ties(eqn):
            if a[0].type.shape[a[1]] == b[0].type.shape[b[1]]:
                tied.setdefault(a, []).append(b)
                tied.setdefault(b, []).append(a)
    group, pending = {start}, [start]
    while pending:
        fresh = set(tied.get(pending.pop(), ())) - group
        group |= fresh
        pending += fresh
    return group


def _axes(atom: Atom, but: Sequence[int] = ()) -> list[Axis]:
    return [(atom, axis) for axis in range(atom.type.ndim) if axis not in but]


def _ties(eqn: Eqn) -> Iterator[tuple[Axis, Axis]]:
    op, attrs = eqn.op, eqn.attrs
    if op in POINTWISE or op in ("concatenate", "rev", "sort") or op.startswith("cum"):
        for x in (*eqn.inputs, *eqn.outputs[1:]):
            yield from zip(_axes(x), _axes(eqn.outputs[0]))
    elif op == "broadcast_in_dim":
        yield from zip(_axes(eqn.inputs[0]), _picked(eqn.output, attrs["broadcast_dimensions"]))
    elif op == "transpose":
        yield from zip(_picked(eqn.inputs[0], attrs["permutation"]), _axes(eqn.output))
    elif op in REDUCTIONS:
        yield from zip(_axes(eqn.inputs[0], attrs["axes"]), _axes(eqn.output))
    elif op == "dot_general":
        yield from _product_ties(eqn)
    else:
        first: dict[int, Axis] = {}
        for atom in (*eqn.inputs, *eqn.outputs):
            for axis, size in zip(_axes(atom), atom.type.shape):
                yield axis, first.setdefault(size, axis)


def _picked(atom: Atom, axes: Sequence[int]) -> list[Axis]:
    return [(atom, axis) for axis in axes]


def _product_ties(eqn: Eqn) -> Iterator[tuple[Axis, Axis]]:
    (lhs, rhs), attrs = eqn.inputs, eqn.attrs
    left, right = (attrs[f"{x}_batch"] + attrs[f"{x}_contracting"] for x in ("lhs", "rhs"))
    yield from zip(_picked(lhs, left), _picked(rhs, right))
    kept = [*_picked(lhs, attrs["lhs_batch"]), *_axes(lhs, left), *_axes(rhs, right)]
    yield from zip(kept, _axes(eqn.output))


class _Resizer:
    """Rebuilds a block with some positions gone from the chosen axes."""

    def __init__(
        self, chosen: Callable[[Atom, int], bool], length: int, dropped: Sequence[int]
    ) -> None:
        self._chosen, self._length, self._dropped = chosen, length, dropped

    def array(self, atom: Atom, value: Any) -> Any:
        for axis in range(atom.type.ndim):
            value = np.delete(value, self._dropped, axis) if self._chosen(atom, axis) else value
        return value

    def block(self, block: Block) -> Block:
        params = [Var(self._type(param), param.name) for param in block.params]
        builder, new = Builder(), dict[Atom, Atom](zip(block.params, params))

        def current(atom: Atom) -> Atom:
            if isinstance(atom, Const):
                return Const(self.array(atom, atom.value), self._type(atom), atom.name)
            return new[atom]

        for eqn in block.eqns:
            builder.origin = eqn.origin
            outputs = builder.emit_all(eqn.op, list(map(current, eqn.inputs)), self._attrs(eqn))
            _rename(eqn.outputs, outputs)
            new.update(zip(eqn.outputs, outputs))
        return builder.finish(params, list(map(current, block.results)))

    def _type(self, atom: Atom) -> Type:
        sizes = enumerate(atom.type.shape)
        shape = tuple(size - len(self._dropped) * self._chosen(atom, at) for at, size in sizes)
        return Type(atom.type.dtype, shape, atom.type.ref)

    def _attrs(self, eqn: Eqn) -> dict[str, Any]:
        attrs = dict(eqn.attrs)
        for key in attrs.keys() & _RESULT_SHAPES:
            if attrs[key] == eqn.outputs[0].type.shape:
                attrs[key] = self._type(eqn.outputs[0]).shape
        touched = any(self._chosen(*axis) for x in (*eqn.inputs, *eqn.outputs) for axis in _axes(x))
        if not touched:
            return attrs
        for key in attrs.keys() & ("slice_sizes", "limit_indices"):
            attrs[key] = self._shortened(attrs[key])
        if eqn.op == "scan" and len(eqn.inputs) > attrs["num_consts"] + attrs["num_carry"]:
            attrs["length"] = self._type(eqn.inputs[-1]).shape[0]
        if "result_avals" in attrs:
            attrs["result_avals"] = tuple(map(self._type, eqn.outputs))
        inside = _Resizer(self._has_the_length, self._length, self._dropped)
        return dict(map_blocks(attrs, inside.block))

    def _has_the_length(self, atom: Atom, axis: int) -> bool:
        return atom.type.shape[axis] == self._length

    def _shortened(self, sizes: Shape) -> Shape:
        return tuple(size - len(self._dropped) * (size == self._length) for size in sizes)


def _rename(old: Sequence[Var], new: Sequence[Var]) -> None:
    for before, after in zip(old, new):
        after.name, after.chosen = before.name, before.chosen


def make_scalars(search: Search) -> None:
    """Turns arrays of one element into scalars, which needs no broadcasts and no reductions."""
    search.attempt(partial(_with_scalars, search.case))


def _with_scalars(case: Case) -> Case:
    builder, new, inputs = Builder(), dict[Atom, Atom](), {}
    for param, value in case.inputs.items():
        single = _is_single(param)
        new[param] = scalar = Var(Type(param.type.dtype), param.name) if single else param
        inputs[scalar] = value.reshape(scalar.type.storage_shape)

    def shaped(atom: Atom, shape: Shape) -> Atom:
        atom = new.get(atom, atom)
        if atom.type.shape == shape:
            return atom
        if isinstance(atom, Const):
            type = Type(atom.type.dtype, shape)
            return Const(atom.value.reshape(type.storage_shape), type)
        return builder.emit("reshape", atom, new_sizes=shape)

    for eqn in case.block.eqns:
        builder.origin = eqn.origin
        single = all(map(_is_single, (*eqn.inputs, *eqn.outputs)))
        operands = [shaped(x, () if single and _folds(eqn) else x.type.shape) for x in eqn.inputs]
        if single and eqn.op in _RANK_ONLY:
            new[eqn.output] = operands[0]
            continue
        results = builder.emit_all(eqn.op, operands, eqn.attrs)
        _rename(eqn.outputs, results)
        new.update(zip(eqn.outputs, results))
    return Case.of(inputs, builder.eqns, [new[x] for x in case.block.results])


def _is_single(atom: Atom) -> bool:
    return atom.type.size == 1 and not atom.type.ref


def _folds(eqn: Eqn) -> bool:
    return eqn.op in POINTWISE or eqn.op in _RANK_ONLY
