"""Slices, gathers and scatters, with XLA's rules for indices that are out of range."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unjax.runtime.numpy.aliases import Array, ArrayFunction, Ints


def clamped_window(shape: Ints, starts: Sequence[Array], sizes: Ints, wrap: bool) -> Any:
    """Slices of the given sizes, moved as far as it takes to fit inside the shape."""
    window = []
    for length, start, size in zip(shape, map(int, starts), sizes):
        first = min(max(start + length if wrap and start < 0 else start, 0), length - size)
        window.append(slice(first, first + size))
    return tuple(window)


def dynamic_slice(x: Array, starts: Sequence[Array], sizes: Ints, wrap: bool = True) -> Array:
    return x[clamped_window(x.shape, starts, sizes, wrap)]


def dynamic_update_into(
    x: Array, update: Array, starts: Sequence[Array], wrap: bool = True
) -> Array:
    x[clamped_window(x.shape, starts, update.shape, wrap)] = update
    return x


def checked_key(shape: Ints, key: Any, wrap: bool) -> tuple[Any, Array, int]:
    """The key with 0 for indices out of range, where there are none, and the axis they give."""
    key = key if isinstance(key, tuple) else (key,)
    picks = [axis for axis, entry in enumerate(key) if not isinstance(entry, slice)]
    inside: Array = np.True_
    for axis in picks:
        inside = inside & (key[axis] >= -shape[axis] * wrap) & (key[axis] < shape[axis])
    if not inside.all():
        key = tuple(np.where(inside, x, 0) if axis in picks else x for axis, x in enumerate(key))
    return key, inside, picks[0] if picks[-1] - picks[0] < len(picks) else 0


def pick_or_fill(x: Array, key: Any, fill: Any, wrap: bool = True) -> Array:
    """x[key], with `fill` for an index that is out of range."""
    key, inside, axis = checked_key(x.shape, key, wrap)
    picked = x[key]
    trailing = (1,) * (picked.ndim - axis - inside.ndim)
    return np.where(np.reshape(inside, inside.shape + trailing), picked, fill)


def take(x: Array, indices: Array, fill: Any) -> Array:
    """x[indices], with `fill` for an index that is out of range."""
    inside = (indices >= -len(x)) & (indices < len(x))
    return np.where(inside.reshape(inside.shape + (1,) * (x.ndim - 1)), x[indices * inside], fill)


def update_into(x: Array, key: Any, value: Any, combine: Any = None, wrap: bool = True) -> Array:
    """x[key] = value, or combine.at(x, key, value), but for indices that are out of range."""
    key, inside, axis = checked_key(x.shape, key, wrap)
    if not inside.all():
        if not inside.any():
            return x
        value = np.broadcast_to(np.asarray(value, x.dtype), x[key].shape)
        value = value[(slice(None),) * axis + (inside,)]
        key = tuple(entry if isinstance(entry, slice) else entry[inside] for entry in key)
    if combine is None:
        x[key] = value
    else:
        combine.at(x, key, value)
    return x


def window_starts(
    indices: Array, limits: Ints, indexed: Ints, batching: dict[int, int]
) -> tuple[list[Array], Array]:
    """Per operand axis, where each window starts, clamped; and which windows were in range."""
    batch = indices.shape[:-1]
    starts = [np.zeros(batch, np.intp)] * len(limits)
    inside = np.ones(batch, bool)
    for axis, index in zip(indexed, np.moveaxis(indices, -1, 0)):
        inside &= (index >= 0) & (index <= limits[axis])
        starts[axis] = np.clip(index, 0, min(limits[axis], np.iinfo(index.dtype).max))
    for axis, batch_axis in batching.items():
        starts[axis] = np.broadcast_to(np.indices(batch, sparse=True)[batch_axis], batch)
    return starts, inside


def gather(
    x: Array,
    indices: Array,
    indexed: Ints,
    sizes: Ints,
    collapsed: Ints = (),
    offsets: Ints = (),
    batching: dict[int, int] | None = None,
    fill: Any = None,
) -> Array:
    """Takes a window of `sizes` for each row of `indices`, which gives its start on `indexed`.

    Window axes that are not `collapsed` or `batching` become the `offsets` axes of the result.
    A window out of range is moved inside, or, if `fill` is given, consists of that.
    """
    batching, batch = batching or {}, indices.shape[:-1]
    limits = [length - size for length, size in zip(x.shape, sizes)]
    starts, inside = window_starts(indices, limits, indexed, batching)
    kept = [size for axis, size in enumerate(sizes) if axis not in (*collapsed, *batching)]
    if 0 in sizes or 0 in batch or not sizes:
        result = np.full((*batch, *kept), x if not sizes else fill or 0, x.dtype)
    else:
        windows = sliding_window_view(x, sizes)[tuple(start[None] for start in starts)]
        result = windows.reshape((*batch, *kept))
    if fill is not None and not inside.all():
        result = np.where(inside.reshape(batch + (1,) * len(kept)), result, fill)
    return np.moveaxis(result, range(len(batch), result.ndim), offsets)


def scatter_into(
    x: Array,
    indices: Array,
    updates: Array,
    indexed: Ints,
    inserted: Ints = (),
    windows: Ints = (),
    batching: dict[int, int] | None = None,
    clip: bool = False,
    combine: Any = None,
) -> Array:
    """Writes a window of `updates` for each row of `indices`, which gives its start on `indexed`.

    The `windows` axes of `updates` run along the axes of x that are not `inserted` or `batching`.
    A window out of range is dropped, or with `clip` moved inside.
    """
    if not x.size or not updates.size:
        return x
    batching = batching or {}
    updates = np.moveaxis(updates, windows, range(-len(windows), 0))
    extents = iter(updates.shape[indices.ndim - 1 :])
    sizes = [1 if axis in (*inserted, *batching) else next(extents) for axis in range(x.ndim)]
    limits = [length - size for length, size in zip(x.shape, sizes)]
    starts, inside = window_starts(indices, limits, indexed, batching)
    corners, within = np.zeros(inside.shape, np.intp), np.zeros((), np.intp)
    for length, start, size in zip(x.shape, starts, sizes):
        corners = corners * length + start.astype(np.intp)
        within = within[..., None] * length + np.arange(size)
    if not clip and not inside.all():
        corners, updates = corners[inside], updates[inside]
    flat, positions = x.reshape(-1), np.add.outer(corners, within).reshape(-1)
    if combine is None:
        flat[positions] = updates.reshape(-1)
    else:
        combine.at(flat, positions, updates.reshape(-1))
    if not np.may_share_memory(flat, x):
        x[...] = flat.reshape(x.shape)
    return x


class Combiner:
    """Gives any elementwise function of two arrays the `at` method of a ufunc."""

    def __init__(self, function: ArrayFunction) -> None:
        self.function = function

    def at(self, flat: Array, positions: Array, updates: Array) -> None:
        # Each round applies the first update that is still pending for every position.
        while positions.size:
            unique, first = np.unique(positions, return_index=True)
            flat[unique] = self.function(flat[unique], updates[first])
            positions, updates = np.delete(positions, first), np.delete(updates, first)
