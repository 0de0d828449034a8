"""Meshes and shardings as plain data, and the operations that only place or tag a value."""

import math
from typing import Any, NamedTuple

from unjax.ir import Block, Type
from unjax.ops.control import body_types, call_types
from unjax.ops.spec import (
    Default,
    Op,
    block,
    choice,
    flag,
    instance,
    naturals,
    off,
    optional,
    positives,
    require,
    text,
    tuple_of,
)


class Mesh(NamedTuple):
    """Devices arranged along named axes."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    types: tuple[str, ...]  # For each axis: "auto", "explicit" or "manual".
    devices: tuple[int, ...] | None = None  # Positions in `jax.devices()`; None for any order.

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    def size_along(self, axes: tuple[str, ...]) -> int:
        for axis in axes:
            require(axis in self.names, f"the mesh {self} has no axis {axis!r}")
        return math.prod(self.sizes[self.names.index(axis)] for axis in axes)

    def __str__(self) -> str:
        return f"({', '.join(f'{name}: {size}' for name, size in zip(self.names, self.sizes))})"


class Spec(NamedTuple):
    """A partition spec: for each leading array axis, the mesh axes that split it."""

    dims: tuple[tuple[str, ...] | None, ...] = ()  # None leaves the choice to the compiler.
    unreduced: tuple[str, ...] = ()  # Along these, the value is the sum of what the shards hold.
    reduced: tuple[str, ...] = ()  # Replicated along these, with an unreduced gradient.

    @property
    def axes(self) -> tuple[str, ...]:
        """Every mesh axis that is mentioned."""
        return (*(axis for dim in self.dims for axis in dim or ()), *self.unreduced, *self.reduced)


class Sharding(NamedTuple):
    """Where a value lives: spread over a mesh, on one device, or just in a kind of memory."""

    mesh: Mesh | None = None
    spec: Spec = Spec()
    memory: str | None = None  # With a mesh or a device a memory kind, else a memory space.
    device: int | None = None  # A position in `jax.devices()`.


names = tuple_of(text)
memory_space = choice("device", "host", "any")


def mesh(value: Any) -> Mesh:
    given = instance(Mesh)(value)
    checked = Mesh(
        names(given.names),
        positives(given.sizes),
        tuple_of(choice("auto", "explicit", "manual"))(given.types),
        optional(naturals).kind(given.devices),
    )
    rank = len(set(checked.names))
    require(
        rank == len(checked.names) == len(checked.sizes) == len(checked.types),
        "a mesh has one size and one type for each of its distinct axis names",
    )
    if checked.devices is not None:
        distinct = len(set(checked.devices)) == len(checked.devices) == checked.size
        require(distinct, f"the mesh {checked} needs {checked.size} distinct devices")
    return checked


def spec(value: Any) -> Spec:
    given = instance(Spec)(value)
    dims = tuple_of(optional(names).kind)(given.dims)
    checked = Spec(dims, names(given.unreduced), names(given.reduced))
    require(len(set(checked.axes)) == len(checked.axes), "a spec names a mesh axis twice")
    return checked


def sharding(value: Any) -> Sharding:
    given = instance(Sharding)(value)
    if given.mesh is not None:
        checked = Sharding(mesh(given.mesh), spec(given.spec), optional(text).kind(given.memory))
        given.mesh.size_along(checked.spec.axes)
        return checked
    if given.device is None:
        return Sharding(memory=memory_space(given.memory))
    (device,) = naturals((given.device,))
    return Sharding(memory=optional(text).kind(given.memory), device=device)


def _setting(value: Any) -> tuple[str, Any]:
    key, item = tuple_of(lambda part: part, 2)(value)
    require(isinstance(item, bool | int | float | str), "a setting is a number, a text or a flag")
    return text(key), item


settings = tuple_of(_setting)
_shardings = tuple_of(optional(sharding).kind)


def _placed(x: Type, *, sharding: Sharding | None = None, **_: Any) -> Type:
    if sharding is not None:
        require(len(sharding.spec.dims) <= x.ndim, f"the spec is longer than the shape of {x}")
    return x.plain()


def _jit(
    *operands: Type,
    body: Block,
    in_shardings: tuple[Sharding | None, ...],
    out_shardings: tuple[Sharding | None, ...],
    donated: tuple[bool, ...],
    **_: Any,
) -> list[Type]:
    counts = len(in_shardings) == len(donated) == len(operands)
    require(counts and len(out_shardings) == len(body.results), "each value needs one sharding")
    return call_types(operands, body)


def _compute_on(
    *operands: Type, body: Block, out_memory_spaces: tuple[str, ...], **_: Any
) -> list[Type]:
    require(len(out_memory_spaces) == len(body.results), "each result needs one memory space")
    return call_types(operands, body)


# The result of each is its operand.
ANNOTATIONS = [
    Op("sharding_constraint", _placed, {"sharding": sharding}),
    # With `unless_typed`, it does nothing to a value whose type already has that sharding.
    Op("reshard", _placed, {"sharding": sharding, "unless_typed": off}),
    Op("layout_constraint", _placed, {"major_to_minor": naturals}),
    Op(
        "device_put",
        _placed,
        {
            "sharding": optional(sharding),
            "copy": Default(choice("alias", "copy", "donate"), "alias"),
        },
    ),
    Op("xla_metadata_value", _placed, {"metadata": settings}),
]

# Calls that the compiler is told something about. A jit without settings is a plain `call`.
TUNED_CALLS = [
    Op(
        "jit",
        _jit,
        {
            "body": block,
            "name": text,
            "in_shardings": _shardings,
            "out_shardings": _shardings,
            "donated": tuple_of(flag),
            "keep_unused": off,
            "compiler_options": Default(settings, ()),
            "inline": optional(choice("xla_early", "xla_late")),
        },
    ),
    Op(
        "xla_metadata_call",
        body_types,
        # Without `derivative_metadata`, derivatives get the same as the call.
        {"body": block, "metadata": settings, "derivative_metadata": optional(settings)},
    ),
    Op(
        "compute_on",
        _compute_on,
        {
            "body": block,
            "compute_type": text,
            "out_memory_spaces": tuple_of(memory_space),
            "compiler_options": optional(text),  # As JSON.
        },
    ),
]
