"""Devices and meshes for generated JAX code."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import compute_on as offloading
from jax.experimental.custom_partitioning import custom_partitioning


def find_devices(count: int) -> list[Any]:
    devices: list[Any] = jax.devices()
    if len(devices) < count:
        raise RuntimeError(
            f"this program needs {count} devices, but JAX has {len(devices)}. To simulate them on "
            f"the CPU, set JAX_PLATFORMS=cpu and JAX_NUM_CPU_DEVICES={count} before Python starts, "
            f"or call jax.config.update('jax_num_cpu_devices', {count}) before JAX is first used."
        )
    return devices


def on_device(position: int, memory_kind: str | None = None) -> Any:
    device = find_devices(position + 1)[position]
    make: Any = jax.sharding.make_single_device_sharding
    return make(device, memory_kind=memory_kind)


def make_mesh(
    sizes: dict[str, int], axis_types: Any = None, order: Sequence[int] | None = None
) -> jax.sharding.Mesh:
    """A mesh of the first devices, or of those at the positions in `order`."""
    order = order or range(math.prod(sizes.values()))
    devices = find_devices(max(order) + 1)
    grid = np.array([devices[position] for position in order]).reshape(list(sizes.values()))
    axis_types = axis_types or (jax.sharding.AxisType.Auto,) * len(sizes)
    return jax.sharding.Mesh(grid, tuple(sizes), axis_types)


def on_mesh(mesh: jax.sharding.Mesh) -> Callable[[Any], Any]:
    """Decorates a function so that it runs with the mesh set, unless its caller has set it."""

    def enter() -> Any:
        if jax.sharding.get_abstract_mesh() == mesh.abstract_mesh:
            return contextlib.nullcontext()
        try:
            return jax.set_mesh(mesh)
        except ValueError:  # While JAX traces, only the shape of a mesh can be set.
            return jax.sharding.use_abstract_mesh(mesh.abstract_mesh)

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with enter():
                return function(*args, **kwargs)

        return run

    return decorate


def offloaded(**settings: Any) -> Any:
    """The decorator form of `compute_on`, which JAX 0.10 calls `compute_on2`."""
    return getattr(offloading, "compute_on2", offloading.compute_on)(**settings)


def as_sharded(x: Any, sharding: jax.sharding.NamedSharding) -> Any:
    """Gives a value the sharding that it had in the original's types, if it lacks it."""
    return x if jax.typeof(x).sharding.spec == sharding.spec else jax.sharding.reshard(x, sharding)


def partitioned(partition: Any, static: Sequence[Any] = (), **settings: Any) -> Callable[..., Any]:
    """`custom_partitioning` as one decorator. Each rule gets the `static` arguments first."""

    def bound(value: Any) -> Any:
        return functools.partial(value, *static) if callable(value) else value

    def decorate(function: Callable[..., Any]) -> Any:
        jitted = jax.jit(function)  # It keeps the constants, which JAX would refuse here.

        def on_whole_arrays(mesh: Any, arguments: Any, results: Any) -> Any:
            whole = jax.NamedSharding(mesh, jax.P())
            return mesh, jitted, *jax.tree.map(lambda _: whole, (results, arguments))

        wrapped: Any = custom_partitioning(jitted)
        rules = {key: bound(value) for key, value in settings.items()}
        wrapped.def_partition(bound(partition) or on_whole_arrays, **rules)
        return wrapped

    return decorate
