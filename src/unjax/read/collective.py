"""Translates collectives such as `psum` and `all_gather`, and casts such as `pvary`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.spec import require
from unjax.read import named_maps
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, emit_as, take
from unjax.read.sharding_forms import as_axes, as_names

_POSITIONAL = {"psum": "reduce_sum", "pmax": "reduce_max", "pmin": "reduce_min"}


def _take_axes(raw: RawEqn) -> tuple[Any, ...]:
    """Named axes, and the integers that `vmap` leaves in their place."""
    axes = as_axes(take(raw, "axes" if "axes" in raw.params else "axis_name"))
    return tuple(axis if type(axis) is int else spec.text(axis) for axis in axes)


def _axis_size(axes: Sequence[str], reading: Reading) -> int | None:
    known = all(axis in reading.axis_sizes for axis in axes)
    return math.prod(reading.axis_sizes[axis] for axis in axes) if known else None


def _take_groups(raw: RawEqn, axes: Sequence[str], reading: Reading) -> Any:
    groups = spec.optional(spec.tuple_of(spec.naturals)).kind(
        raw.params.pop("axis_index_groups", None)
    )
    if groups is not None:
        covered = _axis_size(axes, reading) in (None, sum(map(len, groups)))
        require(covered, "the groups must hold each index of the axis once")
    return groups


def _take_members(raw: RawEqn, reading: Reading) -> int | None:
    """Sets the axes and groups, and gives how many shards take part, if that is known."""
    axes = raw.params["axes"] = as_names(_take_axes(raw))
    groups = raw.params["groups"] = _take_groups(raw, axes, reading)
    sizes = {_axis_size(axes, reading)} if groups is None else set(map(len, groups))
    stated = spec.optional(spec.positive).kind(raw.params.pop("axis_size", None))
    sizes = (sizes | {stated}) - {None}
    require(len(sizes) <= 1, "the sizes of its axis and of its groups do not agree")
    return sizes.pop() if sizes else None


def _emit_each(op: str, builder: Builder, raw: RawEqn) -> list[Atom]:
    """Older releases take several operands in one equation."""
    require(len(raw.inputs) == len(raw.declared), f"{op} has one result for each operand")
    if not raw.params["axes"]:
        return list(raw.inputs)
    return [
        emit_as(op, builder, RawEqn(op, [x], dict(raw.params), [declared], raw.origin))[0]
        for x, declared in zip(raw.inputs, raw.declared)
    ]


def _all_reduce(op: str, builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    axes = _take_axes(raw)
    named = tuple(axis for axis in axes if isinstance(axis, str))
    if positional := tuple(sorted(axis for axis in axes if isinstance(axis, int))):
        raw.inputs = [builder.emit(_POSITIONAL[op], x, axes=positional) for x in raw.inputs]
    raw.params |= {"axes": named, "groups": _take_groups(raw, named, reading)}
    return _emit_each(op, builder, raw)


def _cast(to: str, builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(raw.params.pop("axis_index_groups", None) is None, "a cast takes no groups")
    raw.params |= {"axes": as_names(_take_axes(raw)), "to": to}
    return _emit_each("pcast", builder, raw)


def _pbroadcast(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    axes = raw.params["axes"] = as_names(_take_axes(raw))
    size = _axis_size(axes, reading)
    require(size is None or spec.natural(raw.params["source"]) < size, "no shard is the source")
    return emit_as("pbroadcast", builder, raw)


def _ppermute(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    axes, perm = as_names(_take_axes(raw)), spec.tuple_of(spec.integers)(take(raw, "perm"))
    if size := _axis_size(axes, reading):
        perm = tuple(tuple(index % size for index in pair) for pair in perm)
        # Up to 0.10, shards are counted in the mesh's order however the axes are listed.
        if not raw.params.get("as_listed"):
            axes = tuple(axis for axis in reading.axis_sizes if axis in axes)
    raw.params |= {"axes": axes, "perm": perm}
    return emit_as("ppermute", builder, raw, ["as_listed"])


def _all_gather(to: str, builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    size = _take_members(raw, reading)
    raw.params |= {"axis": take(raw, "all_gather_dimension"), "size": size, "to": to}
    return emit_as("all_gather", builder, raw)


def _reduce_scatter(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    size = _take_members(raw, reading)
    raw.params |= {"axis": take(raw, "scatter_dimension"), "size": size}
    return emit_as("psum_scatter", builder, raw)


def _all_to_all(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    raw.params["size"] = _take_members(raw, reading) or _growth(raw)
    return emit_as("all_to_all", builder, raw, ["tiled"])


def _growth(raw: RawEqn) -> int:
    """The size of an axis that the program does not bind, as far as the result's shape shows it."""
    require(len(raw.inputs) == len(raw.declared) == 1, "all_to_all takes one operand")
    if raw.declared[0] is None:
        raise CannotExpress("the size of its axis is not known", "Give the size of the named axis.")
    shapes = zip(raw.inputs[0].type.shape, raw.declared[0].shape)
    return max([1, *(after // before for before, after in shapes if before)])


def _axis_index(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params["axes"] = as_names(_take_axes(raw))
    return emit_as("axis_index", builder, raw)


def _one_sided(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params["axes"] = as_names(_take_axes(raw))
    if raw.primitive == "precv":
        raw.params["type"] = raw.declared[0] if raw.declared else None
    return emit_as(raw.primitive, builder, raw, ["out_shape"])


TRANSLATIONS: dict[str, Translation] = {
    **named_maps.TRANSLATIONS,
    # Which of these a call of `lax.psum` makes follows from the type of its operand.
    "psum_invariant": partial(_all_reduce, "psum"),
    **{
        prefix + op: partial(_all_reduce, op) for op in _POSITIONAL for prefix in ("", "unreduced_")
    },
    **dict.fromkeys(
        ("pvary", "reduced_vary_cast", "reduced_vary_cast_p"), partial(_cast, "varying")
    ),
    **dict.fromkeys(("vary_unreduced_cast", "vary_unreduced_cast_p"), partial(_cast, "unreduced")),
    "preduced": partial(_cast, "reduced"),
    "pbroadcast": _pbroadcast,
    "ppermute": _ppermute,
    "all_gather": partial(_all_gather, "varying"),
    "all_gather_invariant": partial(_all_gather, "invarying"),
    "all_gather_reduced": partial(_all_gather, "reduced"),
    "reduce_scatter": _reduce_scatter,
    "unreduced_reduce_scatter": _reduce_scatter,
    "all_to_all": _all_to_all,
    "axis_index": _axis_index,
    **dict.fromkeys(("psend", "precv"), _one_sided),
}
