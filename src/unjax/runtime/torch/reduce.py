"""Reductions with any function, windows, and sorting in JAX's order."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def tree_reduce(
    combine: Callable[..., Any], arrays: Sequence[Tensor], initial: Sequence[Tensor], dims: Any
) -> list[Tensor]:
    """Reduces several tensors together, by combining neighbours until one element is left."""
    count = math.prod(arrays[0].shape[dim] for dim in dims)
    rows = [x.movedim(dims, tuple(range(len(dims)))) for x in arrays]
    kept = rows[0].shape[len(dims) :]
    rows = [torch.cat([y.expand(1, *kept), x.reshape(count, *kept)]) for x, y in zip(rows, initial)]
    while (count := rows[0].shape[0]) > 1:
        pairs = combine(*[x[0 : count - 1 : 2] for x in rows], *[x[1::2] for x in rows])
        rows = [
            torch.cat([pair.expand(count // 2, *kept), x[count - count % 2 :]])
            for pair, x in zip(pairs if len(rows) > 1 else [pairs], rows)
        ]
    return [x[0] for x in rows]


def running(combine: Callable[..., Any], x: Tensor, dim: int) -> Tensor:
    """A cumulative maximum or minimum in JAX's own steps, which decide the gradient at ties."""
    x = x.movedim(dim, 0)
    if x.shape[0] > 1:
        odd = running(combine, combine(x[:-1:2], x[1::2]), 0)
        even = torch.cat([x[:1], combine(odd[: (x.shape[0] - 1) // 2], x[2::2])])
        pairs = torch.stack([even[: odd.shape[0]], odd], dim=1).flatten(0, 1)
        x = torch.cat([pairs, even[odd.shape[0] :]])
    return x.movedim(0, dim)


def windows_of(
    x: Tensor, size: Sequence[int], strides: Sequence[int], dilation: Sequence[int] = ()
) -> Tensor:
    """Each window along a new last axis."""
    for dim, (count, stride, step) in enumerate(zip(size, strides, dilation or [1] * x.ndim)):
        x = x.unfold(dim, (count - 1) * step + 1, stride)[..., ::step]
    return x.flatten(-len(size))


def sort_by_keys(arrays: Sequence[Tensor], dim: int, num_keys: int = 1) -> list[Tensor]:
    order = arrays[num_keys - 1].argsort(dim=dim, stable=True)
    for key in reversed(arrays[: num_keys - 1]):
        order = order.gather(dim, key.gather(dim, order).argsort(dim=dim, stable=True))
    return [x.gather(dim, order) for x in arrays]


def top_k(x: Tensor, k: int, dim: int = -1) -> tuple[Tensor, Tensor]:
    """Of equal elements the first comes first. As in XLA, -0.0 and a negative NaN are low."""
    key = x
    if x.is_floating_point():
        integer = {2: torch.int16, 4: torch.int32, 8: torch.int64}[x.element_size()]
        key = x.detach().view(integer)
        key = torch.where(key < 0, key ^ torch.iinfo(integer).max, key)
    indices = key.argsort(dim=dim, descending=True, stable=True).narrow(dim, 0, k)
    return x.gather(dim, indices), indices.int()
