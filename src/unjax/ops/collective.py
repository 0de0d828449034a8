"""`shard_map`, `vmap` over a named axis, and collectives such as `psum` along such axes."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Block, Type, dtypes
from unjax.ops.control import body_types
from unjax.ops.shape import resized, without
from unjax.ops.sharding import ANNOTATIONS, TUNED_CALLS, Mesh, Spec, mesh, names, spec
from unjax.ops.spec import (
    Default,
    Kind,
    Op,
    block,
    choice,
    natural,
    naturals,
    off,
    on,
    optional,
    positive,
    require,
    require_axes,
    require_types,
    text,
    tuple_of,
    value_type,
)

Groups = tuple[tuple[int, ...], ...]


def _groups(value: Any) -> Groups:
    groups: Groups = tuple_of(naturals)(value)
    members = sorted(index for group in groups for index in group)
    covering = all(groups) and members and members == list(range(len(members)))
    require(covering, "groups must hold each index of the axis once")
    return groups


def _permutation(value: Any) -> Groups:
    pairs: Groups = tuple_of(tuple_of(natural, 2))(value)
    distinct = all(len(set(side)) == len(pairs) for side in zip(*pairs))
    require(distinct, "sources and destinations must each be distinct")
    return pairs


def _axes(value: Any) -> tuple[str, ...]:
    axes: tuple[str, ...] = names(value)
    require(axes and len(set(axes)) == len(axes), "expected one or more distinct axis names")
    return axes


def _inserted(x: Type, axis: int, size: int) -> Type:
    require_axes([axis], x.ndim + 1)
    return Type(x.dtype, (*x.shape[:axis], size, *x.shape[axis:]))


def _divided(x: Type, axis: int, parts: int) -> Type:
    require_axes([axis], x.ndim)
    require(x.shape[axis] % parts == 0, f"axis {axis} of {x} does not split into {parts} parts")
    return Type(x.dtype, resized(x.shape, axis, x.shape[axis] // parts))


def _multiplied(x: Type, axis: int, parts: int) -> Type:
    require_axes([axis], x.ndim)
    return Type(x.dtype, resized(x.shape, axis, x.shape[axis] * parts))


def _removed(x: Type, axis: int, size: int) -> Type:
    require_axes([axis], x.ndim)
    require(x.shape[axis] == size, f"axis {axis} of {x} should have size {size}")
    return Type(x.dtype, without(x.shape, (axis,)))


def _same(x: Type, **_: Any) -> Type:
    return x.plain()


def _all_gather(x: Type, *, axis: int, size: int, tiled: bool, **_: Any) -> Type:
    return (_multiplied if tiled else _inserted)(x, axis, size)


def _reduce_scatter(x: Type, *, axis: int, size: int, tiled: bool, **_: Any) -> Type:
    return (_divided if tiled else _removed)(x, axis, size)


def _all_to_all(x: Type, *, split_axis: int, concat_axis: int, size: int, **_: Any) -> Type:
    return _multiplied(_divided(x, split_axis, size), concat_axis, size)


def shard_type(whole: Type, mesh: Mesh, spec: Spec) -> Type:
    """The type of one shard."""
    part = whole.plain()
    for axis, split in enumerate(spec.dims):
        part = _divided(part, axis, mesh.size_along(split or ()))
    return part._replace(ref=whole.ref)


def _whole_type(part: Type, mesh: Mesh, spec: Spec) -> Type:
    for axis, split in enumerate(spec.dims):
        part = _multiplied(part, axis, mesh.size_along(split or ()))
    return part.plain()


def _shard_map(
    *operands: Type,
    body: Block,
    mesh: Mesh,
    axes: tuple[str, ...],
    in_specs: tuple[Spec, ...],
    out_specs: tuple[Spec, ...],
    **_: Any,
) -> list[Type]:
    counts = len(in_specs) == len(operands) and len(out_specs) == len(body.results)
    require(counts, "each operand and each result needs one spec")
    mesh.size_along(axes)
    for given in in_specs + out_specs:
        require(set(given.axes) <= set(axes), f"a spec names an axis that is not among {axes}")
    shards = [shard_type(whole, mesh, given) for whole, given in zip(operands, in_specs)]
    require_types(body.param_types, shards, "the shards")
    return [_whole_type(part, mesh, given) for part, given in zip(body.result_types, out_specs)]


def slice_types(operands: Sequence[Type], in_axes: Sequence[int | None], size: int) -> list[Type]:
    """The types that the body of a `named_map` takes."""
    require(len(in_axes) == len(operands), "each operand needs one mapped axis, or None")
    return [
        x.plain() if axis is None else _removed(x, axis, size) for x, axis in zip(operands, in_axes)
    ]


def _named_map(
    *operands: Type,
    body: Block,
    size: int,
    in_axes: tuple[int | None, ...],
    out_axes: tuple[int | None, ...],
    **_: Any,
) -> list[Type]:
    require_types(body.param_types, slice_types(operands, in_axes, size), "the slices")
    require(len(out_axes) == len(body.results), "each result needs one mapped axis, or None")
    return [
        x.plain() if axis is None else _inserted(x, axis, size)
        for x, axis in zip(body.result_types, out_axes)
    ]


_GROUPED: dict[str, Kind | Default] = {"axes": _axes, "groups": optional(_groups)}
_ONE_SIDED: dict[str, Kind | Default] = {"axes": _axes, "perm": _permutation}
_mapped_axes = tuple_of(optional(natural).kind)

# Each runs along the named `axes`. Where it has a `size`, that many shards take part.
COLLECTIVES = [
    *(Op(name, _same, _GROUPED) for name in ("psum", "pmean", "pmax", "pmin")),
    Op("ppermute", _same, {"axes": _axes, "perm": _permutation}),
    Op("pbroadcast", _same, {"axes": _axes, "source": natural}),
    Op(
        "all_gather",
        _all_gather,
        {
            **_GROUPED,
            "axis": natural,
            "size": positive,
            "tiled": off,
            "to": Default(choice("varying", "invarying", "reduced"), "varying"),
        },
    ),
    Op(
        "psum_scatter",
        _reduce_scatter,
        # With `start` it is asynchronous, and only `done` takes its result.
        {**_GROUPED, "axis": natural, "size": positive, "tiled": off, "start": off},
    ),
    Op(  # Always tiled: JAX reshapes around it for the other form.
        "all_to_all",
        _all_to_all,
        {**_GROUPED, "split_axis": natural, "concat_axis": natural, "size": positive},
    ),
    Op("axis_index", lambda *, axes: Type(dtypes.I32), {"axes": _axes}),
]

OPS = [
    *ANNOTATIONS,
    *TUNED_CALLS,
    *COLLECTIVES,
    Op("done", _same),
    Op("psend", lambda x, **_: Type(dtypes.TOKEN), _ONE_SIDED, effectful=True),
    Op(
        "precv",
        lambda token, *, type, **_: type,
        {**_ONE_SIDED, "type": value_type},
        effectful=True,
    ),
    Op(  # A call whose `callbacks`, by keyword, tell XLA how to divide it among devices.
        "custom_partitioning",
        body_types,
        {
            "body": block,
            "name": text,
            "callbacks": tuple_of(tuple_of(lambda item: item, 2)),
            "settings": Default(tuple_of(tuple_of(lambda item: item, 2)), ()),  # Literals.
        },
    ),
    # Changes only how JAX's types say that the shards of a value relate.
    Op("pcast", _same, {"axes": _axes, "to": choice("varying", "reduced", "unreduced")}),
    Op(
        "shard_map",
        _shard_map,
        {
            "body": block,
            "mesh": mesh,
            "axes": _axes,  # Those of the mesh that the body sees.
            "in_specs": tuple_of(spec),
            "out_specs": tuple_of(spec),
            "check_vma": on,
        },
    ),
    Op(  # `vmap` with an axis name, which needs no devices.
        "named_map",
        _named_map,
        {
            "body": block,
            "axis_name": text,
            "size": positive,
            "in_axes": _mapped_axes,
            "out_axes": _mapped_axes,
        },
    ),
]

# The compiler is to see as many collectives as were written. The gradient of a cast is one too.
NEVER_MERGED = frozenset((*(op.name for op in COLLECTIVES), "pcast", "shard_map")) - {"axis_index"}
