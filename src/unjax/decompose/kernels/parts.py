"""A view of a reference as a device's copies, masked loads and atomics take it.

Their windows may hang over an edge of the array, where `ref[...]` would move the window.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

from unjax.decompose import views
from unjax.decompose.arrays import full, iota, pad, where
from unjax.decompose.value import Value, apply, constant, emit
from unjax.errors import CannotExpress
from unjax.ir import DType, Shape, Type, dtypes
from unjax.ops.pallas import unwritten
from unjax.ops.state import Index, View, viewed
from unjax.read.pallas import device_specific


class Window(NamedTuple):
    start: int | Value
    size: int | Value | None
    stride: int = 1


class _Step(NamedTuple):
    view: View
    indices: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class Part:
    ref: Value
    steps: tuple[_Step, ...] = ()
    # For each axis, its length if that is computed. The steps then take as much as there can be.
    lengths: tuple[Value | None, ...] = ()

    @property
    def type(self) -> Type:
        type = self.ref.type.plain()
        for view, indices in self.steps:
            type = _after(type, view, indices)
        return type

    @property
    def shape(self) -> Shape:
        return self.type.shape

    def _then(self, view: View, indices: Sequence[Value] = ()) -> "Part":
        if any(length is not None for length in self.lengths):
            raise CannotExpress("it views a slice whose size is computed", "Take that slice last.")
        return Part(self.ref, (*self.steps, _Step(view, tuple(indices))))

    def reshape(self, shape: Shape) -> "Part":
        return self._then(View("reshape", shape))

    def transpose(self, permutation: Shape) -> "Part":
        return self._then(View("transpose", permutation))

    def bitcast(self, dtype: DType) -> "Part":
        return self._then(View("bitcast", dtype))

    def memory_space_cast(self, _: object) -> "Part":
        return self

    def indexed(self, items: Any) -> "Part":
        if items is ... or not items or items[0] is ...:
            return self
        windows = [_window(*pair) for pair in zip(items, self.shape, strict=True)]
        lengths = tuple(
            x.size if isinstance(x.size, Value) else None for x in items if isinstance(x, Window)
        )
        whole = self
        if self.steps and _is_window(self.steps[-1]) and _is_window(_step(windows)):
            # As one step, so that only the last window is read.
            whole = replace(self, steps=self.steps[:-1])
            windows = _nested(_windows(self.steps[-1]), windows)
        return replace(whole._then(*_step(windows)), lengths=lengths)

    def at_most(self, shape: Shape) -> "Part":
        """With these bounds for the lengths that are computed."""
        if shape == self.shape:
            return self
        *first, (view, indices) = self.steps
        sizes = iter(shape)
        how = tuple(x if x.size is None else x._replace(size=next(sizes)) for x in view.how)
        return replace(self, steps=(*first, _Step(View("index", how), indices)))

    def within_lengths(self) -> Value | None:
        tests = [
            iota(self.shape, axis) < length.astype(dtypes.I32)
            for axis, length in enumerate(self.lengths)
            if length is not None
        ]
        return reduce(Value.__and__, tests) if tests else None

    def read(self, beyond: float | None = None) -> Value:
        """`beyond` is what stands for elements that are outside the array."""
        array = emit("get", self.ref)
        for step in self.steps:
            array = _read(array, step, beyond)
        return array

    def write(self, value: Value, mask: Value | None = None, combine: str = "set") -> None:
        value = value.broadcast_to(self.shape)
        emit("swap", self.ref, _write(emit("get", self.ref), self.steps, value, mask, combine))

    def swap(self, value: Value, mask: Value | None = None, combine: str = "set") -> Value:
        old = self.read()
        self.write(value, mask, combine)
        return old


def _window(item: Any, extent: int) -> Window:
    """For any index. One that picks has no size, and a computed size is taken as the most."""
    start, size, stride = item if isinstance(item, Window) else (item, None, 1)
    start = start.read() if isinstance(start, Part) else start
    if isinstance(start, Value):
        start = start.astype(dtypes.I32)
        start = views.wrapped(start, extent) if size is None and not start.shape else start
    elif not isinstance(start, int):
        raise device_specific("this kind of index")
    elif size is None and start < 0:
        start += extent
    return Window(start, extent if isinstance(size, Value) else size, stride)


def _step(windows: Sequence[Any]) -> _Step:
    how = (Index(None if isinstance(x.start, Value) else x.start, *x[1:]) for x in windows)
    return _Step(View("index", tuple(how)), tuple(x for x, *_ in windows if isinstance(x, Value)))


def _windows(step: _Step) -> list[Window]:
    given = iter(step.indices)
    return [Window(next(given) if x.start is None else x.start, *x[1:]) for x in step.view.how]


def _nested(outer: Sequence[Window], inner: Sequence[Window]) -> list[Window]:
    within, joined = iter(inner), []
    for window in outer:
        if window.size is not None:
            start, size, stride = next(within)
            offset = start * window.stride if window.stride > 1 else start
            window = Window(window.start + offset, size, stride * window.stride if size else 1)
        joined.append(window)
    return joined


def _is_window(step: _Step) -> bool:
    return step.view.kind == "index" and not any(x.shape for x in step.indices)


def _after(type: Type, view: View, indices: Sequence[Value]) -> Type:
    if _is_window(_Step(view, tuple(indices))):
        return Type(type.dtype, tuple(x.size for x in view.how if x.size is not None))
    return viewed(type, view, (x.type for x in indices))


class _Overlap(NamedTuple):
    """Along each axis: a window of the array that covers all that the wanted one has of it."""

    starts: list[Value]
    sizes: Shape
    shifts: list[Value | None]  # From that window to the wanted one. None if they are the same.
    spans: Shape  # Of the wanted one, with the gaps of its strides.


def _overlap(shape: Shape, step: _Step) -> _Overlap:
    """An integer index is clamped, as it is by Pallas's interpreter."""
    starts, shifts, spans = [], [], []
    for (start, _, stride), (_, size, _), extent in zip(_windows(step), step.view.how, shape):
        first = start if isinstance(start, Value) else constant(start, dtypes.I32)
        spans.append(1 if size is None else max((size - 1) * stride + 1, 0))
        fits = size is None or (isinstance(start, int) and 0 <= start <= extent - spans[-1])
        starts.append(first if fits else apply("clamp", 0, first, max(extent - spans[-1], 0)))
        shifts.append(None if fits else first - starts[-1])
    return _Overlap(starts, tuple(map(min, spans, shape)), shifts, tuple(spans))


def _shifted(x: Value, shifts: Sequence[Value | None], shape: Shape, fill: float) -> Value:
    """An array of this shape whose element `i` is `x[i + shift]`, or else the fill."""
    for axis, (shift, size) in enumerate(zip(shifts, shape)):
        if shift is None:
            continue
        config = [(size, size, 0) if at == axis else (0, 0, 0) for at in range(x.ndim)]
        zero, start = constant(0, dtypes.I32), apply("clamp", -size, shift, x.shape[axis]) + size
        sizes = (*x.shape[:axis], size, *x.shape[axis + 1 :])
        starts = [start if at == axis else zero for at in range(x.ndim)]
        x = emit("dynamic_slice", pad(x, fill, config), *starts, slice_sizes=sizes)
    return x


def _read(array: Value, step: _Step, beyond: float | None = None) -> Value:
    if not _is_window(step):
        return views.read(array, [step.view], step.indices)
    starts, sizes, shifts, spans = _overlap(array.shape, step)
    window = emit("dynamic_slice", array, *starts, slice_sizes=sizes)
    window = _shifted(window, shifts, spans, unwritten(array.dtype) if beyond is None else beyond)
    strided = window[tuple(slice(None, None, index.stride) for index in step.view.how)]
    return strided.reshape(_after(array.type, *step).shape)


def _write(
    array: Value, steps: Sequence[_Step], value: Value, mask: Value | None, combine: str
) -> Value:
    if not steps:
        new = value if combine == "set" else apply(combine, array, value)
        return new if mask is None else where(mask.broadcast_to(array.shape), new, array)
    step, *rest = steps
    if step.view.kind == "index" and not _is_window(step) and not rest:
        return views.scatter(array, step.view, step.indices, value, mask, combine)
    part = _write(_read(array, step), rest, value, mask, combine)
    if not _is_window(step):
        return views.write(array, [step.view], step.indices, part, "set")
    starts, sizes, shifts, _ = _overlap(array.shape, step)
    part = part.reshape([1 if index.size is None else index.size for index in step.view.how])
    gaps = [(0, 0, index.stride - 1) for index in step.view.how]
    if any(x is not None for x in shifts) or any(gap for *_, gap in gaps):
        back = [None if shift is None else -shift for shift in shifts]
        is_new = _shifted(pad(full(part.shape, True, dtypes.BOOL), 0, gaps), back, sizes, 0)
        old = emit("dynamic_slice", array, *starts, slice_sizes=sizes)
        part = where(is_new, _shifted(pad(part, 0, gaps), back, sizes, 0), old)
    return emit("dynamic_update_slice", array, part, *starts)
