"""The usual operations of JAX's default generator, each as one step on the data of its keys.

random_split(key)   ->   random_wrap(threefry[split](random_unwrap(key)))
"""

from typing import Any

from unjax.decompose.value import Value, emit, formulas
from unjax.ir import DType, Shape, Type, dtypes
from unjax.ir.dtypes import THREEFRY_KEY, U32
from unjax.ops.elementwise import broadcast_shape


def _keys(kind: str, *operands: Value, of_shape: Shape, **attrs: Any) -> Value:
    data = emit("threefry", *operands, kind=kind, type=Type(U32, (*of_shape, 2)), **attrs)
    return emit("random_wrap", data, impl=THREEFRY_KEY)


def _seed(seeds: Value, *, impl: DType) -> Value | None:
    return _keys("key", seeds, of_shape=seeds.shape) if impl is THREEFRY_KEY else None


def _split(keys: Value, *, shape: Shape, partitionable: bool, **_: Any) -> Value | None:
    if keys.dtype is not THREEFRY_KEY or not partitionable:
        return None
    return _keys("split", emit("random_unwrap", keys), of_shape=keys.shape + shape, shape=shape)


def _fold_in(keys: Value, data: Value) -> Value | None:
    if keys.dtype is not THREEFRY_KEY:
        return None
    shape = broadcast_shape([keys.type, data.type])
    return _keys("fold_in", emit("random_unwrap", keys), data, of_shape=shape)


def _bits(keys: Value, *, bit_width: int, shape: Shape, **mode: Any) -> Value | None:
    if keys.dtype is not THREEFRY_KEY or not mode["partitionable"] or mode["num_streams"] != 1:
        return None
    kind, dtype = ("bits64", dtypes.U64) if bit_width == 64 else ("bits", U32)
    data, type = emit("random_unwrap", keys), Type(dtype, keys.shape + shape)
    bits = emit("threefry", data, kind=kind, shape=shape, type=type)
    return bits.astype(dtypes.unsigned(bit_width))


DECOMPOSITIONS = formulas(
    {"random_seed": _seed, "random_split": _split, "random_fold_in": _fold_in, "random_bits": _bits}
)
