"""Replaces the retired maps over named axes, `xla_pmap` and `xmap`, and the primitives of `xmap`.

xla_pmap[axis_name=i axis_size=4] x   ->   a shard_map of x over the mesh (i: 4)
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Type, Var
from unjax.ops import spec
from unjax.ops.builder import Builder, build_block
from unjax.ops.collective import shard_type, slice_types
from unjax.ops.sharding import Mesh, Spec
from unjax.ops.spec import require, require_axes
from unjax.read.control import types_of
from unjax.read.drift.rules import Replacement
from unjax.read.named_maps import build_inside
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, emit_as, take, take_body
from unjax.read.sharding_forms import as_names, as_pairs

_mapped_axes = spec.tuple_of(spec.optional(spec.natural).kind)
# They say where and how a map runs, not what it computes.
_PLACEMENT = (
    *("name", "backend", "devices", "donated_invars", "global_arg_shapes", "resource_env"),
    *("is_explicit_global_axis_size", "axis_resources", "spmd_in_axes", "spmd_out_axes"),
    *("in_positional_semantics", "out_positional_semantics"),
)


def _pmap(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """Written as JAX now does, as a shard_map. Those cannot nest, so nested pmaps become vmaps."""
    name, size = spec.text(take(raw, "axis_name")), spec.positive(take(raw, "axis_size"))
    if raw.params.pop("global_axis_size", None) not in (None, size):
        raise CannotExpress("it spans several hosts", "Print the jaxpr of a run on one host.")
    mapped = spec.tuple_of(spec.flag)(raw.params.pop("mapped_invars", (True,) * len(raw.inputs)))
    in_axes = _mapped_axes(raw.params.pop("in_axes", [0 if flag else None for flag in mapped]))
    slices = slice_types(types_of(raw.inputs), in_axes, size)
    nested = bool(reading.axis_sizes)
    body = build_inside(take_body(raw, "call_jaxpr"), slices, {name: size}, reading)
    out_axes = _mapped_axes(raw.params.pop("out_axes", (0,) * len(body.results)))
    require(len(out_axes) == len(body.results), "each result needs one mapped axis, or None")
    for axis, result in zip(out_axes, body.result_types):
        require_axes([] if axis is None else [axis], result.ndim + 1)
    if nested or any(eqn.op == "named_map" for eqn in body.walk()):
        raw.params |= {"body": body, "axis_name": name, "size": size}
        raw.params |= {"in_axes": in_axes, "out_axes": out_axes}
        return emit_as("named_map", builder, raw, _PLACEMENT)
    if name.startswith("<axis "):  # JAX made this name up, so the body cannot use it.
        name = "devices"
    mesh = Mesh((name,), (size,), ("auto",))
    in_specs, out_specs = _specs_along(name, in_axes), _specs_along(name, out_axes)
    shards = [shard_type(x.type, mesh, given) for x, given in zip(raw.inputs, in_specs)]
    raw.params |= {"body": _on_blocks(body, shards, in_axes, out_axes), "mesh": mesh}
    raw.params |= {"axes": (name,), "in_specs": in_specs, "out_specs": out_specs}
    raw.params["check_vma"] = False
    return emit_as("shard_map", builder, raw, _PLACEMENT)


def _specs_along(name: str, axes: Sequence[int | None]) -> tuple[Spec, ...]:
    return tuple(Spec() if axis is None else Spec((*[()] * axis, (name,))) for axis in axes)


def _on_blocks(
    body: Block, shards: Sequence[Type], in_axes: Sequence[Any], out_axes: Sequence[Any]
) -> Block:
    """The body for shards that keep the mapped axis, with size 1."""

    def expand(builder: Builder, x: Atom, axis: int) -> Atom:
        shape = (*x.type.shape[:axis], 1, *x.type.shape[axis:])
        kept = tuple(at for at in range(len(shape)) if at != axis)
        return builder.emit("broadcast_in_dim", x, shape=shape, broadcast_dimensions=kept)

    def adapted(builder: Builder, *params: Atom) -> list[Atom]:
        slices = [
            x if axis is None else builder.emit("squeeze", x, dimensions=(axis,))
            for x, axis in zip(params, in_axes)
        ]
        results = zip(builder.inline(body, slices), out_axes)
        return [x if axis is None else expand(builder, x, axis) for x, axis in results]

    spec.require_types(body.param_types, slice_types(shards, in_axes, 1), "the slices")
    return build_block(shards, adapted)


def _xmap(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """One vmap for each named axis, the first outermost."""
    given = as_pairs(take(raw, "global_axis_sizes"))
    sizes = dict(sorted((spec.text(name), spec.positive(size)) for name, size in given))
    require(sizes, "xmap has no named axes")
    ins, outs = (_axis_positions(take(raw, key), sizes) for key in ("in_axes", "out_axes"))
    levels, types = [], types_of(raw.inputs)
    for name, size in sizes.items():
        attrs: dict[str, Any] = {"axis_name": name, "size": size}
        attrs |= {"in_axes": _peel(ins, name), "out_axes": _peel(outs, name)}
        levels.append((types, attrs))
        types = slice_types(types, attrs["in_axes"], size)
    body = build_inside(take_body(raw, "call_jaxpr"), types, sizes, reading)
    for types, attrs in reversed(levels[1:]):
        inner, params = Builder(raw.origin), [Var(x.plain()) for x in types]
        body = inner.finish(params, inner.emit_all("named_map", params, {**attrs, "body": body}))
    raw.params |= {**levels[0][1], "body": body}
    return emit_as("named_map", builder, raw, _PLACEMENT)


def _axis_positions(given: Any, sizes: Mapping[str, int]) -> list[dict[str, int]]:
    """For each array, where each named axis stands in it."""
    positions = [
        {spec.text(name): spec.natural(axis) for name, axis in pairs}
        for pairs in spec.tuple_of(as_pairs)(given)
    ]
    require(all(name in sizes for axes in positions for name in axes), "an axis has no size")
    return positions


def _peel(positions: Sequence[dict[str, int]], name: str) -> tuple[int | None, ...]:
    """Takes one named axis out of each array, and gives where it stood."""
    taken = tuple(axes.pop(name, None) for axes in positions)
    for axes, gone in zip(positions, taken):
        if gone is not None:
            axes.update({other: axis - (axis > gone) for other, axis in axes.items()})
    return taken


def _pdot(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    """A product over positional axes, summed over named ones."""
    sides = spec.tuple_of(spec.naturals, 2)
    attrs = {
        **dict(zip(("lhs_contracting", "rhs_contracting"), sides(take(raw, "pos_contract")))),
        **dict(zip(("lhs_batch", "rhs_batch"), sides(take(raw, "pos_batch")))),
    }
    raw.params["axes"] = as_names(take(raw, "axis_name"))
    raw.inputs = builder.emit_all("dot_general", raw.inputs, attrs)
    return emit_as("psum", builder, raw, ["precision"]) if raw.params["axes"] else raw.inputs


def _pgather(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """Indexes along named axes, taken together as one."""
    require(len(raw.inputs) == 2, "pgather takes an array and indices")
    table, indices = raw.inputs
    axes = as_names(take(raw, "axes"))
    require(axes and all(axis in reading.axis_sizes for axis in axes), "its axes have no size")
    rest = table.type.shape
    for axis in reversed(axes):
        table = builder.emit(
            "all_gather", table, axes=(axis,), axis=0, size=reading.axis_sizes[axis]
        )
    if len(axes) > 1:
        rows = math.prod(table.type.shape[: len(axes)])
        table = builder.emit("reshape", table, new_sizes=(rows, *rest))
    rank = indices.type.ndim
    raw.inputs = [table, builder.emit("reshape", indices, new_sizes=(*indices.type.shape, 1))]
    raw.params |= {
        "offset_dims": tuple(range(rank, rank + len(rest))),
        "collapsed_slice_dims": (0,),
        "start_index_map": (0,),
        "slice_sizes": (1, *rest),
        "mode": "clip",
    }
    return emit_as("gather", builder, raw)


REPLACEMENTS: dict[str, Replacement] = {
    "xla_pmap": _pmap,
    "xmap": _xmap,
    "pdot": _pdot,
    "pgather": _pgather,
}
