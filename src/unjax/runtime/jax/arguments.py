"""Checks and converts the arguments of a generated JAX function, and makes results weakly typed."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from unjax.runtime.calls import Call, adapting
from unjax.runtime.containers import AsArray, conformed
from unjax.runtime.conversion import converted


def as_traced(value: Any, expected: str, path: str) -> Any:
    """The value with a type such as float32[8,5]. After "~", a Python number stays weakly typed."""
    wanted = expected.lstrip("~")
    dtype = wanted.split("[")[0]
    try:
        array = value if isinstance(value, jax.Array | jax.Ref) else jnp.asarray(value)
    except (TypeError, ValueError):
        raise TypeError(f"{path}: expected {wanted}, got {type(value).__name__}") from None
    given, shape = array.dtype, f"[{','.join(map(str, array.shape))}]"
    if isinstance(array, jax.Array) and isinstance(given, np.dtype):
        if getattr(array, "weak_type", False) and jnp.result_type(array, dtype) == dtype:
            array = jnp.asarray(array, None if expected[0] == "~" and given == dtype else dtype)
        elif dtype in ("float32", "complex64") and np.can_cast(given, dtype, "same_kind"):
            array = array.astype(dtype)
    if f"{array.dtype}{shape}" != wanted:
        raise TypeError(f"{path}: expected {wanted}, got {given}{shape}")
    return array


def checked(types: dict[str, str], *args: Any) -> Any:
    """The arguments as arrays of the types that are baked into this code."""
    arrays = list(map(as_traced, args, types.values(), types))
    return arrays if len(args) > 1 else arrays[0]


def checked_trees(types: dict[str, Any], *args: Any) -> Any:
    """The arguments with the containers and the types that are baked into this code."""
    trees = [conformed(x, types[name], name, as_traced) for x, name in zip(args, types)]
    return trees if len(args) > 1 else trees[0]


def as_concrete(value: Any, expected: str, path: str) -> Any:
    """Converts a value whose numbers can still be seen. `as_traced` checks the others."""
    wanted = expected.lstrip("~")
    if isinstance(value, jax.Array) and value.dtype == wanted.split("[")[0]:
        return value
    if any(isinstance(x, jax.core.Tracer | jax.Ref) for x in jax.tree.leaves(value)):
        return value
    array = converted(value, wanted, path)
    return array.item() if expected[0] == "~" and type(value) in (int, float, complex) else array


def converting(function: Any, types: dict[str, Any], *names: str) -> Any:
    """Converts these arguments before `jax.jit` does, which wraps integers that do not fit."""
    signature = inspect.signature(function)

    def adapt(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        bound = signature.bind(*args, **kwargs)
        given = bound.arguments
        for name in filter(given.__contains__, names):
            given[name] = conformed(given[name], types[name], name, as_concrete)
        return bound.args, bound.kwargs

    return adapting(function, adapt)


class Key:
    """A PRNG key, typed or as its data. It becomes typed."""

    def __init__(self, impl: str, data: str) -> None:
        self.impl, self.data = impl, data

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        if not str(getattr(value, "dtype", "")).startswith("key<"):
            data = as_traced(as_array(value, self.data, path), self.data, path)
            return jax.random.wrap_key_data(data, impl=self.impl)
        shape = "".join(f"{size}," for size in value.shape)
        fits = self.data.rstrip("0123456789]") == f"uint32[{shape}"
        if not fits or str(jax.random.key_impl(value)) != self.impl:
            wanted = f"a {self.impl} key with the data {self.data}"
            raise TypeError(f"{path}: expected {wanted}, got {value.dtype}[{shape[:-1]}]")
        return value


class Empty:
    """A token, or the gradient of an integer. It holds no data, so any value will do."""

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        return value


def weakly_typed(x: Any) -> Any:
    """The same value, but promoting as a Python number does."""
    return lax.convert_element_type_p.bind(x, new_dtype=x.dtype, weak_type=True, sharding=None)
