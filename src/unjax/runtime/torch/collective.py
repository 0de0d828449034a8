"""`shard_map`, `vmap` over a named axis, and collectives such as `psum`, with JAX's meanings."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from unjax.runtime.shards import axis_tuple, current_shard, group_of, inner_shards, run_threads
from unjax.runtime.torch.ranks import RankLink


class Mesh:
    """Named axes of shards: threads of this process, or in a process group one rank each."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes


def of_all(x: Tensor, axis_name: Any, axis_index_groups: Any = None) -> Tensor:
    """What each shard of the group has, along a new first axis."""
    shard, members = group_of(axis_name, axis_index_groups)
    if len(members) == 1:
        return x[None]
    if isinstance(shard.link, RankLink):
        return shard.link.gather(x, members)
    return torch.stack(shard.exchange(dict.fromkeys(members, x), members))


def place_in(axis_name: Any, axis_index_groups: Any = None) -> tuple[int, int]:
    """The position of this shard in its group, and how many there are."""
    shard, members = group_of(axis_name, axis_index_groups)
    return members.index(shard.address), len(members)


def own_piece(x: Tensor, dim: int, axis_name: Any, axis_index_groups: Any = None) -> Tensor:
    index, count = place_in(axis_name, axis_index_groups)
    return x.narrow(dim, index * (x.shape[dim] // count), x.shape[dim] // count)


class P:
    """For each tensor axis, the mesh axes that split it. Along `unreduced`, shards are summands."""

    def __init__(self, *dims: Any, unreduced: tuple[str, ...] = ()) -> None:
        self.dims, self.unreduced = list(map(axis_tuple, dims)), unreduced

    def part_of(self, x: Tensor) -> Tensor:
        for dim, names in enumerate(self.dims):
            x = own_piece(x, dim, names)
        return x if place_in(self.unreduced)[0] == 0 else torch.zeros_like(x)

    def whole_of(self, x: Tensor) -> Tensor:
        for dim, names in enumerate(self.dims):
            x = all_gather(x, names, axis=dim, tiled=True)
        return psum(x, self.unreduced) if self.unreduced else x


def in_threads(task: Callable[[], Any], axes: Any, mesh: Any) -> list[Any]:
    records = torch.is_grad_enabled()  # Each thread has a setting of its own.

    def run() -> Any:
        with torch.set_grad_enabled(records):
            return task()

    return run_threads(run, inner_shards(axes, mesh))


def shard_map(mesh: Mesh, in_specs: Sequence[P], out_specs: Any) -> Callable[..., Any]:
    """Makes a function run on each shard. Every rank passes and gets whole tensors."""
    is_single, axes = isinstance(out_specs, P), tuple(mesh.sizes.items())

    def task(body: Callable[..., Any], args: Sequence[Tensor]) -> list[Tensor]:
        parts = body(*(spec.part_of(x) for x, spec in zip(args, in_specs)))
        pairs = [(parts, out_specs)] if is_single else zip(parts, out_specs)
        return [spec.whole_of(x) for x, spec in pairs]

    def mapped(body: Callable[..., Any], *args: Tensor) -> Any:
        outer, is_job = current_shard.get(None), dist.is_available() and dist.is_initialized()
        if outer is not None and outer.mesh is mesh:  # The outer map already runs the whole mesh.
            results = task(body, args)
        elif (
            outer is None
            and is_job
            and min(math.prod(mesh.sizes.values()), dist.get_world_size()) > 1
        ):
            results = RankLink(axes).run(functools.partial(task, body), args, mesh)
        else:
            results = in_threads(functools.partial(task, body, args), axes, mesh)[0]
        return results[0] if is_single else tuple(results)

    return lambda body: functools.partial(mapped, body)


def vmap(
    body: Callable[..., Any], in_axes: Sequence[Any], out_axes: Any, axis_name: str, axis_size: int
) -> Callable[..., Any]:
    """Runs `body` on each slice along a named axis, always within this process."""

    def mapped(*args: Tensor) -> Any:
        def task() -> Any:
            index = place_in(axis_name)[0]
            parts = body(
                *(x if at is None else x.select(at, index) for x, at in zip(args, in_axes))
            )
            return parts if isinstance(out_axes, tuple) else [parts]

        rows = zip(*in_threads(task, ((axis_name, axis_size),), None))
        dims = out_axes if isinstance(out_axes, tuple) else [out_axes]
        results = [x[0] if dim is None else torch.stack(x, dim) for x, dim in zip(rows, dims)]
        return tuple(results) if isinstance(out_axes, tuple) else results[0]

    return mapped


def psum(x: Tensor, axis_name: Any, axis_index_groups: Any = None) -> Tensor:
    shard, members = group_of(axis_name, axis_index_groups)
    if isinstance(shard.link, RankLink):
        return shard.link.total(x, members)
    return of_all(x, axis_name, axis_index_groups).sum(dim=0, dtype=x.dtype)


def pmean(x: Tensor, axis_name: Any, axis_index_groups: Any = None) -> Tensor:
    return psum(x, axis_name, axis_index_groups) / place_in(axis_name, axis_index_groups)[1]


def pmax(x: Tensor, axis_name: Any, axis_index_groups: Any = None) -> Tensor:
    return of_all(x, axis_name, axis_index_groups).amax(dim=0)


def pmin(x: Tensor, axis_name: Any, axis_index_groups: Any = None) -> Tensor:
    return of_all(x, axis_name, axis_index_groups).amin(dim=0)


def axis_index(axis_name: Any, device: Any = None) -> Tensor:
    return torch.tensor(place_in(axis_name)[0], dtype=torch.int32, device=device)


def all_gather(
    x: Tensor, axis_name: Any, axis_index_groups: Any = None, axis: int = 0, tiled: bool = False
) -> Tensor:
    stacked = of_all(x, axis_name, axis_index_groups).movedim(0, axis)
    return stacked.flatten(axis, axis + 1) if tiled else stacked


def all_to_all(
    x: Tensor, axis_name: Any, split_axis: int, concat_axis: int, axis_index_groups: Any = None
) -> Tensor:
    """Deals out pieces along one axis, and joins those that arrive along another."""
    stacked = of_all(x, axis_name, axis_index_groups)
    return torch.cat(
        own_piece(stacked, split_axis + 1, axis_name, axis_index_groups).unbind(), concat_axis
    )


def psum_scatter(
    x: Tensor,
    axis_name: Any,
    scatter_dimension: int = 0,
    axis_index_groups: Any = None,
    tiled: bool = False,
) -> Tensor:
    total = psum(x, axis_name, axis_index_groups)
    piece = own_piece(total, scatter_dimension, axis_name, axis_index_groups)
    return piece if tiled else piece.squeeze(scatter_dimension)


def ppermute(x: Tensor, axis_name: Any, perm: Sequence[tuple[int, int]]) -> Tensor:
    """Sends along (source, destination) pairs. A shard that is no destination gets zeros."""
    stacked, own = of_all(x, axis_name), place_in(axis_name)[0]
    sources = [source for source, destination in perm if destination == own]
    return stacked[sources[0]] if sources else torch.zeros_like(x)


def pbroadcast(x: Tensor, axis_name: Any, source: int) -> Tensor:
    return of_all(x, axis_name)[source]
