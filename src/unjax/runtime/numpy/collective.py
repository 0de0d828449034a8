"""`shard_map`, `vmap` over a named axis, and collectives such as `psum`, with JAX's meanings."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unjax.runtime.numpy.mpi import mpi_link
from unjax.runtime.shards import (
    Shard,
    ThreadLink,
    axis_tuple,
    current_shard,
    group_of,
    inner_shards,
    run_threads,
)


class Mesh:
    """Named axes of shards: threads of this process, or under mpiexec one rank each."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes
        # Joining the job on import lets it notice a rank that fails before its first call.
        self.link = mpi_link()


def exchanged(shard: Shard, parcels: dict[Any, Any], sources: Sequence[Any]) -> list[Any]:
    """A thread sends copies, since it goes on running and may reuse its arrays."""
    if isinstance(shard.link, ThreadLink):
        parcels = {address: np.array(parcel) for address, parcel in parcels.items()}
    return shard.exchange(parcels, sources)


class P:
    """For each array axis, the mesh axes that split it. Along `unreduced`, shards hold summands."""

    def __init__(self, *dims: Any, unreduced: tuple[str, ...] = ()) -> None:
        self.dims = [axis_tuple(dim) for dim in dims]
        self.unreduced = unreduced

    def take(self, whole: Any, shard: Shard) -> Any:
        """The part of an array that a shard holds."""
        for axis, names in enumerate(self.dims):
            members = shard.along(names)
            whole = np.split(whole, len(members), axis)[members.index(shard.address)]
        first = shard.along(self.unreduced)[0]
        return whole if shard.address == first else np.zeros_like(whole)

    def collect(self, part: Any, shard: Shard, nested: bool) -> Any:
        """The whole array. Threads put it together only once, in the first shard."""
        splits = [*self.dims, self.unreduced]
        axes = [name for names in splits for name in names]
        if nested:
            readers = owners = shard.along(axes)
        else:
            everyone = shard.along(list(shard.mesh.sizes))
            readers = everyone[:1] if isinstance(shard.link, ThreadLink) else everyone
            owners = shard.along(axes, start=everyone[0])
        parcels = dict.fromkeys(readers if shard.address in owners else (), part)
        parts = exchanged(shard, parcels, owners if shard.address in readers else ())
        for axis, names in reversed(list(enumerate(splits))):
            count = len(shard.along(names))
            runs = [parts[at : at + count] for at in range(0, len(parts), count)]
            summed = axis == len(self.dims)
            parts = [combine(np.add, run) if summed else np.concatenate(run, axis) for run in runs]
        return parts[0] if parts else None


def shard_map(mesh: Mesh, in_specs: Sequence[P], out_specs: Any) -> Callable[..., Any]:
    """Makes a function run on each shard. Under MPI, every rank passes and gets whole arrays."""

    def task(body: Callable[..., Any], args: Sequence[Any], nested: bool) -> Any:
        shard = current_shard.get()
        parts = body(*(spec.take(arg, shard) for arg, spec in zip(args, in_specs)))
        if isinstance(out_specs, P):
            return out_specs.collect(parts, shard, nested)
        return tuple(spec.collect(parts[at], shard, nested) for at, spec in enumerate(out_specs))

    def mapped(body: Callable[..., Any], *args: Any) -> Any:
        outer, axes = current_shard.get(None), tuple(mesh.sizes.items())
        if outer is not None and outer.mesh is mesh:  # The outer map already runs the whole mesh.
            return task(body, args, nested=True)
        run = functools.partial(task, body, args, nested=False)
        if outer is None and mesh.link is not None and math.prod(mesh.sizes.values()) > 1:
            return mesh.link.run(run, axes, mesh)
        return run_threads(run, inner_shards(axes, mesh))[0]

    return lambda body: functools.partial(mapped, body)


def vmap(
    body: Callable[..., Any], in_axes: Sequence[Any], out_axes: Any, axis_name: str, axis_size: int
) -> Callable[..., Any]:
    """Runs `body` on each slice along a named axis, always within this process."""

    def task(args: Sequence[Any]) -> Any:
        index = current_shard.get().address[-1]
        return body(*(x if at is None else np.take(x, index, at) for x, at in zip(args, in_axes)))

    def join(parts: Sequence[Any], axis: int | None) -> Any:
        return parts[0] if axis is None else np.stack(parts, axis)

    def mapped(*args: Any) -> Any:
        shards = inner_shards(((axis_name, axis_size),), None)
        results = run_threads(functools.partial(task, args), shards)
        if not isinstance(out_axes, tuple):
            return join(results, out_axes)
        return tuple(join([parts[at] for parts in results], to) for at, to in enumerate(out_axes))

    return mapped


def combine(operation: Any, parts: Sequence[Any]) -> Any:
    """Reduces in a fixed order, so that threads and ranks give the same bits."""
    dtype = parts[0].dtype
    if dtype.name.startswith(("float", "bfloat")) and dtype.itemsize < 4:
        parts = [part.astype(np.float32) for part in parts]
    return np.asarray(functools.reduce(operation, parts)).astype(dtype, copy=False)


def all_reduce(operation: Any, x: Any, axis_name: Any, axis_index_groups: Any) -> Any:
    """Each shard reduces one piece and hands it round, which keeps the traffic low."""
    shard, members = group_of(axis_name, axis_index_groups)
    pieces = np.array_split(np.ravel(x), len(members))
    piece = combine(operation, exchanged(shard, dict(zip(members, pieces)), members))
    pieces = exchanged(shard, dict.fromkeys(members, piece), members)
    return np.concatenate(pieces).reshape(np.shape(x))


def psum(x: Any, axis_name: Any, axis_index_groups: Any = None) -> Any:
    return all_reduce(np.add, x, axis_name, axis_index_groups)


def pmean(x: Any, axis_name: Any, axis_index_groups: Any = None) -> Any:
    total = psum(x, axis_name, axis_index_groups)
    return total / total.dtype.type(len(group_of(axis_name, axis_index_groups)[1]))


def pmax(x: Any, axis_name: Any, axis_index_groups: Any = None) -> Any:
    return all_reduce(np.maximum, x, axis_name, axis_index_groups)


def pmin(x: Any, axis_name: Any, axis_index_groups: Any = None) -> Any:
    return all_reduce(np.minimum, x, axis_name, axis_index_groups)


def axis_index(axis_name: Any) -> Any:
    shard, members = group_of(axis_name)
    return np.int32(members.index(shard.address))


def all_gather(
    x: Any, axis_name: Any, axis_index_groups: Any = None, axis: int = 0, tiled: bool = False
) -> Any:
    shard, members = group_of(axis_name, axis_index_groups)
    parts = exchanged(shard, dict.fromkeys(members, x), members)
    return np.concatenate(parts, axis) if tiled else np.stack(parts, axis)


def scatter_pieces(x: Any, axis: int, axis_name: Any, axis_index_groups: Any) -> list[Any]:
    """Deals out `x` along an axis, and gives the pieces that the others dealt to this shard."""
    shard, members = group_of(axis_name, axis_index_groups)
    return exchanged(shard, dict(zip(members, np.split(x, len(members), axis))), members)


def all_to_all(
    x: Any,
    axis_name: Any,
    split_axis: int,
    concat_axis: int,
    axis_index_groups: Any = None,
) -> Any:
    """Deals out pieces along one axis, and joins those that arrive along another."""
    return np.concatenate(scatter_pieces(x, split_axis, axis_name, axis_index_groups), concat_axis)


def psum_scatter(
    x: Any,
    axis_name: Any,
    scatter_dimension: int = 0,
    axis_index_groups: Any = None,
    tiled: bool = False,
) -> Any:
    total = combine(np.add, scatter_pieces(x, scatter_dimension, axis_name, axis_index_groups))
    return total if tiled else total.squeeze(scatter_dimension)


def ppermute(x: Any, axis_name: Any, perm: Sequence[tuple[int, int]]) -> Any:
    """Sends along (source, destination) pairs. A shard that is no destination gets zeros."""
    shard, members = group_of(axis_name)
    own = members.index(shard.address)
    parcels = {members[destination]: x for source, destination in perm if source == own}
    sources = [members[source] for source, destination in perm if destination == own]
    received = exchanged(shard, parcels, sources)
    return received[0] if received else np.zeros_like(x)


def pbroadcast(x: Any, axis_name: Any, source: int) -> Any:
    shard, members = group_of(axis_name)
    parcels = dict.fromkeys(members if members[source] == shard.address else (), x)
    return exchanged(shard, parcels, [members[source]])[0]
