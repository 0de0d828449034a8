"""Writes gathers, scatters and slices as indexing.

gather(x, i[:, None])   ->   x[i]        squeeze(slice(x, 2, 3))   ->   x[2]
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from unjax.ir import Atom, Const, Eqn, Shape, Type, dtypes
from unjax.ir.sizes import in_order, may_be_empty
from unjax.ops.idioms import Span
from unjax.passes.algebra import splat
from unjax.passes.idioms.arrays import with_new_axes
from unjax.passes.idioms.indices import (
    Index,
    columns,
    covering,
    known_position,
    recover,
    window_start,
)
from unjax.passes.idioms.matcher import Idiom, Matcher


class _Access(NamedTuple):
    """What a gather and a scatter have in common."""

    x: Atom
    starts: Atom
    indexed: Shape  # The axis of `x` for each entry of an index vector.
    batching: dict[int, int]  # From an axis of `x` to the axis of `starts` that runs along it.
    windows: dict[int, int]  # The size on each axis of `x` that is not dropped.
    window_axes: Shape  # Where those stand in the gathered result, or in the updates.


class _Key(NamedTuple):
    attrs: dict[str, Any]
    operands: list[Atom]
    order: Shape  # For each axis of `x[key]`, that axis of the result, or of the updates.


def _find_key(matcher: Matcher, access: _Access) -> _Key | None:
    shape, batch = access.x.type.shape, access.starts.type.shape[:-1]
    if 0 in (*shape, *batch, *access.windows.values()):
        return None
    starts = dict(zip(access.indexed, columns(matcher, access.starts)))
    for axis, batch_axis in access.batching.items():
        line = matcher.builder.emit("iota", dtype=dtypes.I32, shape=[shape[axis]], dimension=0)
        starts[axis] = with_new_axes(matcher.builder, line, len(batch), (batch_axis,))
        for counter in (line, starts[axis]):
            matcher.ranges.assume(counter, (0, shape[axis] - 1))
    key: list[int | Span | None] = []
    indices: list[Index] = []
    for axis, size in enumerate(shape):
        start, window = starts.get(axis, Const.of(0, dtypes.I32)), access.windows.get(axis)
        fixed = known_position(matcher, start)
        if in_order(0, fixed, size - (1 if window is None else window)):
            key.append(fixed if window is None else Span(fixed, fixed + window))
        elif (
            window is None and not may_be_empty([size]) and (index := recover(matcher, start, size))
        ):
            key.append(None)
            indices.append(index)
        else:
            return None
    if batch and not indices:
        return None
    written = [index.written for index in indices if index.written is not None]
    wraps = len(written) == len(indices)
    operands = written if wraps else [index.start for index in indices]
    attrs = {"key": key, "wraps": wraps, "in_bounds": all(index.in_bounds for index in indices)}
    order = _axis_order(key, len(batch), access.window_axes)
    return _Key(attrs, covering(matcher, operands, batch), order)


def _axis_order(key: Sequence[Any], batch_rank: int, window_axes: Shape) -> Shape:
    batch_axes = [axis for axis in range(batch_rank + len(window_axes)) if axis not in window_axes]
    picks = [axis for axis, entry in enumerate(key) if not isinstance(entry, Span)]
    together = picks and picks[-1] - picks[0] == len(picks) - 1
    place = picks[0] if together else 0
    return (*window_axes[:place], *batch_axes, *window_axes[place:])


def _hints(eqn: Eqn) -> dict[str, Any]:
    return {key: eqn.attrs[key] for key in ("mode", "indices_are_sorted", "unique_indices")}


def _transposed(matcher: Matcher, x: Atom, order: Sequence[int]) -> Atom:
    in_place = list(order) == sorted(order)
    return x if in_place else matcher.builder.emit("transpose", x, permutation=order)


def _gather(matcher: Matcher, eqn: Eqn) -> Atom | None:
    attrs, (x, starts), result = eqn.attrs, eqn.inputs, eqn.output.type
    dropped = attrs["collapsed_slice_dims"] + attrs["operand_batching_dims"]
    windows = {axis: size for axis, size in enumerate(attrs["slice_sizes"]) if axis not in dropped}
    batching = dict(zip(attrs["operand_batching_dims"], attrs["start_indices_batching_dims"]))
    key = _find_key(
        matcher,
        _Access(x, starts, attrs["start_index_map"], batching, windows, attrs["offset_dims"]),
    )
    # JAX may take a scalar index as a dynamic slice, whose gradient is clamped and not dropped.
    scalar = starts.type.ndim == 1 and attrs["mode"] == "promise_in_bounds"
    if key is None or (scalar and not key.attrs["in_bounds"]):
        return None
    type = Type(result.dtype, tuple(result.shape[axis] for axis in key.order))
    picked = matcher.builder.emit(
        "index",
        x,
        *key.operands,
        **key.attrs,
        **_hints(eqn),
        fill_value=attrs["fill_value"],
        type=type,
    )
    return _transposed(matcher, picked, [key.order.index(axis) for axis in range(result.ndim)])


def _scatter(matcher: Matcher, eqn: Eqn) -> Atom | None:
    attrs, (x, starts, updates) = eqn.attrs, eqn.inputs
    if attrs["combine"] == "apply":
        return None
    dropped = attrs["inserted_window_dims"] + attrs["operand_batching_dims"]
    kept = [axis for axis in range(x.type.ndim) if axis not in dropped]
    window_axes = attrs["update_window_dims"]
    windows = {axis: updates.type.shape[at] for axis, at in zip(kept, window_axes)}
    batching = dict(zip(attrs["operand_batching_dims"], attrs["scatter_indices_batching_dims"]))
    indexed = attrs["scatter_dims_to_operand_dims"]
    key = _find_key(matcher, _Access(x, starts, indexed, batching, windows, window_axes))
    if key is None:
        return None
    update = splat(matcher.builder, updates) or _transposed(matcher, updates, key.order)
    settings = {**key.attrs, **_hints(eqn), "combine": attrs["combine"], "type": x.type.plain()}
    return matcher.builder.emit("index_update", x, update, *key.operands, **settings)


def _slice_key(eqn: Eqn) -> list[int | Span | None]:
    attrs = eqn.attrs
    return list(map(Span, attrs["start_indices"], attrs["limit_indices"], attrs["strides"]))


def _squeezed(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """A slice and then a squeeze is an integer index."""
    (x,), axes, type = eqn.inputs, eqn.attrs["dimensions"], eqn.output.type.plain()
    if source := matcher.absorbable(x, "slice"):
        key = _slice_key(source)
        for axis in axes:
            key[axis] = source.attrs["start_indices"][axis]
        return matcher.builder.emit("index", *source.inputs, key=key, type=type)
    source = matcher.absorbable(x, "wrapping_slice") or matcher.absorbable(x, "dynamic_slice")
    return _row(matcher, source, axes, type) if source else None


def _row(matcher: Matcher, window: Eqn, axes: Shape, type: Type) -> Atom | None:
    """A dynamic slice of whole axes and single positions."""
    (x, *starts), sizes = window.inputs, window.attrs["slice_sizes"]
    key: list[int | Span | None] = []
    operands, in_bounds = [], True
    for axis, (start, size, length) in enumerate(zip(starts, sizes, x.type.shape)):
        if axis not in axes:
            if size != length:
                return None
            key.append(Span(0, length))
        elif in_order(0, fixed := known_position(matcher, start), length - 1):
            key.append(fixed)
        else:
            written = (
                start if window.op == "wrapping_slice" else window_start(matcher, start, length)
            )
            if written is None or written.type.dtype.kind != "i":
                return None
            key.append(None)
            operands.append(written)
            in_bounds &= matcher.ranges.within(written, 0, length - 1)
    if 0 in type.shape or len({x.type.dtype for x in operands}) > 1:
        return None
    return matcher.builder.emit("index", x, *operands, key=key, in_bounds=in_bounds, type=type)


def _wrapping(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """The public dynamic slices wrap negative starts themselves."""
    count = 1 if eqn.op == "dynamic_slice" else 2
    arrays, starts = eqn.inputs[:count], eqn.inputs[count:]
    found = [window_start(matcher, x, size) for x, size in zip(starts, arrays[0].type.shape)]
    written = [start for start in found if start is not None]
    if len(written) < len(starts):
        return None
    op = "wrapping_slice" if count == 1 else "wrapping_update_slice"
    return matcher.builder.emit(op, *arrays, *written, **eqn.attrs, type=eqn.output.type.plain())


READS: dict[str, Idiom] = {"gather": _gather, "squeeze": _squeezed}
UPDATES: dict[str, Idiom] = {"scatter": _scatter}
WINDOWS: dict[str, Idiom] = dict.fromkeys(("dynamic_slice", "dynamic_update_slice"), _wrapping)
