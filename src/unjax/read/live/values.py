"""Converts JAX's types, arrays and equation parameters to plain values that need no JAX."""

import enum
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend import core

from unjax.errors import CannotExpress, UnjaxError
from unjax.ir import Const, DType, Opaque, Type, dtypes
from unjax.read.live import internals, sharding
from unjax.read.live.sizes import read_size
from unjax.read.raw import Body, Struct


def is_semaphore(dtype: Any) -> bool:
    """Or a barrier: a count by which the parts of a kernel wait for each other."""
    return type(dtype).__name__.endswith(("Semaphore", "BarrierType"))


def read_dtype(dtype: Any) -> DType:
    if dtype == jax.dtypes.float0:
        return dtypes.FLOAT0
    if is_semaphore(dtype):
        return dtypes.I32
    found = dtypes.find(str(dtype) if internals.is_key_dtype(dtype) else getattr(dtype, "name", ""))
    if found is None:
        raise CannotExpress(f"its element type {dtype} is not supported")
    return found


@lru_cache(maxsize=4096)
def read_type(aval: Any) -> Type:
    if isinstance(aval, core.AbstractToken):
        return Type(dtypes.TOKEN)
    if type(aval).__name__ == "AbstractRefUnion":
        return Type(dtypes.U8, (0,), ref=True)  # Only its members have a shape.
    if hasattr(aval, "inner_aval"):
        is_pending = type(aval).__name__ == "AbstractFuture"  # It stands for its result.
        return read_type(aval.inner_aval)._replace(ref=not is_pending)
    if not isinstance(aval, jax.core.ShapedArray):
        raise CannotExpress(f"a value of type {aval} is not an array", "Pass arrays instead.")
    shape = tuple(map(read_size, aval.shape))
    return Type(read_dtype(aval.dtype), shape, False, aval.weak_type, *sharding.notes(aval))


def to_numpy(value: Any) -> Any:
    """A JAX result as the NumPy and C targets would give it: a key as its data."""
    dtype = getattr(value, "dtype", None)
    if dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(value))
    return np.asarray(value)


def read_const(value: Any, aval: Any) -> Const:
    type = read_type(aval)
    if isinstance(value, jax.core.Tracer):
        raise UnjaxError(
            "the program closes over a value that JAX is still tracing. "
            "Call unjax outside of jit, grad and vmap, or pass the value as an argument."
        )
    if type.ref:
        raise CannotExpress("it closes over a mutable reference", "Pass it as an argument.")
    if type.dtype.kind in "0t":
        return Const(np.zeros(type.shape, np.bool_), type)
    array = np.asarray(value) if isinstance(value, int | float) else to_numpy(value)
    if array.dtype != type.dtype.numpy:
        with np.errstate(all="ignore"):
            array = array.astype(type.dtype.numpy)
    return Const(array, type)


def read_param(value: Any, body: Callable[[Any], Body]) -> Any:
    """The raw form of a parameter. What has none stays a live object, in an `Opaque`."""
    if value is None or type(value) in (bool, int, float, complex, str):
        return value
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int | float | complex):
        return np.asarray(value).item()  # Of JAX's own subclasses, which carry a dtype.
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        return body(value)
    if (converted := sharding.convert(value)) is not NotImplemented:
        return converted
    return _read_container(value, body) if _is_container(value) else _read_object(value, body)


def _is_container(value: Any) -> bool:
    return isinstance(value, tuple | list | set | frozenset | Mapping)


def _read_container(value: Any, body: Callable[[Any], Body]) -> Any:
    if isinstance(value, Mapping):
        return Struct("dict", tuple(read_param(item, body) for item in value.items()))
    if hasattr(value, "_fields"):
        fields = {key: read_param(item, body) for key, item in zip(value._fields, value)}
        return Struct(type(value).__name__, (), fields)
    items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    return tuple([read_param(item, body) for item in items])


def _read_object(value: Any, body: Callable[[Any], Body]) -> Any:
    name = type(value).__name__
    if jax.export.is_symbolic_dim(value):
        return read_size(value)
    if isinstance(value, np.dtype):
        return read_dtype(value)
    if isinstance(value, type) and (issubclass(value, np.generic) or hasattr(value, "dtype")):
        return read_dtype(np.dtype(value))
    if isinstance(value, jax.core.ShapedArray):
        return read_type(value)
    if isinstance(value, jax.Array | np.ndarray):
        return read_const(value, jax.typeof(value))
    if isinstance(value, core.Primitive):
        return value.name
    if name in ("Tolerance", "RaggedDotDimensionNumbers", "RefKind"):
        fields = vars(value)
        return Struct(name, (), {key: read_param(item, body) for key, item in fields.items()})
    return Opaque(value, name)
