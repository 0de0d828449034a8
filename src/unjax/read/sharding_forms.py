"""Makes a `Mesh`, a `Spec` or a `Sharding` from a raw parameter, however its release printed it."""

from typing import Any

from unjax.errors import CannotExpress
from unjax.ops import sharding as kinds
from unjax.ops.sharding import Mesh, Sharding, Spec
from unjax.ops.spec import require, text, tuple_of
from unjax.read.raw import Struct

_UNSPECIFIED = ("unspecifiedvalue", "unspecified", "<unspecified>", "auto")
_SPACES = ("device", "host", "any")
# What a text shows for ordinary memory: a CPU's was "unpinned_host" in older releases.
_ORDINARY_MEMORY = (None, "device", "unpinned_host")


def _unreadable(what: str, value: Any) -> CannotExpress:
    shown = value.name if isinstance(value, Struct) else repr(value)[:60]
    return CannotExpress(
        f"{what} given as {shown} cannot be rebuilt",
        "Use a NamedSharding with a plain PartitionSpec, on a mesh with strings as axis names.",
    )


def as_pairs(value: Any) -> tuple[tuple[Any, Any], ...]:
    """The items of a dictionary."""
    items = (*value.args, *value.fields.items()) if isinstance(value, Struct) else value
    pairs: tuple[tuple[Any, Any], ...] = tuple_of(tuple_of(lambda part: part, 2))(items)
    return pairs


def as_axes(value: Any) -> tuple[Any, ...]:
    """One axis or several, or a set of them, as a tuple."""
    if isinstance(value, Struct) and value.name == "dict":  # An empty set prints like this.
        return tuple(value.args)
    return () if value is None else value if isinstance(value, tuple) else (value,)


def as_names(value: Any) -> tuple[str, ...]:
    return tuple(map(text, as_axes(value)))


def as_mesh(value: Any) -> Mesh:
    if isinstance(value, Mesh):
        return value
    if not isinstance(value, Struct) or value.name not in ("Mesh", "AbstractMesh"):
        raise _unreadable("a mesh", value)
    fields = value.fields
    if "axis_names" in fields:
        names = as_names(fields["axis_names"])
        sizes = fields.get("axis_sizes") or _array_shape(fields.get("device_ids"))
    else:
        pairs = as_pairs(value.args)
        names, sizes = tuple(name for name, _ in pairs), tuple(size for _, size in pairs)
    types = fields.get("axis_types")
    if not isinstance(types, tuple) or len(types) != len(names):
        types = ("auto",) * len(names)
    return kinds.mesh(Mesh(names, sizes, types))


def _array_shape(printed: Any) -> tuple[int, ...]:
    rows = printed.args[0] if isinstance(printed, Struct) and printed.args else printed
    shape = []
    while isinstance(rows, tuple) and rows:
        require("..." not in rows, "the mesh's devices are not printed in full")
        shape.append(len(rows))
        rows = rows[0]
    return tuple(shape)


def as_spec(value: Any) -> Spec:
    if isinstance(value, Spec):
        return value
    if not isinstance(value, Struct) or value.name not in ("P", "PartitionSpec"):
        raise _unreadable("a spec", value)
    if value.fields.get("unreduced_kind") not in (None, "sum"):
        raise _unreadable("a spec", Struct("a pending maximum or minimum"))
    dims = tuple(None if dim == "UNCONSTRAINED" else as_names(dim) for dim in value.args)
    pending = (tuple(sorted(as_names(value.fields.get(key)))) for key in ("unreduced", "reduced"))
    return kinds.spec(Spec(dims, *pending))


def as_sharding(value: Any) -> Sharding | None:
    """None where nothing is asked for. Raises CannotExpress for what has no public spelling."""
    if value is None or isinstance(value, Sharding):
        return value
    if isinstance(value, str) and value.lower() in _UNSPECIFIED + _SPACES:
        return Sharding(memory=value.lower()) if value.lower() in _SPACES else None
    if isinstance(value, Struct) and value.name == "NamedSharding":
        mesh, memory = as_mesh(value.fields.get("mesh")), value.fields.get("memory_kind")
        spec = as_spec(value.fields.get("spec"))
        memory = None if memory in _ORDINARY_MEMORY else memory
        return kinds.sharding(Sharding(mesh, spec, memory)) if mesh.names else None
    raise _unreadable("a sharding", value)


def as_out_sharding(value: Any) -> Sharding | None:
    """The sharding that an operation states for its result. Only explicit axes give it meaning."""
    given = as_sharding(value)
    return given if given and given.mesh and "explicit" in given.mesh.types else None
