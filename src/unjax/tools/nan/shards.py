"""Maps over named axes, whose shards run as threads, and the collectives between them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from unjax.errors import CannotExpress
from unjax.ir import Eqn
from unjax.ops.sharding import Spec
from unjax.runtime.numpy import collective
from unjax.runtime.shards import current_shard, group_of, inner_shards, run_threads
from unjax.tools.nan.marks import CLEAN, Marked, joined_trails

T = TypeVar("T")

MAPS = ("shard_map", "named_map")
_SUMMING = ("psum", "pmean", "pmax", "pmin")


def _axes(eqn: Eqn) -> dict[str, int]:
    attrs = eqn.attrs
    if eqn.op == "named_map":
        return {attrs["axis_name"]: attrs["size"]}
    return {name: attrs["mesh"].size_along((name,)) for name in attrs["axes"]}


def shard_count(eqn: Eqn) -> int:
    return int(np.prod(list(_axes(eqn).values())))


def _window(eqn: Eqn, layout: Spec | int | None, shape: Sequence[int], shard: int) -> Any:
    """The index of one shard's part in a whole array."""
    if not isinstance(layout, Spec):
        return ... if layout is None else (*[slice(None)] * layout, shard, ...)
    if layout.unreduced:
        raise CannotExpress("an unreduced value cannot be followed", "Reduce it inside the map.")
    sizes = _axes(eqn)
    address = dict(zip(sizes, np.unravel_index(shard, tuple(sizes.values()))))
    window = []
    for names, length in zip(layout.dims, shape):
        part = 0
        for name in names or ():
            part, length = part * sizes[name] + int(address[name]), length // sizes[name]
        window.append(slice(part * length, (part + 1) * length))
    return (*window, ...)


def each_shard(
    eqn: Eqn, operands: Sequence[Marked], task: Callable[[int, list[Marked]], T]
) -> list[T]:
    """Gives `task` each shard's number and its parts of the operands."""
    layouts = eqn.attrs["in_specs" if eqn.op == "shard_map" else "in_axes"]
    shards = inner_shards(tuple(_axes(eqn).items()), None)

    def run() -> T:
        shard = shards.index(current_shard.get())
        windows = [_window(eqn, at, x.value.shape, shard) for at, x in zip(layouts, operands)]
        parts = [
            x.like(x.value[window], None if x.marks is None else x.marks[window])
            for x, window in zip(operands, windows)
        ]
        return task(shard, parts)

    return run_threads(run, shards)


def assembled(eqn: Eqn, results: Sequence[Sequence[Marked]]) -> list[Marked]:
    """The whole results, from each shard's. Of shards that should agree, the first counts."""
    wholes = []
    layouts = eqn.attrs["out_specs" if eqn.op == "shard_map" else "out_axes"]
    for output, layout, parts in zip(eqn.outputs, layouts, zip(*results)):
        shape = output.type.storage_shape
        value, marks = np.empty(shape, output.type.dtype.numpy), np.full(shape, CLEAN)
        for shard, part in reversed(list(enumerate(parts))):
            window = _window(eqn, layout, shape, shard)
            value[window], marks[window] = part.value, part.all_marks()
        wholes.append(parts[0].like(value, marks, joined_trails(parts)))
    return wholes


def communicate(eqn: Eqn, operands: Sequence[Marked]) -> Marked:
    """The result of a collective, with the marks that flow into it and all their trails."""
    shard = current_shard.get(None)
    for axis in eqn.attrs["axes"]:
        if shard is None or axis not in dict(shard.axes):
            raise CannotExpress(
                f"nothing in the program binds the axis {axis!r}",
                "Give the mapped function as a whole.",
            )
    if eqn.op == "axis_index":
        return Marked(np.asarray(collective.axis_index(eqn.attrs["axes"])))
    (operand,) = operands
    value = np.asarray(_collective(eqn.op, eqn, operand.value))
    shard, members = group_of(eqn.attrs["axes"], eqn.attrs.get("groups"))
    parcel = np.array(operand, object)
    group = [x.item() for x in shard.exchange(dict.fromkeys(members, parcel), members)]
    trails = joined_trails(group)
    return Marked(value, _flow(eqn, operand.all_marks()) if trails else None, trails)


def _flow(eqn: Eqn, marks: Any) -> Any:
    attrs = eqn.attrs
    if eqn.op == "psum_scatter":
        pieces = collective.scatter_pieces(marks, attrs["axis"], attrs["axes"], attrs["groups"])
        least = np.min(pieces, axis=0)
        return least if attrs["tiled"] else least.squeeze(attrs["axis"])
    if eqn.op in _SUMMING:
        return np.asarray(_collective("pmin", eqn, marks))
    # A shard that is sent nothing gets zeros, which must mean clean.
    return np.asarray(CLEAN - _collective(eqn.op, eqn, np.asarray(CLEAN - marks)))


def _collective(op: str, eqn: Eqn, x: Any) -> Any:
    attrs = eqn.attrs
    axes, groups = attrs["axes"], attrs.get("groups")
    if op == "all_gather":
        return collective.all_gather(x, axes, groups, attrs["axis"], attrs["tiled"])
    if op == "psum_scatter":
        return collective.psum_scatter(x, axes, attrs["axis"], groups, attrs["tiled"])
    if op == "all_to_all":
        return collective.all_to_all(x, axes, attrs["split_axis"], attrs["concat_axis"], groups)
    return getattr(collective, op)(x, axes, attrs.get("perm", attrs.get("source", groups)))
