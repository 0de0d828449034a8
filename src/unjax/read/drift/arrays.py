"""Updates the old forms of array primitives.

select p a b   ->   select_n p b a
"""

from collections.abc import Sequence
from functools import partial

from unjax.ir import Atom, Const, Type, dtypes
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.spec import require
from unjax.read.drift.parallel import imply_out_sharding
from unjax.read.drift.rules import Replacement, Update
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, take


def _operands(raw: RawEqn, count: int) -> Sequence[Atom]:
    require(len(raw.inputs) == count, f"{raw.primitive} takes {count} operands")
    return raw.inputs


def _result_type(raw: RawEqn) -> Type:
    stated = raw.declared[0] if len(raw.declared) == 1 else None
    require(stated, f"{raw.primitive} takes its shape from one printed result type")
    assert stated is not None
    return stated


def _tie_in(raw: RawEqn) -> None:
    """`tie_in x y` is y: it only made a constant depend on a tracer."""
    raw.primitive, raw.inputs = "copy", _operands(raw, 2)[1:]


def _select(raw: RawEqn) -> None:
    which, on_true, on_false = _operands(raw, 3)
    raw.primitive, raw.inputs = "select_n", [which, on_false, on_true]


def _broadcast(raw: RawEqn) -> None:
    (operand,), sizes = _operands(raw, 1), spec.naturals(take(raw, "sizes"))
    shape = sizes + operand.type.shape
    raw.primitive = "broadcast_in_dim"
    raw.params |= {"shape": shape, "broadcast_dimensions": tuple(range(len(sizes), len(shape)))}


def _shape_from_result(operands: int, raw: RawEqn) -> None:
    """The shape is left out, or has None for each dynamic size, which is then an operand."""
    shape = raw.params.get("shape")
    if shape is None or (isinstance(shape, tuple) and None in shape):
        raw.params["shape"] = _result_type(raw).shape
        if shape is not None:
            raw.inputs = raw.inputs[:operands]
    imply_out_sharding(raw)


def _dim_as_value(raw: RawEqn) -> None:
    """A symbolic size is a number once the user has given the shapes."""
    dtype = raw.params["dtype"] = _result_type(raw).dtype
    if type(size := raw.params.get("dim")) is int:
        raw.primitive, raw.inputs = "copy", [Const.of(size, dtype)]


def _dot(raw: RawEqn) -> None:
    left, _right = _operands(raw, 2)
    raw.primitive = "dot_general"
    raw.params["dimension_numbers"] = (((left.type.ndim - 1,), (0,)), ((), ()))


def _dot_general(raw: RawEqn) -> None:
    if (algorithm := raw.params.pop("algorithm", None)) is not None:
        raw.params["precision"] = algorithm
    if raw.params.get("transpose_algorithm") is None:
        raw.params.pop("transpose_algorithm", None)
    imply_out_sharding(raw)


def _window(raw: RawEqn) -> None:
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


def _zeros_like(raw: RawEqn) -> None:
    raw.declared = [stated or x.type.plain() for stated, x in zip(raw.declared, _operands(raw, 1))]


def _random_split(raw: RawEqn) -> None:
    if "count" in raw.params:
        raw.params["shape"] = (raw.params.pop("count"),)


def _random_gamma(builder: Builder, raw: RawEqn, _: Reading) -> None:
    """It took the data of threefry keys, before keys had a type of their own."""
    key, shape = _operands(raw, 2)
    if key.type.dtype is dtypes.U32 and "prng_impl" not in raw.params:
        raw.inputs = [builder.emit("random_wrap", key, impl=dtypes.THREEFRY_KEY), shape]


_WINDOWED = ("reduce_window", "reduce_window_sum", "reduce_window_max", "reduce_window_min")

UPDATES: dict[str, Update] = {
    "tie_in": _tie_in,
    "select": _select,
    "broadcast": _broadcast,
    "broadcast_in_dim": partial(_shape_from_result, 1),
    "iota": partial(_shape_from_result, 0),
    "dim_as_value": _dim_as_value,
    "dot": _dot,
    "dot_general": _dot_general,
    **dict.fromkeys((*_WINDOWED, "select_and_scatter_add", "select_and_gather_add"), _window),
    "zeros_like": _zeros_like,
    "random_split": _random_split,
}
REPLACEMENTS: dict[str, Replacement] = {"random_gamma": _random_gamma}
