"""What changed between JAX's releases: the one place that knows the earlier forms.

Rules look at which parameters are present, never at a version number, so they serve live jaxprs
and texts alike. The translations take `scan` with `num_consts` and `num_carry`. The generations of
`shard_map`, `pmap`, `xmap` and the collectives differ in meaning too, and each has a translation
of its own.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Const, Type, dtypes
from unjax.ops import spec
from unjax.ops.builder import Builder, build_block
from unjax.ops.spec import require
from unjax.read.raw import Body, RawEqn, Struct
from unjax.read.reading import Reading, take, take_body

_RENAMED = {
    "pjit": "jit",
    "xla_call": "jit",
    "named_call": "call",
    "checkpoint": "remat2",
    "remat_call": "remat2",
    "custom_jvp_call_jaxpr": "custom_jvp_call",
    "custom_vjp_call_jaxpr": "custom_vjp_call",
    "sort_key_val": "sort",
    "id": "copy",
}
_RENAMED_PARAMETERS = {
    "xla_call": {"call_jaxpr": "jaxpr"},
    "remat_call": {"call_jaxpr": "jaxpr"},
    "custom_jvp_call_jaxpr": {"fun_jaxpr": "call_jaxpr"},
    "custom_vjp_call_jaxpr": {"fun_jaxpr": "call_jaxpr"},
    "dot_general": {"out_type": "out_sharding"},
}
# These only repeated what the operands' types say, or chose a device.
_DROPPED_PARAMETERS = {
    "xla_call": ("backend", "device", "device_assignment"),
    "remat_call": ("concrete", "name"),
    "convert_element_type": ("old_dtype",),
    "concatenate": ("operand_shapes",),
    "conv_general_dilated": ("lhs_shape", "rhs_shape"),
    "dynamic_update_slice": ("update_shape",),
    "reshape": ("old_sizes",),
    "tridiagonal_solve": ("m", "n", "ldb", "t"),
    **dict.fromkeys(("slice", "dynamic_slice", "gather"), ("operand_shape",)),
    **dict.fromkeys(("reduce_sum", "reduce_prod", "reduce_window_sum"), ("input_shape",)),
    **dict.fromkeys(("scatter", "scatter-add", "scatter-min", "scatter-max"), ("updates_shape",)),
}
# From Python 3.11 on, an integer enum prints as its number.
_NUMBERED = {
    "fft": ("fft_type", ("FFT", "IFFT", "RFFT", "IRFFT")),
    "round": ("rounding_method", ("AWAY_FROM_ZERO", "TO_NEAREST_EVEN")),
    "rng_bit_generator": ("algorithm", ("RNG_DEFAULT", "RNG_THREE_FRY", "RNG_PHILOX")),
}

# Brings an equation up to date in place, or else emits it and returns its results.
_Rule = Callable[[RawEqn, Builder, Reading], Sequence[Atom] | None]


def modernize(raw: RawEqn, builder: Builder, reading: Reading) -> RawEqn | Sequence[Atom]:
    """The equation in today's form, or the results of a retired one that was emitted here."""
    primitive, params = raw.primitive, raw.params
    if primitive not in _AFFECTED:
        return raw
    for key in _DROPPED_PARAMETERS.get(primitive, ()):
        params.pop(key, None)
    for old, new in _RENAMED_PARAMETERS.get(primitive, {}).items():
        if old in params:
            params[new] = params.pop(old)
    if primitive in _NUMBERED:
        key, members = _NUMBERED[primitive]
        if type(params.get(key)) is int and 0 <= params[key] < len(members):
            params[key] = members[params[key]]
    raw.primitive = _RENAMED.get(primitive, primitive)
    results = _RULES[primitive](raw, builder, reading) if primitive in _RULES else None
    return raw if results is None else results


def knows(primitive: str) -> bool:
    return primitive in _AFFECTED


def predates_partitionable_threefry(primitive: str, params: Mapping[str, Any]) -> bool:
    """Whether only a release before 0.5 prints this, so that its random bits are the old ones."""
    if primitive == "broadcast_in_dim":
        return "shape" in params and "sharding" not in params
    return primitive in ("xla_call", "xmap") or (primitive == "random_split" and "count" in params)


def _operands(raw: RawEqn, count: int) -> Sequence[Atom]:
    require(len(raw.inputs) == count, f"{raw.primitive} takes {count} operands")
    return raw.inputs


def _result_type(raw: RawEqn) -> Type:
    stated = raw.declared[0] if len(raw.declared) == 1 else None
    require(stated, f"{raw.primitive} takes its shape from one printed result type")
    assert stated is not None
    return stated


def _tie_in(raw: RawEqn, *_: object) -> Sequence[Atom]:
    """It only made a constant depend on a tracer."""
    return _operands(raw, 2)[1:]


def _select(raw: RawEqn, *_: object) -> None:
    which, on_true, on_false = _operands(raw, 3)
    raw.primitive, raw.inputs = "select_n", [which, on_false, on_true]


def _broadcast(raw: RawEqn, *_: object) -> None:
    (operand,), sizes = _operands(raw, 1), spec.naturals(take(raw, "sizes"))
    shape = sizes + operand.type.shape
    raw.primitive = "broadcast_in_dim"
    raw.params |= {"shape": shape, "broadcast_dimensions": tuple(range(len(sizes), len(shape)))}


def _shape_from_result(operands: int, raw: RawEqn, *_: object) -> None:
    """The shape is left out, or has None for each dynamic size, which is then an operand."""
    shape = raw.params.get("shape")
    if shape is None or (isinstance(shape, tuple) and None in shape):
        raw.params["shape"] = _result_type(raw).shape
        if shape is not None:
            raw.inputs = raw.inputs[:operands]


def _dim_as_value(raw: RawEqn, *_: object) -> Sequence[Atom] | None:
    """A symbolic size is a number once the user has given the shapes."""
    if type(size := raw.params.get("dim")) is not int:
        return None
    return [Const.of(size, _result_type(raw).dtype)]


def _dot(raw: RawEqn, *_: object) -> None:
    left, _right = _operands(raw, 2)
    raw.primitive = "dot_general"
    raw.params["dimension_numbers"] = (((left.type.ndim - 1,), (0,)), ((), ()))


def _dot_general(raw: RawEqn, *_: object) -> None:
    if (algorithm := raw.params.pop("algorithm", None)) is not None:
        raw.params["precision"] = algorithm
    if raw.params.get("transpose_algorithm") is None:
        raw.params.pop("transpose_algorithm", None)


def _window(raw: RawEqn, *_: object) -> None:
    """At first a window had no dilation, and its padding was a word."""
    params = raw.params
    sizes = spec.positives(params.get("window_dimensions"))
    if raw.primitive != "select_and_scatter_add":
        params.setdefault("base_dilation", (1,) * len(sizes))
        params.setdefault("window_dilation", (1,) * len(sizes))
    if params.get("padding") == "VALID":
        params["padding"] = ((0, 0),) * len(sizes)
    elif params.get("padding") == "SAME" and raw.inputs:
        operand = raw.inputs[0 if raw.primitive == "reduce_window" else -1]
        axes = zip(operand.type.shape, sizes, spec.positives(params.get("window_strides")))
        totals = [max((-(-n // stride) - 1) * stride + size - n, 0) for n, size, stride in axes]
        params["padding"] = tuple((total // 2, total - total // 2) for total in totals)


def _random_split(raw: RawEqn, *_: object) -> None:
    if "count" in raw.params:
        raw.params["shape"] = (raw.params.pop("count"),)


def _platform_index(raw: RawEqn, *_: object) -> None:
    if raw.params.pop("has_default", False):
        raw.params["platforms"] = (*spec.instance(tuple)(take(raw, "platforms")), None)


def _ppermute(raw: RawEqn, _: Builder, reading: Reading) -> None:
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


def _reshard(raw: RawEqn, *_: object) -> None:
    """Its target is no longer printed."""
    raw.params.setdefault("dst_sharding", None)


def _high_level(raw: RawEqn, *_: object) -> None:
    """`call_hi_primitive[_prim=Name[{...}]]` later prints as `Name[...]`."""
    primitive = raw.params.get("_prim")
    if not isinstance(primitive, Struct):
        return
    params = dict(primitive.fields)
    for mapping in primitive.args:
        pairs = spec.instance(Struct)(mapping).args
        params |= dict(spec.tuple_of(spec.tuple_of(lambda item: item, 2))(pairs))
    raw.primitive, raw.params = primitive.name, params
    _checkpoint_name(raw)


def _checkpoint_name(raw: RawEqn, *_: object) -> None:
    if raw.primitive == "CheckpointName":
        raw.primitive = "name"


def _scan(raw: RawEqn, *_: object) -> None:
    params = raw.params
    if "forward" in params:
        params["reverse"] = not spec.flag(params.pop("forward"))
    if isinstance(params.get("unroll"), bool):
        params["unroll"] = params.get("length") if params["unroll"] else 1
    if "ft_in" not in params:
        return
    # Ranks tell the split: a scanned array loses an axis in the body, and an output gains one.
    del params["ft_in"]
    params.pop("ft_out", None)
    body = spec.instance(Body)(params.get("jaxpr"))
    whole = _count_same_rank([atom.type for atom in raw.inputs], body.param_types)
    carry = _count_same_rank(raw.declared, body.result_types)
    params |= {"num_consts": whole - carry, "num_carry": carry}


def _count_same_rank(outer: Sequence[Type | None], inner: Sequence[Type | None]) -> int:
    if None in outer or None in inner:
        raise CannotExpress("its carry can only be told from printed types", "Print it with them.")
    return sum(a.ndim == b.ndim for a, b in zip(outer, inner) if a and b)


def _cond(raw: RawEqn, builder: Builder, _: Reading) -> Sequence[Atom] | None:
    """Two named branches; at first each had operands of its own, the true one's leading."""
    if "true_jaxpr" not in raw.params:
        return None
    on_true, on_false = take_body(raw, "true_jaxpr"), take_body(raw, "false_jaxpr")
    require(raw.inputs and raw.inputs[0].type.dtype is dtypes.BOOL, "cond needs a boolean first")
    types = [atom.type for atom in raw.inputs[1:]]
    split = len(on_true.param_types)
    separate = split + len(on_false.param_types) == len(types)
    parts = (slice(split, None), slice(split)) if separate else (slice(None), slice(None))
    branches = tuple(map(partial(_taking, types), (on_false, on_true), parts))
    return builder.emit_all("cond", raw.inputs, {"branches": branches}, raw.declared)


def _taking(types: list[Type], body: Body, part: slice) -> Block:
    """A block of all the operands that hands a part of them to `body`."""
    inner = body.build(types[part])
    return build_block(types, lambda builder, *params: builder.inline(inner, params[part]))


_WINDOWED = ("reduce_window", "reduce_window_sum", "reduce_window_max", "reduce_window_min")

_RULES: dict[str, _Rule] = {
    "tie_in": _tie_in,
    "select": _select,
    "broadcast": _broadcast,
    "broadcast_in_dim": partial(_shape_from_result, 1),
    "iota": partial(_shape_from_result, 0),
    "dim_as_value": _dim_as_value,
    "dot": _dot,
    "dot_general": _dot_general,
    **dict.fromkeys((*_WINDOWED, "select_and_scatter_add", "select_and_gather_add"), _window),
    "random_split": _random_split,
    "platform_index": _platform_index,
    "ppermute": _ppermute,
    "reshard": _reshard,
    "call_hi_primitive": _high_level,
    "CheckpointName": _checkpoint_name,
    "scan": _scan,
    "cond": _cond,
}
_AFFECTED = frozenset({*_RENAMED, *_RENAMED_PARAMETERS, *_DROPPED_PARAMETERS, *_NUMBERED, *_RULES})
