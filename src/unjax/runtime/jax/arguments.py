"""The boundary of a generated JAX function."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def checked(types: str, *args: Any) -> Any:
    """The arguments as arrays, if they have the types that are baked into this code."""
    leaves, tree = jax.tree.flatten(args[0] if len(args) == 1 else args)
    if len(leaves) != len(types.split()):
        raise TypeError(f"expected {len(types.split())} arrays, got {len(leaves)}")
    return jax.tree.unflatten(tree, map(as_traced, leaves, types.split()))


def as_traced(value: Any, expected: str) -> Any:
    dtype = expected.lstrip("~").partition("[")[0]
    value = value if isinstance(value, jax.Array | jax.Ref) else jnp.asarray(value)
    # A Python number takes the dtype if it fits it. After "~", it stays weakly typed.
    if getattr(value, "weak_type", False) and jnp.result_type(value, dtype) == dtype:
        value = jnp.asarray(value, None if expected[0] == "~" and value.dtype == dtype else dtype)
    actual = f"{value.dtype}[{','.join(map(str, value.shape))}]"
    if actual != expected.lstrip("~"):
        raise TypeError(f"expected an argument of type {expected.lstrip('~')}, got {actual}")
    return value


def weakly_typed(x: Any) -> Any:
    """The same value, but promoting as a Python number does."""
    return lax.convert_element_type_p.bind(x, new_dtype=x.dtype, weak_type=True, sharding=None)
