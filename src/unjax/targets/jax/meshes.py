"""Meshes, specs and shardings in JAX source. Each mesh is made once, at the top of the module."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from unjax.ir import Block, Eqn
from unjax.ops.sharding import Mesh, Sharding, Spec
from unjax.source.expr import Expr, set_of
from unjax.source.link import Import
from unjax.source.statements import assign
from unjax.targets.python.collective import spec_entries
from unjax.targets.python.writer import Module, Writer


class _Survey:
    """What the meshes of a whole program have in common."""

    def __init__(self, body: Block) -> None:
        found = dict.fromkeys(_meshes_in(body))
        # A mesh that is known only by its shape has the devices of one that is known in full.
        self.devices = {(x.names, x.sizes): x.devices for x, _ in reversed(found) if x.devices}
        outside = [x for x, in_region in found if not in_region and "manual" not in x.types]
        one_shape = len({(x.names, x.sizes) for x, _ in found}) == 1
        typed = any("explicit" in x.types for x, _ in found)
        self.ambient = (
            outside[0]._replace(devices=None) if outside and one_shape and typed else None
        )


_SURVEYS: WeakKeyDictionary[Block, _Survey] = WeakKeyDictionary()


def _survey(module: Module) -> _Survey:
    body = module.function.body
    if body not in _SURVEYS:
        _SURVEYS[body] = _Survey(body)
    return _SURVEYS[body]


def _meshes_in(body: Block) -> Iterator[tuple[Mesh, bool]]:
    """Each mention of a mesh, and whether it is in a region that sets a mesh of its own."""
    for x in (*body.param_types, *body.result_types):
        if x.sharding is not None:
            yield x.sharding.mesh, False
    for eqn in body.walk():
        in_region = eqn.origin.context is not None and eqn.origin.context.mesh is not None
        for key in ("mesh", "sharding", "out_sharding", "in_shardings", "out_shardings"):
            if (given := eqn.attrs.get(key)) is not None:
                for item in given if key.endswith("shardings") else (given,):
                    mesh = item.mesh if isinstance(item, Sharding) else item
                    if isinstance(mesh, Mesh):
                        yield mesh, in_region


def ambient_mesh(module: Module) -> Mesh | None:
    """The mesh to set around the whole function, because shardings are part of its types."""
    return _survey(module).ambient


def mesh_name(module: Module, mesh: Mesh) -> Expr:
    order = mesh.devices or _survey(module).devices.get((mesh.names, mesh.sizes))
    if order is not None and order == tuple(range(len(order))):
        order = None

    def define() -> Expr:
        axis_type = module.imported(Import("jax.sharding", "AxisType"))
        types = tuple(axis_type.attr(kind.title()) for kind in mesh.types)
        made = module.helper("make_mesh")(
            module.literal(dict(zip(mesh.names, mesh.sizes))),
            axis_types=None if set(mesh.types) == {"auto"} else module.literal(types),
            order=None if order is None else module.literal(order),
        )
        name = module.global_name("mesh")
        module.preamble.append(assign(name, made))
        return name

    return module.once(("mesh", mesh._replace(devices=order)), define)


def spell_spec(module: Module, spec: Spec) -> Expr:
    make = module.imported(Import("jax.sharding", "PartitionSpec"), "P")
    entries = [
        make.attr("UNCONSTRAINED") if dim is None else module.literal(entry)
        for dim, entry in zip(spec.dims, spec_entries(spec))
    ]
    pending = {"unreduced": spec.unreduced, "reduced": spec.reduced}
    return make(*entries, **{key: name_set(module, axes) for key, axes in pending.items() if axes})


def name_set(module: Module, axes: tuple[str, ...]) -> Expr:
    return set_of([module.literal(axis) for axis in axes])


def spell_sharding(writer: Writer, sharding: Sharding) -> Expr:
    """An object that stands for the sharding whatever mesh is set."""
    module = writer.module
    if sharding.mesh is not None:
        named = module.imported(Import("jax.sharding", "NamedSharding"))
        mesh = mesh_name(module, sharding.mesh)
        mesh = mesh.attr("abstract_mesh") if "manual" in sharding.mesh.types else mesh
        spec = spell_spec(module, sharding.spec)
        return writer.call(named, mesh, spec, memory_kind=sharding.memory)
    if sharding.device is None:
        return memory_space(module, sharding.memory or "device")
    return writer.call(module.helper("on_device"), sharding.device, memory_kind=sharding.memory)


def memory_space(module: Module, name: str) -> Expr:
    return module.lib(f"jax.memory.Space.{name.title()}")


def sharding_at(writer: Writer, eqn: Eqn, sharding: Sharding) -> Expr:
    """The bare spec if its mesh is the one that is set around the equation."""
    context, mesh = eqn.origin.context, sharding.mesh
    current: Any = (context and context.mesh) or ambient_mesh(writer.module)
    is_set = mesh is not None and ("manual" in mesh.types or mesh._replace(devices=None) == current)
    if is_set and sharding.memory is None:
        return spell_spec(writer.module, sharding.spec)
    return spell_sharding(writer, sharding)
