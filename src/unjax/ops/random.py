"""PRNG keys and random bits. The operations take whole arrays of keys."""

from typing import Any

from unjax.ir import DType, Shape, Type, dtypes
from unjax.ops import spec
from unjax.ops.elementwise import broadcast_shape, shared_dtype
from unjax.ops.shape import OUT_SHARDING
from unjax.ops.spec import Default, Op, require


def _key_type(value: Any) -> DType:
    dtype = spec.dtype(value)
    require(dtype.kind == "k", f"{dtype} is not a type of key")
    return dtype


def _seed(seeds: Type, *, impl: DType) -> Type:
    shared_dtype([seeds], "iu")
    return Type(impl, seeds.shape)


def _wrap(data: Type, *, impl: DType) -> Type:
    rank = data.ndim - len(impl.key_shape)
    fits = data.dtype is dtypes.U32 and data.shape[rank:] == impl.key_shape
    require(fits, f"it is not the data of a {impl}")
    return Type(impl, data.shape[:rank])


def _unwrap(keys: Type) -> Type:
    shared_dtype([keys], "k")
    return Type(dtypes.U32, keys.storage_shape)


def _split(keys: Type, *, shape: Shape, **_: Any) -> Type:
    return Type(shared_dtype([keys], "k"), keys.shape + shape)


def _fold_in(keys: Type, data: Type) -> Type:
    shared_dtype([data], "iu")
    return Type(shared_dtype([keys], "k"), broadcast_shape([keys, data]))


def _bits(keys: Type, *, bit_width: int, shape: Shape, num_streams: int, **_: Any) -> list[Type]:
    require(bit_width in (8, 16, 32, 64), "the width must be 8, 16, 32 or 64")
    require(num_streams in (1, 2, 4), "there must be 1, 2 or 4 streams")
    return [Type(dtypes.unsigned(bit_width), _split(keys, shape=shape).shape)] * num_streams


def _sampler(keys: Type, parameter: Type, *, dtype: DType | None = None, **_: Any) -> Type:
    shared_dtype([keys], "k")
    shared_dtype([parameter], "f")
    require(parameter.shape[: keys.ndim] == keys.shape, "the keys do not lead the parameter's axes")
    return Type(dtype or parameter.dtype, parameter.shape)


def _threefry(key0: Type, key1: Type, count0: Type, count1: Type) -> list[Type]:
    operands = [key0, key1, count0, count1]
    require(shared_dtype(operands) is dtypes.U32, "the operands must be uint32")
    return [Type(dtypes.U32, broadcast_shape(operands))] * 2


def _iota_halves(*, shape: Shape, **_: Any) -> list[Type]:
    return [Type(dtypes.U32, shape)] * 2


def _bit_generator(state: Type, *, shape: Shape, dtype: DType, **_: Any) -> list[Type]:
    require(state.dtype.kind == "u" and state.nbytes == 16, "the state must hold 128 bits")
    require(dtype.kind == "u", "the bits must be unsigned")
    return [state.plain(), Type(dtype, shape)]


def _uniform(low: Type, high: Type, *, shape: Shape) -> Type:
    require(low.ndim == high.ndim == 0, "the bounds must be scalars")
    return Type(shared_dtype([low, high], "iuf"), shape)


# `jax_threefry_partitionable` where the equation was traced. It changes the bits.
_MODE = {"partitionable": spec.on, **OUT_SHARDING}

_SAMPLER = {**_MODE, "changed_flag": spec.optional(spec.text)}  # One that only JAX can follow.

OPS = [
    Op("random_seed", _seed, {"impl": _key_type}),
    Op("random_wrap", _wrap, {"impl": _key_type}),
    Op("random_unwrap", _unwrap),
    Op("random_split", _split, {"shape": spec.naturals, **_MODE}),
    Op("random_fold_in", _fold_in),
    Op(
        "random_bits",
        _bits,
        {
            "bit_width": spec.positive,
            "shape": spec.naturals,
            "num_streams": Default(spec.positive, 1),
            # Before JAX 0.12.2, threefry that is not partitionable split its key for two streams.
            "splits_for_streams": spec.off,
            **_MODE,
        },
    ),
    Op("random_gamma", _sampler, {"log_space": spec.off, **_SAMPLER}),
    Op("random_poisson", _sampler, {"dtype": spec.dtype, **_SAMPLER}),
    Op("threefry2x32", _threefry),
    # The high and the low half of each element's 64-bit flat position.
    Op("iota_2x32_shape", _iota_halves, {"shape": spec.naturals, **OUT_SHARDING}),
    Op(
        "rng_bit_generator",
        _bit_generator,
        {
            "shape": spec.naturals,
            "dtype": spec.dtype,
            "algorithm": spec.choice("rng_default", "rng_three_fry", "rng_philox"),
            **OUT_SHARDING,
        },
    ),
    # Draws from XLA's own hidden state.
    Op("rng_uniform", _uniform, {"shape": spec.naturals}, effectful=True),
]
