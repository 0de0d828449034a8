"""Checks and converts the arguments of a generated JAX function, and makes results weakly typed."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from unjax.runtime.containers import AsArray, conformed
from unjax.runtime.sizes import with_sizes


def checked(value: Any, wanted: Any, path: str) -> Any:
    """The argument with the containers and the types that are baked into this code."""
    # Only for: dictionaries
    if isinstance(wanted, dict):
        if not hasattr(value, "keys") or set(value.keys()) != set(wanted):
            raise TypeError(f"{path} must be a container with exactly the keys {list(wanted)}")
        return {key: checked(value[key], part, f"{path}[{key!r}]") for key, part in wanted.items()}
    # Only for: containers
    if not isinstance(wanted, str):
        return conformed(value, wanted, path, checked)
    # Only for: weak types
    if wanted[0] == "~":  # A Python number stays weakly typed.
        array = checked(value, wanted[1:], path)
        if type(value) in (int, float, complex):
            return jnp.asarray(array.item())
        return value if getattr(value, "weak_type", 0) and value.dtype == array.dtype else array
    # Only for: sizes
    wanted = with_sizes(wanted, np.shape(value))
    # Only for: references
    if isinstance(value, jax.Ref):
        if (given := f"{value.dtype}[{','.join(map(str, value.shape))}]") != wanted:
            raise TypeError(f"{path}: expected {wanted}, got {given}")
        return value
    # Only for: many early checks
    if is_ready(value, wanted):
        return value
    is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(value))
    try:
        x = value if isinstance(value, jax.Array) else (jnp if is_traced else np).asarray(value)
    except (TypeError, ValueError):
        x, is_traced = np.asarray(None), False
    name, given = wanted.split("[")[0], "int" if type(value) is int else x.dtype.name
    old, new = ([kind in y for kind in ("bool", "int", "float", "complex")] for y in (given, name))
    may_lose = is_traced and not x.weak_type and name not in (given, "float32", "complex64")
    if name + (shape := f"[{','.join(map(str, x.shape))}]") != wanted or old < new or may_lose:
        raise TypeError(f"{path}: expected {wanted}, got {given}{shape}")
    # Only for: integers
    limits = jnp.iinfo(name) if "int" in name and given != name and not is_traced else None
    # Only for: integers
    if limits and x.size and not limits.min <= int(x.min()) <= int(x.max()) <= limits.max:
        raise OverflowError(f"{path}: expected {wanted}, got a number outside its range")
    # Only for: narrow floats
    if "float" in name and given != name and not is_traced and np.dtype(name).itemsize < 4:
        with np.errstate(all="ignore"):
            wide = np.asarray(x, float)
            if (np.isfinite(wide) > np.isfinite(wide.astype(name))).any():
                raise OverflowError(f"{path}: expected {wanted}, got a number outside its range")
    # Only for: no jit
    if not is_traced:
        return jnp.asarray(x.astype(name))
    return jnp.asarray(x, name) if is_traced or jax.config.jax_disable_jit else x.astype(name)


def is_ready(value: Any, wanted: str) -> bool:
    """Whether `jax.jit` can have the array as it is. The check inside then runs only once."""
    is_array = isinstance(value, jax.Array | np.ndarray) and not isinstance(value, jax.core.Tracer)
    return is_array and value.dtype == wanted.split("[")[0] and not jax.config.jax_disable_jit


class Key:
    """A PRNG key, typed or as its data. It becomes typed."""

    def __init__(self, impl: str, data: str) -> None:
        self.impl, self.data = impl, data

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        is_typed, expected = str(getattr(value, "dtype", "")).startswith("key<"), self.data
        # Only for: sizes
        expected = with_sizes(expected, np.shape(value) + (1,) * is_typed)
        if not is_typed:
            data = jnp.asarray(as_array(value, self.data, path))
            if (given := f"{data.dtype}[{','.join(map(str, data.shape))}]") != expected:
                raise TypeError(f"{path}: expected {self.data}, got {given}")
            return jax.random.wrap_key_data(data, impl=self.impl)
        shape = "".join(f"{size}," for size in value.shape)
        fits = expected.rstrip("0123456789]") == f"uint32[{shape}"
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
