"""Writes the indexed reads and writes of a reference as slices, gathers and scatters of an array.

    r[2:4] = y   ->   x = dynamic_update_slice(x, y, 2), where x is what r holds

Indices out of range behave as in JAX: a negative one wraps, a window is moved until it fits, and
an index array is clamped when reading and dropped when writing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unjax.decompose.arrays import full, iota, stack, where
from unjax.decompose.value import Value, constant, emit
from unjax.errors import CannotExpress
from unjax.ir import Const, DType, Shape, dtypes
from unjax.ops.state import Index, View, picks_axis, viewed


class _Step(NamedTuple):
    view: View
    starts: list[Value]  # For an index view, one for each axis.
    shape: Shape  # Of the part after this step.


def read(array: Value, views: Sequence[View], indices: Sequence[Value]) -> Value:
    for step in _steps(array, views, indices):
        array = _read(array, step)
    return array


def write(
    array: Value, views: Sequence[View], indices: Sequence[Value], part: Value, combine: str
) -> Value:
    """The array after `part` is written ("set") or added ("add") to it."""
    return _write(array, list(_steps(array, views, indices)), part, combine)


def scatter(
    array: Value,
    view: View,
    indices: Sequence[Value],
    part: Value,
    mask: Value | None,
    combine: str,
) -> Value:
    """A write through index arrays, of the elements that the mask has. Repeated ones all count."""
    (step,) = _steps(array, [view], indices)
    coordinates = _coordinates(array, step)
    if mask is not None:
        coordinates = where(mask.broadcast_to(step.shape)[..., None], coordinates, -1)
    if combine in ("and", "or", "xor"):
        raise CannotExpress(f"it combines bits by `{combine}` through index arrays", "Use slices.")
    return _scatter(array, coordinates, part, combine)


def _steps(array: Value, views: Sequence[View], indices: Sequence[Value]) -> Iterator[_Step]:
    whole, types, values = array.type, (x.type for x in indices), iter(indices)
    for view in views:
        part = viewed(whole, view, types)
        axes = view.how if view.kind == "index" else ()
        yield _Step(view, [_start(index, values) for index in axes], part.shape)
        whole = part


def _start(index: Index, values: Iterator[Value]) -> Value:
    start = next(values) if index.start is None else constant(index.start, dtypes.I32)
    return start.astype(dtypes.I32)


def wrapped(index: Value, extent: int) -> Value:
    if isinstance(index.atom, Const) and not index.shape:
        known = int(index.atom.value)
        return constant(known + extent if known < 0 else known, index.dtype)
    return where(index < 0, index + extent, index)


def _read(array: Value, step: _Step) -> Value:
    kind, how = step.view
    if kind == "reshape":
        return array.reshape(how)
    if kind == "transpose":
        return array.transpose(how)
    if kind == "bitcast":
        return bitcast(array, how)
    if all(index.size is not None and index.start is not None for index in how):
        return array[tuple(slice(at, at + size * stride, stride) for at, size, stride in how)]
    if 0 in step.shape:
        return full(step.shape, 0, array.dtype)
    if _is_window(step):
        starts = map(wrapped, step.starts, array.shape)
        return emit("dynamic_slice", array, *starts, slice_sizes=_window(how)).reshape(step.shape)
    axes = tuple(range(array.ndim))
    return emit(
        "gather",
        array,
        _coordinates(array, step),
        offset_dims=(),
        collapsed_slice_dims=axes,
        start_index_map=axes,
        slice_sizes=(1,) * array.ndim,
        mode="clip",
    )


def _write(array: Value, steps: Sequence[_Step], part: Value, combine: str) -> Value:
    if not steps:
        return part if combine == "set" else array + part
    step, *rest = steps
    if 0 in step.shape:
        return array
    kind, how = step.view
    scattered = kind == "index" and not _is_window(step)
    if rest or (combine == "add" and not scattered):
        part, combine = _write(_read(array, step), rest, part, combine), "set"
    if kind == "reshape":
        return part.reshape(array.shape)
    if kind == "transpose":
        return part.transpose(sorted(range(array.ndim), key=how.__getitem__))
    if kind == "bitcast":
        return bitcast(part, array.dtype)
    if scattered:
        return _scatter(array, _coordinates(array, step), part, combine)
    part = part.reshape(_window(how))
    if part.shape == array.shape:
        return part
    return emit("dynamic_update_slice", array, part, *map(wrapped, step.starts, array.shape))


def _scatter(array: Value, coordinates: Value, part: Value, combine: str) -> Value:
    axes = tuple(range(array.ndim))
    return emit(
        "scatter",
        array,
        coordinates,
        part,
        combine=combine,
        update_window_dims=(),
        inserted_window_dims=axes,
        scatter_dims_to_operand_dims=axes,
        mode="fill",
    )


def _is_window(step: _Step) -> bool:
    strided = any(index.stride > 1 for index in step.view.how)
    return not strided and not any(start.shape for start in step.starts)


def _window(indices: Sequence[Index]) -> Shape:
    return tuple(1 if index.size is None else index.size for index in indices)


def _coordinates(array: Value, step: _Step) -> Value:
    """For each element of the part, its position in the array."""
    indices, shape = step.view.how, step.shape
    first = picks_axis(indices)
    stop = first + len(shape) - sum(index.size is not None for index in indices)
    sliced_axes = iter([*range(first), *range(stop, len(shape))])
    columns = []
    for index, start, extent in zip(indices, step.starts, array.shape):
        if index.size is None:
            column = start.broadcast_to(shape, range(stop - start.ndim, stop))
        else:
            column = iota(shape, next(sliced_axes)) * index.stride + start
        columns.append(wrapped(column, extent))
    return stack(columns, -1)


def bitcast(array: Value, dtype: DType) -> Value:
    if array.dtype.bits == dtype.bits:
        return array.view(dtype)
    *batch, rows, columns = array.shape
    new_rows = rows * array.dtype.bits // dtype.bits
    if new_rows < rows:
        return array.reshape((*batch, new_rows, rows // new_rows, columns)).mT.view(dtype)
    return array.view(dtype).mT.reshape((*batch, new_rows, columns))
