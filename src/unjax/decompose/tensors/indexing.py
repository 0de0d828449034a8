"""Gathers, scatters and guarded indexing, as indexing of the leading axes by arrays.

x[:, i], where i may be out of range   ->   x.T[i].T, for which a target has one helper
"""

from collections.abc import Sequence
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.tensors.elementwise import body_of
from unjax.decompose.value import Value, apply, emit, formulas
from unjax.ir import Block, Const, Eqn, Shape, Type, dtypes
from unjax.ops.idioms import Span

Key = Sequence[int | Span | None]


def is_leading(eqn: Eqn) -> bool:
    """Whether arrays index the first axes, and the others are taken whole."""
    key, shape = eqn.attrs["key"], eqn.inputs[0].type.shape
    return tuple(key) == _leading_key(shape, key.count(None))


def _leading_key(shape: Shape, count: int) -> tuple[Span | None, ...]:
    return (None,) * count + tuple(Span(0, size) for size in shape[count:])


def _inverse(order: Sequence[int]) -> list[int]:
    return [list(order).index(axis) for axis in range(len(order))]


def _first(axes: Sequence[int], rank: int) -> list[int]:
    return [*axes, *(axis for axis in range(rank) if axis not in axes)]


def _picked(x: Value, indices: Sequence[Value], **attrs: Any) -> Value:
    shape = xp.broadcast_arrays(*indices)[0].shape + x.shape[len(indices) :]
    key = _leading_key(x.shape, len(indices))
    return emit("index", x, *indices, **attrs | {"key": key, "type": Type(x.dtype, shape)})


def _updated(x: Value, update: Value, indices: Sequence[Value], **attrs: Any) -> Value:
    key = _leading_key(x.shape, len(indices))
    return emit("index_update", x, update, *indices, **attrs | {"key": key, "type": x.type.plain()})


def _static_part(x: Value, key: Key) -> tuple[Value, Key]:
    """The array after the integers and slices of a key, and the key that has only those."""
    static = [Span(0, size) if entry is None else entry for entry, size in zip(key, x.shape)]
    return x[tuple(slice(*y) if isinstance(y, Span) else y for y in static)], static


def _orders(key: Key, batch_rank: int) -> tuple[list[int], list[int]]:
    """How to bring first the indexed axes of the static part, and the batch axes of `x[key]`."""
    left = [entry for entry in key if entry is None or isinstance(entry, Span)]
    picks = [axis for axis, entry in enumerate(key) if not isinstance(entry, Span)]
    place = picks[0] if picks[-1] - picks[0] == len(picks) - 1 else 0
    indexed = [axis for axis, entry in enumerate(left) if entry is None]
    rank = batch_rank + len(left) - len(indexed)
    return _first(indexed, len(left)), _first(range(place, place + batch_rank), rank)


def _index(x: Value, *indices: Value, key: Key, **attrs: Any) -> Value:
    before, after = _orders(key, max(index.ndim for index in indices))
    part = _static_part(x, key)[0].transpose(before)
    return _picked(part, indices, **attrs).transpose(_inverse(after))


def _index_update(x: Value, update: Value, *indices: Value, key: Key, **attrs: Any) -> Value:
    part, static = _static_part(x, key)
    if indices:
        before, after = _orders(key, max(index.ndim for index in indices))
        update = update.transpose(after) if update.ndim else update
        part = _updated(part.transpose(before), update, indices, **attrs)
        part = part.transpose(_inverse(before))
    else:
        part = update if attrs["combine"] == "set" else apply(attrs["combine"], part, update)
    if tuple(static) == _leading_key(x.shape, 0):
        return part
    return emit("index_update", x, part, key=static, combine="set", type=x.type.plain())


def _starts(
    indices: Value, indexed: Shape, batching: dict[int, int], limits: Shape
) -> tuple[dict[int, Value], Value | None]:
    """Where each window starts on each of these axes, clamped, and whether it needed no clamp."""
    if indices.dtype is dtypes.U64:
        indices = xp.minimum(indices, dtypes.I64.limits[1])
    indices, starts, inside = indices.astype(dtypes.I64), {}, None
    for entry, axis in enumerate(indexed):
        start = indices[..., entry]
        starts[axis] = apply("clamp", 0, start, limits[axis])
        inside = starts[axis] == start if inside is None else inside & (starts[axis] == start)
    for axis, batch_axis in batching.items():
        starts[axis] = xp.iota(indices.shape[:-1], batch_axis, dtypes.I64)
    return starts, inside


def _positions(starts: dict[int, Value], batch: Shape, windows: dict[int, int]) -> list[Value]:
    """An index for each axis with a start, over the batch and then the windows of those axes."""
    spread = [axis for axis in starts if axis in windows]
    shape, positions = batch + tuple(windows[axis] for axis in spread), []
    for axis, start in starts.items():
        position = start.broadcast_to(shape, range(start.ndim))
        if axis in spread:
            position = position + xp.iota(shape, len(batch) + spread.index(axis), dtypes.I64)
        positions.append(position)
    return positions


def _window_order(
    starts: dict[int, Value], windows: dict[int, int], window_axes: Shape, batch_rank: int
) -> list[int]:
    """The axes of a gather's result, or of a scatter's updates, in the order of `x[positions]`."""
    place = dict(zip(windows, window_axes))
    batch = [axis for axis in range(batch_rank + len(windows)) if axis not in window_axes]
    return batch + [place[x] for x in (*starts, *sorted(windows.keys() - starts)) if x in windows]


def _gather(
    x: Value,
    indices: Value,
    *,
    slice_sizes: Shape,
    mode: str,
    fill_value: Const | None,
    **attrs: Any,
) -> Value:
    batching = dict(zip(attrs["operand_batching_dims"], attrs["start_indices_batching_dims"]))
    dropped, batch = (*attrs["collapsed_slice_dims"], *batching), indices.shape[:-1]
    windows = {axis: size for axis, size in enumerate(slice_sizes) if axis not in dropped}
    limits = tuple(length - size for length, size in zip(x.shape, slice_sizes))
    starts, inside = _starts(indices, attrs["start_index_map"], batching, limits)
    static = (
        slice(None) if axis in starts else slice(size) if axis in windows else 0
        for axis, size in enumerate(slice_sizes)
    )
    left = [axis for axis in range(x.ndim) if axis in starts or axis in windows]
    part = x[tuple(static)].transpose(_first([left.index(axis) for axis in starts], len(left)))
    if starts:
        picked = _picked(part, _positions(starts, batch, windows), in_bounds=True)
    else:
        picked = part.broadcast_to(batch + part.shape)
    if inside is not None and (mode == "fill" or (mode != "clip" and x.dtype.is_inexact)):
        # JAX's gradient is a scatter, which drops what the gather has clamped.
        outside = emit("stop_gradient", picked) if fill_value is None else Value(fill_value)
        picked = where(inside.broadcast_to(picked.shape, range(len(batch))), picked, outside)
    order = _window_order(starts, windows, attrs["offset_dims"], len(batch))
    return picked.transpose(_inverse(order))


def _scatter(
    x: Value,
    indices: Value,
    updates: Value,
    *,
    combine: str,
    apply: Block | None,
    mode: str,
    **attrs: Any,
) -> Value:
    if 0 in updates.shape:
        return x
    if x.dtype.kind == "c" and combine in ("min", "max"):
        combine, apply = "apply", body_of(combine, x.dtype)
    batching = dict(zip(attrs["operand_batching_dims"], attrs["scatter_indices_batching_dims"]))
    dropped, batch = (*attrs["inserted_window_dims"], *batching), indices.shape[:-1]
    window_axes = attrs["update_window_dims"]
    kept = [axis for axis in range(x.ndim) if axis not in dropped]
    windows = {axis: updates.shape[at] for axis, at in zip(kept, window_axes)}
    limits = tuple(length - windows.get(axis, 1) for axis, length in enumerate(x.shape))
    starts, inside = _starts(indices, attrs["scatter_dims_to_operand_dims"], batching, limits)
    if inside is not None and mode != "clip":
        first = next(iter(starts))
        starts[first] = where(inside, starts[first], x.shape[first])
    for axis in range(x.ndim):
        if axis not in starts and (axis not in windows or limits[axis] != 0):
            starts[axis] = xp.full((), 0, dtypes.I64)
    before = _first(list(starts), x.ndim)
    update = updates.transpose(_window_order(starts, windows, window_axes, len(batch)))
    settings = {
        "combine": combine,
        "apply": apply,
        "mode": "fill",
        "wraps": False,
        "in_bounds": False,
    }
    if not starts:
        return _updated(x[None], update, [xp.full(batch, 0, dtypes.I64)], **settings)[0]
    result = _updated(x.transpose(before), update, _positions(starts, batch, windows), **settings)
    return result.transpose(_inverse(before))


DECOMPOSITIONS = formulas(
    {"gather": _gather, "scatter": _scatter, "index": _index, "index_update": _index_update}
)
