"""Updates the old forms of `shard_map`, collectives, `device_put` and `reshard`.

device_put[device=d] x   ->   device_put[devices=(d,)] x
"""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Type
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.sharding import Sharding, Spec
from unjax.ops.spec import require
from unjax.read.control import types_of
from unjax.read.drift.rules import Replacement, Update
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading
from unjax.read.sharding_forms import as_mesh, as_names, as_pairs


def _shard_map(raw: RawEqn) -> None:
    params = raw.params
    for side, types in (("in", types_of(raw.inputs)), ("out", raw.declared)):
        if f"{side}_names" in params:
            given = spec.tuple_of(as_pairs, len(types))(params.pop(f"{side}_names"))
            params[f"{side}_specs"] = tuple(map(_spec_from_names, given, types))
    if "auto" in params:
        mesh, automatic = as_mesh(params.get("mesh")), as_names(params.pop("auto"))
        params["newly_manual_axes"] = tuple(x for x in mesh.names if x not in automatic)


def _spec_from_names(pairs: Sequence[tuple[Any, Any]], array: Type | None) -> Spec:
    """From a dictionary that maps an array axis to its mesh axes."""
    split = {spec.natural(axis): as_names(names) for axis, names in pairs}
    rank = max(split, default=-1) + 1
    require(array is not None and rank <= array.ndim, "a spec splits an axis that the array lacks")
    return Spec(tuple(split.get(axis, ()) for axis in range(rank)))


def _pbroadcast(raw: RawEqn) -> None:
    """Until 0.6 this was the name of the cast to a varying type."""
    if "source" not in raw.params:
        raw.primitive = "pvary"


def _device_put(raw: RawEqn) -> None:
    """It once took a single array."""
    if "device" in raw.params:
        raw.params["devices"] = (raw.params.pop("device"),)


def _reshard(raw: RawEqn) -> None:
    """Its target is no longer printed, as the result's type says it."""
    raw.params.setdefault("dst_sharding", _result_sharding(raw))


def imply_out_sharding(raw: RawEqn) -> None:
    """Restores an unprinted `out_sharding` from the result type, if it adds or removes an axis."""
    if "out_sharding" in raw.params or "sharding" in raw.params:
        return
    if (result := _result_sharding(raw)) is not None:
        given = (x.type.sharding.spec.axes for x in raw.inputs if x.type.sharding)
        if set(result.spec.axes) != {axis for axes in given for axis in axes}:
            raw.params["out_sharding"] = result


def _result_sharding(raw: RawEqn) -> Sharding | None:
    stated: Sharding | None = next((x.sharding for x in raw.declared if x), None)
    mesh = next((x.type.sharding.mesh for x in raw.inputs if x.type.sharding), None)
    return stated or (None if mesh is None else Sharding(mesh))


def _ppermute(_: Builder, raw: RawEqn, reading: Reading) -> None:
    """Over several axes, shards were once counted in the mesh's order, and now as listed."""
    axes = raw.params.get("axis_name")
    if "as_listed" in raw.params or not isinstance(axes, tuple):
        return
    if reading.jax_version is None and axes != tuple(x for x in reading.axis_sizes if x in axes):
        reading.warn(
            f"{raw.origin.place}: releases number the shards of this ppermute differently; "
            "assuming JAX 0.12. State the release with `jax_version=` or `--jax-version`."
        )
    raw.params["as_listed"] = reading.jax_version is None or reading.jax_version >= (0, 11)


UPDATES: dict[str, Update] = {
    "shard_map": _shard_map,
    "pbroadcast": _pbroadcast,
    "device_put": _device_put,
    "reshard": _reshard,
}
REPLACEMENTS: dict[str, Replacement] = {"ppermute": _ppermute}
