"""Keeps the components of a batch of short vectors as arrays of their own.

    k = stack([a, b, c, d, e], -1); y = x + k; z = sin(y[:, 3])   ->   z = sin(x[:, 3] + d)

The right-hand side of a differential equation is written so, and its gradient is a sum of padded
components. Apart, they need no memory, and each loop runs along the batch.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from unjax.ir import Atom, Block, Const, Eqn, Shape, Var
from unjax.ir.sizes import is_fixed, likely
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.rewrite import rewrite, with_blocks
from unjax.ops.shape import without
from unjax.passes.algebra import is_number, stretched

_COMPONENTS = range(5, 33)  # Loops unroll a shorter axis by themselves.
_SMALLEST_BATCH = 8
_FEWEST_SINGLES = 3  # Components that are put in or padded one at a time.
_MOST_GROWTH = 4000  # In equations, for one group of connected values.


def split_components(block: Block) -> Block:
    """The same object if nothing pays. The result wants simplifying."""
    eqns = tuple(with_blocks(eqn, split_components) for eqn in block.eqns)
    if eqns != block.eqns:
        block = Block(block.params, eqns, block.results)
    axes = _chosen_axes(block)
    return rewrite(block, _Splitter(axes), nested=False) if axes else block


def _started_axis(eqn: Eqn) -> int | None:
    """The axis along which an equation puts single components together, or pads one."""
    if eqn.op == "pad":
        padded = [
            axis for axis, x in enumerate(eqn.attrs["padding_config"]) if any(y != 0 for y in x)
        ]
        is_single = len(padded) == 1 and eqn.inputs[0].type.shape[padded[0]] == 1
        return padded[0] if is_single and _is_plain_padding(eqn, padded[0]) else None
    if eqn.op != "concatenate":
        return None
    singles = sum(x.type.shape[eqn.attrs["dimension"]] == 1 for x in eqn.inputs)
    return int(eqn.attrs["dimension"]) if singles >= _FEWEST_SINGLES else None


def _is_plain_padding(eqn: Eqn, axis: int) -> bool:
    low, high, between = eqn.attrs["padding_config"][axis]
    return is_fixed(low, high) and low >= 0 and high >= 0 and between == 0


def _passed_axis(eqn: Eqn, axis: int) -> int | None:
    """Where that axis of an operand is in the result, if the equation can work by components."""
    if eqn.op == "broadcast_in_dim":
        return int(eqn.attrs["broadcast_dimensions"][axis])
    if eqn.op == "transpose":
        return int(eqn.attrs["permutation"].index(axis))
    if eqn.op == "pad":
        return axis if _is_plain_padding(eqn, axis) else None
    if eqn.op == "slice":
        return axis if is_fixed(eqn.attrs["start_indices"][axis]) else None
    return axis if eqn.op in POINTWISE or eqn.op == "concatenate" else None


def _chosen_axes(block: Block) -> dict[Var, int]:
    """The values to split. A connected group is, if components are also taken out or padded."""
    axes: dict[Var, int] = {}
    parents: dict[Var, Var] = {}
    makers = list[Eqn]()

    def group(x: Var) -> Var:
        while parents[x] is not x:
            parents[x] = x = parents[parents[x]]
        return x

    for eqn in block.eqns:
        given = [
            x for x in eqn.inputs if type(x) is Var and x in axes and x.type.shape[axes[x]] != 1
        ]
        passed = {_passed_axis(eqn, axes[x]) for x in given}
        axis = passed.pop() if len(passed) == 1 else None if given else _started_axis(eqn)
        if axis is None or not _fits(eqn, axis, is_start=not given):
            continue
        axes[eqn.output], parents[eqn.output] = axis, eqn.output
        parents.update(dict.fromkeys([group(x) for x in given], eqn.output))
        makers.append(eqn)
    singles, growth = Counter[Var](), Counter[Var]()
    for eqn in makers:
        count = eqn.output.type.shape[axes[eqn.output]]
        singles[group(eqn.output)] += count == 1 or eqn.op == "pad"
        growth[group(eqn.output)] += count * (eqn.op in POINTWISE)
    paying = {x for x, count in singles.items() if count >= _FEWEST_SINGLES}
    return {
        x: axis
        for x, axis in axes.items()
        if group(x) in paying and growth[group(x)] <= _MOST_GROWTH
    }


def _fits(eqn: Eqn, axis: int, is_start: bool) -> bool:
    shape = eqn.output.type.shape
    counts = [x.type.shape[axis] for x in eqn.inputs if eqn.op == "concatenate"]
    if not is_fixed(shape[axis], *counts) or not 0 < shape[axis] < _COMPONENTS.stop:
        return False
    batch = likely(math.prod(without(shape, (axis,))))
    return batch >= _SMALLEST_BATCH and (shape[axis] in _COMPONENTS or not is_start)


class _Splitter:
    """Each split value is also joined again, for those who need it whole. Most of that is dead."""

    def __init__(self, axes: dict[Var, int]) -> None:
        self._axes = axes
        self._parts: dict[Atom, tuple[int, list[Atom]]] = {}
        self._never_minus_zero: set[Atom] = set()

    def __call__(self, builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        self._builder = builder
        if eqn.op == "gather":
            return self._looked_up(eqn)
        if not eqn.outputs or eqn.outputs[0] not in self._axes:
            return None
        axis = self._axes[eqn.output]
        parts = self._split(eqn, axis)
        whole = self._joined(parts, without(eqn.output.type.shape, (axis,)), axis)
        self._parts[whole] = axis, parts
        return [whole]

    def _joined(self, parts: Sequence[Atom], batch: Shape, at: int) -> Atom:
        shape, kept = (*batch[:at], 1, *batch[at:]), [x + (x >= at) for x in range(len(batch))]
        columns = (
            self._builder.emit(
                "broadcast_in_dim", x, shape=shape, broadcast_dimensions=kept[: x.type.ndim]
            )
            for x in parts
        )
        return self._builder.emit("concatenate", *columns, dimension=at)

    def _components(self, x: Atom, axis: int, count: int) -> list[Atom]:
        """They lack the axis. One that is the same all over may be a scalar."""
        shape = x.type.shape
        if not shape:
            return [x] * count
        known_axis, parts = self._parts.get(x, (None, []))
        if known_axis != axis:
            parts = [self._component(x, axis, at) for at in range(shape[axis])]
        return parts if len(parts) == count else parts * count

    def _component(self, x: Atom, axis: int, at: int) -> Atom:
        shape = x.type.shape
        begin = [at * (each == axis) for each in range(len(shape))]
        end = [at + 1 if each == axis else size for each, size in enumerate(shape)]
        column = self._builder.emit(
            "slice", x, start_indices=begin, limit_indices=end, strides=[1] * len(shape)
        )
        return self._builder.emit("squeeze", column, dimensions=[axis])

    def _full(self, x: Atom, axis: int) -> list[Atom]:
        parts = self._components(x, axis, x.type.shape[axis])
        return [stretched(self._builder, part, without(x.type.shape, (axis,))) for part in parts]

    def _split(self, eqn: Eqn, axis: int) -> list[Atom]:
        emit, attrs, x = self._builder.emit, eqn.attrs, eqn.inputs[0]
        shape = eqn.output.type.shape

        def lacking(values: Sequence[object]) -> list[object]:
            return [*values[:axis], *values[axis + 1 :]]

        if eqn.op in POINTWISE:
            columns = zip(*(self._components(y, axis, shape[axis]) for y in eqn.inputs))
            return [self._pointwise(eqn, operands) for operands in columns]
        if eqn.op == "concatenate" and attrs["dimension"] == axis:
            return [
                part for y in eqn.inputs for part in self._components(y, axis, y.type.shape[axis])
            ]
        if eqn.op == "concatenate":
            along = attrs["dimension"] - (attrs["dimension"] > axis)
            columns = zip(*(self._full(y, axis) for y in eqn.inputs))
            return [emit(eqn.op, *operands, dimension=along) for operands in columns]
        if eqn.op == "slice":
            parts = self._full(x, axis)[slice(*(values[axis] for values in attrs.values()))]
            return [emit(eqn.op, y, **{k: lacking(v) for k, v in attrs.items()}) for y in parts]
        if eqn.op == "pad":
            config, value = attrs["padding_config"], eqn.inputs[1]
            parts = [
                emit(eqn.op, y, value, padding_config=lacking(config)) for y in self._full(x, axis)
            ]
            return [value] * config[axis][0] + parts + [value] * config[axis][1]
        if eqn.op == "transpose":
            old = attrs["permutation"][axis]
            order = [y - (y > old) for y in attrs["permutation"] if y != old]
            return [emit(eqn.op, y, permutation=order) for y in self._full(x, old)]
        places = [y - (y > axis) for y in attrs["broadcast_dimensions"] if y != axis]
        parts = self._full(x, attrs["broadcast_dimensions"].index(axis))
        return [emit(eqn.op, y, shape=lacking(shape), broadcast_dimensions=places) for y in parts]

    def _pointwise(self, eqn: Eqn, operands: Sequence[Atom]) -> Atom:
        """Adding 0 only turns -0 into 0, so once is enough."""
        if eqn.op != "add":
            return self._builder.emit(eqn.op, *operands, **eqn.attrs)
        zeros = [is_number(x, 0) and not np.signbit(x.value) for x in operands if type(x) is Const]
        plain = [x for x in operands if x in self._never_minus_zero]
        if any(zeros) and plain:
            return plain[0]
        total = self._builder.emit("add", *operands)
        if any(zeros) or plain:
            self._never_minus_zero.add(total)
        return total

    def _looked_up(self, eqn: Eqn) -> Sequence[Atom] | None:
        """Elements at constant positions are found as well with the components end to end."""
        builder, (flat, indices) = self._builder, eqn.inputs
        reshape, widening = (
            builder.producer(flat, "reshape"),
            builder.producer(indices, "broadcast_in_dim"),
        )
        table = widening.inputs[0] if widening else indices
        if not reshape or reshape.inputs[0] not in self._parts or type(table) is not Const:
            return None
        type_, (axis, parts) = reshape.inputs[0].type, self._parts[reshape.inputs[0]]
        if (
            eqn.attrs["slice_sizes"] != (1,)
            or not type_.is_fixed
            or table.type.size != indices.type.size
        ):
            return None
        if not table.type.size or table.value.min() < 0 or table.value.max() >= type_.size:
            return None
        batch = without(type_.shape, (axis,))
        places = np.moveaxis(np.arange(type_.size).reshape(len(parts), *batch), 0, axis).ravel()
        moved = Const(places[table.value].astype(np.int32).reshape(indices.type.shape))
        joined = builder.emit("reshape", self._joined(parts, batch, 0), new_sizes=[type_.size])
        return [builder.emit("gather", joined, moved, **eqn.attrs)]
