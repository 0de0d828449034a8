"""A view stands for an array without storing it: a shape, and a formula for each element.

(2 * x).T   is   View(shape, element = 2 * x[j, i])
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Block, Const, DType, Eqn, Shape
from unjax.ir.sizes import at_most, is_fixed, likely
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Buffer, Expr, Pool, strides_of
from unjax.loops.ir.statements import Pointer


def is_tiny(shape: Shape, limit: int) -> bool:
    """Whether each element of such an array becomes a scalar variable."""
    if not is_fixed(*shape):
        return False
    size = math.prod(shape)
    return size <= limit and (size <= tuning.TINY_VECTOR or max(shape) <= tuning.TINY_AXIS)


def tiny_limit(block: Block) -> int:
    """The size up to which arrays become scalars: less, if that would be too much to compile."""
    results = [
        (var.type.shape, math.prod(_summed(eqn))) for eqn in block.walk() for var in eqn.outputs
    ]
    for limit in (tuning.TINY_ARRAY, tuning.TINY_VECTOR):
        count = sum(math.prod(shape) * terms for shape, terms in results if is_tiny(shape, limit))
        if count <= tuning.MOST_SCALAR_OPERATIONS:
            return limit
    return tuning.TINY_AXIS


def _summed(eqn: Eqn) -> list[int]:
    axes = eqn.attrs["lhs_contracting"] if eqn.op == "dot_general" else ()
    return [min(likely(eqn.inputs[0].type.shape[axis]), tuning.TINY_ARRAY) for axis in axes]


def points(pool: Pool, shape: Shape) -> Iterator[tuple[Expr, ...]]:
    """Every index of an array, in C order."""
    return itertools.product(*([pool.index(i) for i in range(extent)] for extent in shape))


@dataclass(frozen=True, slots=True)
class View:
    shape: Shape
    element: Expr  # In terms of `axes`.
    items: tuple[Expr, ...] = ()  # All the elements of a tiny array, in C order.

    @staticmethod
    def of_items(shape: Shape, items: tuple[Expr, ...]) -> "View":
        pool = items[0].pool
        position = index.flatten(pool, pool.axes(shape), strides_of(shape))
        return View(shape, scalar.pick(position, items), items)

    @staticmethod
    def of_buffer(pool: Pool, buffer: Buffer) -> "View":
        if 0 in buffer.shape:
            return View(buffer.shape, pool.const(0, buffer.dtype))
        return View(buffer.shape, scalar.load(pool, buffer, pool.axes(buffer.shape)))

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> tuple[Expr, ...]:
        return self.element.pool.axes(self.shape)

    @property
    def varying_shape(self) -> Shape:
        """The shape with 1 for each axis along which the elements merely repeat."""
        return tuple(n if v in self.element.needs else 1 for v, n in zip(self.axes, self.shape))

    def at(self, where: index.Index) -> Expr:
        """The element at an index, which must be in range."""
        if self.items:
            position = index.flatten(self.element.pool, where, strides_of(self.shape))
            return scalar.pick(position, self.items)
        return scalar.Substitution(dict(zip(self.axes, where)))(self.element)

    def at_axes(self, axes: Shape, where: index.Index) -> Expr:
        """The element whose index along `axes[k]` is `where[k]`."""
        return self.at([where[axes.index(axis)] for axis in range(len(axes))])

    def transposed(self, permutation: Shape) -> "View":
        shape = tuple(self.shape[axis] for axis in permutation)
        return View(shape, self.at_axes(permutation, self.element.pool.axes(shape)))

    def pointer(self, strides: Shape | None = None) -> Pointer | None:
        """Where the elements lie, if they are stored with these strides (by default, C order)."""
        if self.element.op != "load":
            return None
        dense = index.flatten(self.element.pool, self.axes, strides or strides_of(self.shape))
        start = index.offset_of(self.element) - dense
        buffer = self.element.buffer
        # The bounds of a start that divides can be too wide to show that it is safe.
        proved = at_most(0, start.low) and at_most(start.high + self.size, buffer.size)
        return Pointer(buffer, start) if proved and start.needs.isdisjoint(self.axes) else None

    def whole_buffer(self, strides: Shape) -> Buffer | None:
        """The buffer that holds just these elements with these strides, if there is one."""
        pointer = self.pointer(strides)
        whole = pointer and pointer.offset.known == 0 and pointer.buffer.size == self.size
        return pointer.buffer if pointer and whole else None


def constant_view(pool: Pool, const: Const) -> View:
    """A constant. One that repeats a value or counts evenly needs no memory."""
    dtype, shape, data = const.type.dtype, const.type.shape, const.value
    if not data.size:
        return View(shape, pool.const(0, dtype))
    if data.tobytes() == data.reshape(-1)[:1].tobytes() * data.size:
        return View(shape, pool.const(data.reshape(-1)[0], dtype))
    if dtype.is_integer and dtype.is_native and not is_tiny(shape, tuning.TINY_ARRAY):
        axes = pool.axes(shape)
        if (counted := _progression(data, axes)) is not None:
            return View(shape, scalar.from_index(counted, dtype))
        if shape[-1] <= tuning.TINY_AXIS:
            columns = [_progression(data[..., i], axes[:-1]) for i in range(shape[-1])]
            values = [scalar.from_index(column, dtype) for column in columns if column is not None]
            if len(values) == len(columns):
                return View(shape, scalar.pick(axes[-1], values))
    name = f"{const.name}_table" if const.name else "table"
    buffer = Buffer(dtype, shape, strides_of(shape), "constant", name, data=data)
    return View.of_buffer(pool, buffer)


def _progression(data: NDArray[np.integer], axes: index.Index) -> Expr | None:
    """The integers as an affine function of their index, if they are one."""
    if max(-int(data.min()), int(data.max())) >= scalar.SMALL_INDEX:
        return None
    first = int(data.flat[0])
    steps = [
        int(data.take(1, axis).flat[0]) - first if extent > 1 else 0
        for axis, extent in enumerate(data.shape)
    ]
    grids = np.ix_(*(np.arange(extent) * step for extent, step in zip(data.shape, steps)))
    if not np.array_equal(data, sum(grids, np.asarray(first))):
        return None
    return axes[0].pool.linear([(1, first), *zip(steps, axes)])
