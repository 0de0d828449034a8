"""Indexing, with XLA's rules for indices that are out of range or that repeat."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def take(x: Tensor, indices: Tensor, fill: Any) -> Tensor:
    """x[indices], with `fill` for an index that is out of range."""
    inside = (indices >= -x.shape[0]) & (indices < x.shape[0])
    return torch.where(inside[(..., *[None] * (x.ndim - 1))], x[indices * inside], fill)


def pick(x: Tensor, *indices: Tensor, fill: Any = None, wrap: bool = True) -> Tensor:
    """x[indices]. Out of range it gives `fill`, or else the nearest element with no gradient."""
    clamped = [index.clamp(-size * wrap, size - 1) for index, size in zip(indices, x.shape)]
    picked, inside = x[tuple(clamped)], clamped[0] == indices[0]
    for nearest, index in zip(clamped[1:], indices[1:]):
        inside = inside & (nearest == index)
    inside = inside[(..., *[None] * (x.ndim - len(indices)))]
    return torch.where(inside, picked, picked.detach() if fill is None else fill)


def as_rows(
    x: Tensor, indices: Sequence[Tensor], values: Tensor, wrap: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """With one axis for those that are indexed. A spare last row takes what is out of range."""
    leading, rest = x.shape[: len(indices)], x.shape[len(indices) :]
    positions: Any = 0
    inside: Any = True
    for index, size in zip(indices, leading):
        inside = inside & (index >= -size * wrap) & (index < size)
        positions = positions * size + index.long() % size
    rows = torch.cat([x.reshape(math.prod(leading), *rest), x.new_zeros(1, *rest)])
    values = values.expand(positions.shape + rest).reshape(positions.numel(), *rest)
    return rows, torch.where(inside, positions, math.prod(leading)).reshape(-1), values


def set_at(x: Tensor, indices: Sequence[Tensor], values: Tensor, wrap: bool = True) -> Tensor:
    """x.at[indices].set(values). Of equal indices the last wins, and alone gets a gradient."""
    rows, positions, values = as_rows(x, indices, values, wrap)
    turns = torch.arange(positions.shape[0], device=x.device)
    last = turns.new_zeros(rows.shape[0]).scatter_reduce(0, positions, turns, "amax")
    positions = torch.where(last[positions] == turns, positions, rows.shape[0] - 1)
    return rows.index_put((positions,), values)[:-1].reshape(x.shape)


def add_at(x: Tensor, indices: Sequence[Tensor], values: Tensor, wrap: bool = True) -> Tensor:
    """x.at[indices].add(values), which drops an index that is out of range."""
    rows, positions, values = as_rows(x, indices, values, wrap)
    return rows.index_add(0, positions, values)[:-1].reshape(x.shape)


def reduce_at(
    x: Tensor, indices: Sequence[Tensor], values: Tensor, reduce: str, wrap: bool = True
) -> Tensor:
    """The same with "prod", "amax" or "amin"."""
    rows, positions, values = as_rows(x, indices, values, wrap)
    positions = positions[(..., *[None] * (values.ndim - 1))].expand(values.shape)
    return rows.scatter_reduce(0, positions, values, reduce)[:-1].reshape(x.shape)


def apply_at(
    x: Tensor, indices: Sequence[Tensor], values: Tensor, combine: Any, wrap: bool = True
) -> Tensor:
    """The same with any elementwise function. Each round takes the first of equal indices."""
    rows, positions, values = as_rows(x, indices, values, wrap)
    while len(positions):
        turns = torch.arange(len(positions), device=x.device)
        first = turns.new_full((len(rows),), len(turns)).scatter_reduce(0, positions, turns, "amin")
        now = first[positions] == turns
        rows = rows.index_put((positions[now],), combine(rows[positions[now]], values[now]))
        positions, values = positions[~now], values[~now]
    return rows[:-1].reshape(x.shape)


def window_along(x: Tensor, axis: int, start: Any, size: int, wrap: bool) -> Tensor:
    """The positions of a window, moved as far as it takes to fit."""
    start = torch.as_tensor(start, device=x.device).long()
    start = torch.where(start < 0, start + x.shape[axis] * wrap, start)
    return start.clamp(0, x.shape[axis] - size) + torch.arange(size, device=x.device)


def dynamic_slice(
    x: Tensor, starts: Sequence[Any], sizes: Sequence[int], wrap: bool = True
) -> Tensor:
    for axis, (start, size) in enumerate(zip(starts, sizes)):
        if size != x.shape[axis]:
            x = x.index_select(axis, window_along(x, axis, start, size, wrap))
    return x


def dynamic_update_slice(
    x: Tensor, update: Tensor, starts: Sequence[Any], wrap: bool = True, axis: int = 0
) -> Tensor:
    if x.shape[axis:] == update.shape[axis:]:
        return update
    if x.shape[axis] == update.shape[axis]:
        return dynamic_update_slice(x, update, starts, wrap, axis + 1)
    window = window_along(x, axis, starts[axis], update.shape[axis], wrap)
    part = dynamic_update_slice(x.index_select(axis, window), update, starts, wrap, axis + 1)
    return x.index_copy(axis, window, part)
