"""Translates `shard_map`, and keeps track of the named axes in scope while a body is read."""

from collections.abc import Mapping, Sequence

from unjax.ir import Atom, Block, Type
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.collective import shard_type
from unjax.ops.sharding import Mesh, Spec
from unjax.read.control import types_of
from unjax.read.raw import Body, RawEqn
from unjax.read.reading import Reading, Translation, emit_as, take, take_body
from unjax.read.sharding_forms import as_mesh, as_names, as_spec


def build_inside(
    body: Body, types: Sequence[Type], sizes: Mapping[str, int], reading: Reading
) -> Block:
    outer = reading.axis_sizes
    reading.axis_sizes = {**{name: outer[name] for name in outer if name not in sizes}, **sizes}
    try:
        return body.build(types)
    finally:
        reading.axis_sizes = outer


def _shard_map(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    mesh, body = as_mesh(take(raw, "mesh")), take_body(raw, "jaxpr")
    in_specs = _take_specs(raw, "in", types_of(raw.inputs))
    shards = [shard_type(x.type, mesh, given) for x, given in zip(raw.inputs, in_specs)]
    block = build_inside(body, shards, dict(zip(mesh.names, mesh.sizes)), reading)
    raw.params |= {
        "body": block,
        "mesh": mesh,
        "axes": _take_manual_axes(raw, mesh),
        "in_specs": in_specs,
        "out_specs": _take_specs(raw, "out", block.result_types),
        "check_vma": raw.params.get("check_vma", False),
    }
    return emit_as("shard_map", builder, raw)


def _take_specs(raw: RawEqn, side: str, types: Sequence[Type]) -> tuple[Spec, ...]:
    specs: tuple[Spec, ...] = spec.tuple_of(as_spec, len(types))(take(raw, f"{side}_specs"))
    return specs


def _take_manual_axes(raw: RawEqn, mesh: Mesh) -> tuple[str, ...]:
    chosen = set(as_names(raw.params.pop("newly_manual_axes", mesh.names)))
    mesh.size_along(tuple(sorted(chosen)))
    free = (name for name, kind in zip(mesh.names, mesh.types) if kind != "manual")
    return tuple(name for name in free if name in chosen)


TRANSLATIONS: dict[str, Translation] = {"shard_map": _shard_map}
