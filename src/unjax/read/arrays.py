"""Translates the array primitives whose parameters or meaning differ from the IR's operation.

reshape[new_sizes=(6,) dimensions=(1, 0)] x   ->   reshape(transpose(x, (1, 0)), (6,))
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from unjax.errors import CannotExpress, IllTypedError
from unjax.ir import Atom, Const, DType, Type, dtypes
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.elementwise import ROWS
from unjax.ops.spec import require
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import REPORT, Reading, Translation, as_op, emit_as, take, take_body

_GATHER_FIELDS = ("offset_dims", "collapsed_slice_dims", "start_index_map")
_SCATTER_FIELDS = ("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")
_CONV_FIELDS = ("lhs_spec", "rhs_spec", "out_spec")


def _operand(raw: RawEqn) -> Atom:
    require(raw.inputs, f"{raw.primitive} has no operand")
    return raw.inputs[0]


def _fields(value: Any, names: Sequence[str]) -> dict[str, Any]:
    """The fields of a named tuple, whether they were given by position or by name."""
    require(isinstance(value, Struct | tuple), "the dimension numbers are not a tuple")
    if isinstance(value, Struct):
        return {**dict(zip(names, value.args)), **value.fields}
    return dict(zip(names, value))


def _identity(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    return [_operand(raw)]


def _tie(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == 2, "tie takes two operands")
    return raw.inputs[1:]


def _dce_sink(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    reading.warn(
        f"{raw.origin.place}: `lax.dce_sink` is left out, with the work that only it uses."
    )
    return []


def _zeros(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    """Arrays with unspecified contents. JAX fills them with zeros on a CPU."""
    require(len(raw.declared) == 1 and raw.declared[0], f"{raw.primitive} needs a printed type")
    assert raw.declared[0] is not None
    dtype, shape = raw.declared[0].dtype, raw.declared[0].shape
    zero = Const.of(np.zeros(dtype.key_shape), dtype)
    return [builder.emit("broadcast_in_dim", zero, shape=shape)]


def _mul(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if (dtype := raw.params.pop("out_dtype", None)) is not None:
        raw.inputs = [builder.emit("convert_element_type", x, new_dtype=dtype) for x in raw.inputs]
    return emit_as("mul", builder, raw)


def _tunable(op: str, builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if isinstance(accuracy := raw.params.get("accuracy"), Struct):
        raw.params["accuracy"] = tuple(accuracy.fields.get(k, 0) for k in ("atol", "rtol", "ulps"))
    return emit_as(op, builder, raw)


def _reshape(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if (order := raw.params.pop("dimensions", None)) is not None:
        raw.inputs = [builder.emit("transpose", *raw.inputs, permutation=order)]
    return emit_as("reshape", builder, raw)


def _slice(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if raw.params.get("strides") is None:
        raw.params["strides"] = (1,) * _operand(raw).type.ndim
    return emit_as("slice", builder, raw)


def _with_axes(keys: Sequence[str], builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    """Counts axes from the front; an axis that is not printed is the last."""
    rank = _operand(raw).type.ndim
    for key in keys:
        axis = spec.integer(raw.params.get(key, -1))
        raw.params[key] = axis + rank if axis < 0 else axis
    return emit_as(raw.primitive, builder, raw)


def _take_mode(raw: RawEqn) -> str:
    mode = spec.text(raw.params.pop("mode", None) or "promise_in_bounds").lower()
    return {"fill_or_drop": "fill", "one_hot": "promise_in_bounds"}.get(mode, mode)


def default_fill(dtype: DType) -> Const:
    """What a gather gives out of range when the user names no value."""
    if dtype.is_inexact:
        return Const.of(np.nan, dtype)
    if dtype.kind == "k":
        return Const.of(np.full(dtype.key_shape, 2**32 - 1), dtype)
    return Const.of(dtype.limits[0] if dtype.kind == "i" else dtype.limits[1], dtype)


def _fill(value: Any, dtype: DType) -> Const:
    if value is None or (dtype.kind == "k" and not isinstance(value, Const)):
        return default_fill(dtype)
    if isinstance(value, Const):
        value = value.value
    require(isinstance(value, int | float | complex | np.ndarray), "the fill is not a number")
    try:
        with np.errstate(all="ignore"):
            return Const.of(np.asarray(value).astype(dtype.numpy), dtype)
    except (OverflowError, TypeError) as error:
        raise IllTypedError(f"the fill does not fit in {dtype}") from error


def _gather(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params |= _fields(take(raw, "dimension_numbers"), _GATHER_FIELDS)
    mode, fill = _take_mode(raw), raw.params.pop("fill_value", None)
    raw.params["mode"] = mode
    if mode == "fill":
        raw.params["fill_value"] = _fill(fill, _operand(raw).type.dtype)
    return emit_as("gather", builder, raw)


def _scatter(combine: str, builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params |= _fields(take(raw, "dimension_numbers"), _SCATTER_FIELDS)
    raw.params |= {"combine": combine, "mode": _take_mode(raw)}
    if combine == "set" and raw.params.get("update_jaxpr") is not None:
        _require_no_consts(raw, "update_consts")
        body = take_body(raw, "update_jaxpr").build([Type(_operand(raw).type.dtype)] * 2)
        if body.results != body.params[1:]:
            raw.params |= {"combine": "apply", "apply": body}
    return emit_as("scatter", builder, raw, ["update_jaxpr", "update_consts"])


def _require_no_consts(raw: RawEqn, key: str) -> None:
    if raw.params.pop(key, ()):
        raise CannotExpress("its function closes over an array", "Use a Python number there.")


def _reducer(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    _require_no_consts(raw, "consts")
    scalars = [Type(x.type.dtype) for x in raw.inputs[: len(raw.inputs) // 2]]
    raw.params["body"] = take_body(raw, "jaxpr").build(scalars * 2)
    return emit_as(raw.primitive, builder, raw, ["computation"])


_ALGORITHM_FIELDS = (
    "lhs_precision_type",
    "rhs_precision_type",
    "accumulation_type",
    "lhs_component_count",
    "rhs_component_count",
    "num_primitive_operations",
    "allow_imprecise_accumulation",
)


def _product(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    precision = raw.params.get("precision")
    if isinstance(precision, Struct):
        raw.params["precision"] = tuple(_fields(precision, _ALGORITHM_FIELDS).values())
    elif precision in ("DEFAULT", "HIGH", "HIGHEST"):
        raw.params["precision"] = (precision, precision)
    return emit_as(raw.primitive, builder, raw)


def _dot_axes(numbers: Any) -> dict[str, Any]:
    contracting, batch = spec.tuple_of(spec.tuple_of(spec.naturals, 2), 2)(numbers)
    names = ("lhs_contracting", "rhs_contracting", "lhs_batch", "rhs_batch")
    return dict(zip(names, contracting + batch))


def _dot_general(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    raw.params |= _dot_axes(take(raw, "dimension_numbers"))
    return _product(builder, raw, reading)


def _drop_unset(raw: RawEqn, *keys: str) -> None:
    for key in keys:
        if raw.params.pop(key, None) not in (None, False):
            raise CannotExpress(f"its parameter {key} is set", REPORT)


def _ragged_dot(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    names = ("dot_dimension_numbers", "lhs_ragged_dimensions", "rhs_group_dimensions")
    fields = _fields(take(raw, "ragged_dot_dimension_numbers"), names)
    numbers, ragged, group = (fields.get(name) for name in names)
    (lhs_ragged,) = spec.tuple_of(spec.natural, 1)(ragged)
    raw.params |= {**_dot_axes(numbers), "lhs_ragged": lhs_ragged, "rhs_group": group}
    _drop_unset(raw, "group_offset")
    return _product(builder, raw, reading)


def _conv(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    raw.params |= _fields(take(raw, "dimension_numbers"), _CONV_FIELDS)
    return _product(builder, raw, reading)


def _schur(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    _drop_unset(raw, "sort_eig_vals", "select_callable")
    return emit_as("schur", builder, raw)


def _keyed(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    impl = take(raw, "impl")
    tag = impl.fields.get("tag") if isinstance(impl, Struct) else impl
    dtype = dtypes.find(f"key<{tag}>") or dtypes.find(str(tag))
    if dtype is None:
        raise CannotExpress("its generator is not one of JAX's own", "Use `jax.random.key(seed)`.")
    raw.params["impl"] = dtype
    return emit_as(raw.primitive, builder, raw)


_PARTITIONABLE_SINCE = (0, 5)


def _draw(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """A live equation knows its threefry mode; a printed one does not."""
    if "partitionable" not in raw.params:
        if reading.jax_version is None:
            reading.warn(
                "the text does not say which threefry mode made its random bits; assuming that of "
                "JAX 0.5 and later. State the release with `jax_version=` or `--jax-version`."
            )
        version = reading.jax_version or _PARTITIONABLE_SINCE
        raw.params["partitionable"] = version >= _PARTITIONABLE_SINCE
    return emit_as(raw.primitive, builder, raw)


DRAWS = ("random_split", "random_bits", "random_gamma", "random_poisson")

TRANSLATIONS: dict[str, Translation] = {
    **{row.name: partial(_tunable, row.name) for row in ROWS if row.tunable},
    **dict.fromkeys(("copy", "stage", "random_clone"), _identity),
    **dict.fromkeys(("empty", "empty2", "zeros_like"), _zeros),
    "tie": _tie,
    "dce_sink": _dce_sink,
    "add_any": as_op("add"),
    "mul": _mul,
    "conj": as_op("conj", "input_dtype", "_input_dtype"),
    "convert_element_type": as_op("convert_element_type", "weak_type"),
    "reshape": _reshape,
    "slice": _slice,
    "gather": _gather,
    "scatter": partial(_scatter, "set"),
    **{f"scatter-{name}": partial(_scatter, name) for name in ("add", "sub", "mul", "min", "max")},
    "reduce": _reducer,
    "reduce_window": _reducer,
    "top_k": partial(_with_axes, ["axis"]),
    "approx_top_k": partial(_with_axes, ["reduction_dimension"]),
    "dot_general": _dot_general,
    "ragged_dot_general": _ragged_dot,
    "conv_general_dilated": _conv,
    "qr": as_op("qr", "use_magma"),
    "schur": _schur,
    "random_seed": _keyed,
    "random_wrap": _keyed,
    **dict.fromkeys(DRAWS, _draw),
}
