"""Converts JAX's meshes, shardings and layouts to plain data."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import jax
from jax.experimental.layout import Layout
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from unjax.ops.sharding import Mesh, Sharding, Spec
from unjax.read.raw import Struct

_DEFAULT_MEMORY = "device"


def convert(value: Any) -> Any:
    """The raw form of a parameter that says where a value lives; NotImplemented for any other."""
    if isinstance(value, jax.sharding.Mesh | AbstractMesh):
        return mesh_of(_concrete(value))
    if isinstance(value, PartitionSpec):
        return _spec(value)
    if isinstance(value, jax.sharding.Sharding):
        if isinstance(value, NamedSharding) and not value.mesh.empty:
            return _sharding(value, _concrete(value.mesh))
        return _sharding(value)
    if isinstance(value, jax.Device):
        return _on_device(value, None)
    if isinstance(value, jax.memory.Space):
        return Sharding(memory=value.name.lower())
    if isinstance(value, Layout):
        fields = {"major_to_minor": tuple(value.major_to_minor), "tiling": value.tiling or None}
        return Struct("Layout", fields=fields)
    return None if type(value).__name__ == "UnspecifiedValue" else NotImplemented


def notes(aval: Any) -> tuple[tuple[str, ...], Sharding | None]:
    """The axes along which a value varies, and its sharding if that is part of its type."""
    placed = getattr(aval, "sharding", None)
    if placed is None or placed.mesh.empty:
        return (), None
    varying = _sorted_names(aval.manual_axis_type.varying)
    return varying, _sharding(placed) if placed.mesh.explicit_axes else None


def ambient_mesh() -> Any:
    """The mesh that `jax.set_mesh` has set, if any."""
    try:
        mesh = jax.sharding.get_mesh()
    except ValueError:  # JAX does not tell while it traces.
        return None
    return None if mesh.empty else mesh


def _concrete(mesh: Any) -> Any:
    """An abstract mesh stands for the one that is set, whose order of devices matters."""
    ambient = ambient_mesh()
    return ambient if ambient is not None and ambient.abstract_mesh == mesh else mesh


@lru_cache(maxsize=64)
def mesh_of(mesh: Any) -> Mesh | None:
    if mesh.empty:
        return None
    names = tuple(map(str, mesh.axis_names))
    types = tuple(kind.name.lower() for kind in mesh.axis_types)
    devices = None if isinstance(mesh, AbstractMesh) else _positions(mesh.devices.flat)
    return Mesh(names, tuple(mesh.axis_sizes), types, devices)


def _positions(devices: Iterable[Any]) -> tuple[int, ...] | None:
    """Where the devices stand in `jax.devices()`, if they are those of the default backend."""
    known = {device: position for position, device in enumerate(jax.devices())}
    positions = tuple(known.get(device, -1) for device in devices)
    return None if -1 in positions else positions


def _sorted_names(names: Iterable[Any]) -> tuple[str, ...]:
    return tuple(sorted(map(str, names)))


def _spec(spec: Any) -> Spec | Struct:
    kind = getattr(spec, "unreduced_kind", None)
    if kind is not None and kind.name != "sum":
        return Struct(f"P(unreduced_kind={kind.name})")
    dims = tuple(map(_dimension, spec.partitions))
    return Spec(dims, _sorted_names(spec.unreduced), _sorted_names(spec.reduced))


def _dimension(entry: Any) -> tuple[str, ...] | None:
    if entry is PartitionSpec.UNCONSTRAINED:
        return None
    return tuple(map(str, entry if isinstance(entry, tuple) else () if entry is None else (entry,)))


def _sharding(sharding: Any, mesh: Any = None) -> Any:
    """A Struct stands for a sharding that has no plain form."""
    memory = None if sharding.memory_kind == _DEFAULT_MEMORY else sharding.memory_kind
    if isinstance(sharding, NamedSharding):
        mesh, spec = mesh_of(mesh or sharding.mesh), _spec(sharding.spec)
        if isinstance(spec, Struct):
            return spec
        return None if mesh is None else Sharding(mesh, spec, memory)
    if len(sharding.device_set) == 1:
        return _on_device(next(iter(sharding.device_set)), memory)
    return Struct(type(sharding).__name__)


def _on_device(device: Any, memory: str | None) -> Sharding | Struct:
    position = _positions([device])
    if position is None:
        return Struct(f"a {device.platform} device")
    return Sharding(memory=memory, device=position[0])
