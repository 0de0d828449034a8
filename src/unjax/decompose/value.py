"""Arrays with operators, so that a decomposition reads like its formula.

An operation on a `Value` emits an equation into the block that is being built. Python numbers take
the type of the other operand, and shapes broadcast as in NumPy. There is no type promotion.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Union

import numpy as np

from unjax.decompose.rule import Decomposition
from unjax.ir import Atom, Const, DType, Eqn, Shape, Type, Var, dtypes
from unjax.ir.sizes import Size, count_of, maximum, minimum
from unjax.ops.builder import Builder

Operand = Union["Value", bool, int, float, complex]


class Scope:
    """A block under construction. Values of enclosing scopes that it uses become parameters."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.captured: dict[Atom, tuple[Value, Var]] = {}

    def atom(self, value: "Value") -> Atom:
        if value.scope is self or isinstance(value.atom, Const):
            return value.atom
        if value.atom not in self.captured:
            self.captured[value.atom] = value, Var(value.type)
        return self.captured[value.atom][1]


_current: ContextVar[Scope] = ContextVar("scope")


@contextmanager
def building(builder: Builder) -> Iterator[Scope]:
    """Within this, operations on values go to `builder`."""
    scope = Scope(builder)
    token = _current.set(scope)
    try:
        yield scope
    finally:
        _current.reset(token)


def current_scope() -> Scope:
    return _current.get()


def formula(function: Callable[..., Any]) -> Decomposition:
    """The decomposition that calls `function` with values as arguments, attributes as keywords."""

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        with building(builder):
            results = function(*map(Value, eqn.inputs), **eqn.attrs)
            if results is None:
                return None
            listed = [results] if isinstance(results, Value) else results
            return [
                x.broadcast_to(var.type.shape).atom
                for x, var in zip(listed, eqn.outputs, strict=True)
            ]

    return rule


def formulas(functions: Mapping[str, Callable[..., Any]]) -> dict[str, Decomposition]:
    return {name: formula(function) for name, function in functions.items()}


def emit_all(op: str, /, *inputs: "Value", **attrs: Any) -> list["Value"]:
    scope = current_scope()
    return list(map(Value, scope.builder.emit_all(op, [scope.atom(x) for x in inputs], attrs)))


def emit(op: str, /, *inputs: "Value", **attrs: Any) -> "Value":
    (result,) = emit_all(op, *inputs, **attrs)
    return result


def constant(value: Any, dtype: DType) -> "Value":
    if isinstance(value, Size):
        return Value(current_scope().builder.number(value, dtype))
    with np.errstate(over="ignore"):
        return Value(Const.of(value, dtype))


def typed(*operands: Operand) -> list["Value"]:
    """The operands as values; numbers get the type of the first that already is one."""
    dtype = next(x.dtype for x in operands if isinstance(x, Value))
    return [x if isinstance(x, Value) else constant(x, dtype) for x in operands]


def apply(op: str, /, *operands: Operand, **attrs: Any) -> "Value":
    """An elementwise operation."""
    values = typed(*operands)
    ndim = max(x.ndim for x in values)
    return emit(op, *(x.with_ndim(ndim) if x.ndim else x for x in values), **attrs)


def _operator(op: str, flipped: bool = False) -> Callable[["Value", Operand], "Value"]:
    return lambda x, y: apply(op, y, x) if flipped else apply(op, x, y)


def _span(item: int | slice, size: int) -> Shape:
    """The start, the stop and the step of an index. The stop follows the last element."""

    def position(index: int) -> int:
        return index if index >= 0 else index + size

    if not isinstance(item, slice):
        return position(item), position(item) + 1, 1
    start, stop = (
        end if x is None else minimum(maximum(position(x), 0), size)
        for x, end in ((item.start, 0), (item.stop, size))
    )
    step = item.step or 1
    return start, start + maximum((count_of(start, stop, step) - 1) * step + 1, 0), step


class Value:
    __slots__ = ("atom", "scope")
    __array_ufunc__ = None  # A NumPy scalar on the left defers to the operators here.

    def __init__(self, atom: Atom) -> None:
        self.atom = atom
        self.scope = current_scope()

    @property
    def type(self) -> Type:
        return self.atom.type

    @property
    def dtype(self) -> DType:
        return self.atom.type.dtype

    @property
    def shape(self) -> Shape:
        return self.atom.type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    __add__, __radd__ = _operator("add"), _operator("add", flipped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", flipped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", flipped=True)
    # As in XLA, these two truncate integers.
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", flipped=True)
    __mod__ = _operator("rem")
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rlshift__ = _operator("shift_left"), _operator("shift_left", flipped=True)
    __rshift__ = _operator("shift_right_logical")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))

    def __eq__(self, other: Operand) -> "Value":  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Operand) -> "Value":  # type: ignore[override]
        return apply("ne", self, other)

    def __neg__(self) -> "Value":
        return emit("neg", self)

    def __invert__(self) -> "Value":
        return emit("not", self)

    def __abs__(self) -> "Value":
        return emit("abs", self)

    def __pow__(self, power: Operand) -> "Value":
        if isinstance(power, int):
            return emit("integer_pow", self, y=power)
        return apply("pow", self, power)

    def __bool__(self) -> bool:
        raise TypeError("a value is not known while a decomposition runs; use `where`")

    def __iter__(self) -> Iterator["Value"]:
        return (self[index] for index in range(self.shape[0]))

    def __getitem__(self, key: Any) -> "Value":
        """Indexing with integers, slices of positive step, None and an ellipsis."""
        items = list(key) if isinstance(key, tuple) else [key]
        missing = self.ndim - sum(item is not None and item is not ... for item in items)
        at = items.index(...) if ... in items else len(items)
        items[at : at + 1] = [slice(None)] * missing
        sizes = iter(self.shape)
        spans, shape = [], []
        for item in items:
            if item is not None:
                spans.append(_span(item, next(sizes)))
            if item is None or isinstance(item, slice):
                shape.append(1 if item is None else count_of(*spans[-1]))
        return self._slice(spans).reshape(shape)

    def _slice(self, spans: Sequence[Shape]) -> "Value":
        if tuple(count_of(*span) for span in spans) == self.shape:
            return self
        starts, stops, steps = zip(*spans)
        return emit("slice", self, start_indices=starts, limit_indices=stops, strides=steps)

    def along(self, axis: int, index: int | slice) -> "Value":
        """Indexes one axis."""
        return self[(slice(None),) * (axis % self.ndim) + (index,)]

    def astype(self, dtype: DType) -> "Value":
        return self if dtype is self.dtype else emit("convert_element_type", self, new_dtype=dtype)

    def view(self, dtype: DType) -> "Value":
        """The same bits as another type."""
        return self if dtype is self.dtype else emit("bitcast_convert_type", self, new_dtype=dtype)

    def bits(self) -> "Value":
        return self.view(dtypes.unsigned(self.dtype.bits))

    def reshape(self, shape: Sequence[int]) -> "Value":
        return self if tuple(shape) == self.shape else emit("reshape", self, new_sizes=tuple(shape))

    def with_ndim(self, ndim: int) -> "Value":
        """With leading axes of size 1."""
        return self.reshape((1,) * (ndim - self.ndim) + self.shape)

    def transpose(self, order: Sequence[int]) -> "Value":
        unmoved = list(order) == list(range(self.ndim))
        return self if unmoved else emit("transpose", self, permutation=tuple(order))

    def moveaxis(self, source: int, destination: int) -> "Value":
        order = list(range(self.ndim))
        order.insert(destination % self.ndim, order.pop(source))
        return self.transpose(order)

    @property
    def mT(self) -> "Value":
        return self.moveaxis(-1, -2)

    def broadcast_to(self, shape: Sequence[int], axes: Sequence[int] | None = None) -> "Value":
        """`axes` says where the present axes go; by default they are the last."""
        if axes is None:
            axes = range(len(shape) - self.ndim, len(shape))
        if tuple(shape) == self.shape:
            return self
        return emit("broadcast_in_dim", self, shape=tuple(shape), broadcast_dimensions=tuple(axes))

    def reduce(self, kind: str, *axes: int) -> "Value":
        """`kind` is sum, prod, max, min, and or or. With no axes, it is over all of them."""
        chosen = sorted(axis % self.ndim for axis in axes) if axes else range(self.ndim)
        return emit(f"reduce_{kind}", self, axes=tuple(chosen)) if chosen else self
