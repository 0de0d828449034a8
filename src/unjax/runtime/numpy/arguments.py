"""What a generated function does with its arguments on entry."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Rebuilds nested tuples, lists and dictionaries, visiting their leaves in JAX's order."""
    if hasattr(tree, "keys"):
        return {key: map_leaves(function, tree[key]) for key in sorted(tree)}
    if isinstance(tree, tuple | list):
        return tuple(map_leaves(function, child) for child in tree)
    return None if tree is None else function(tree)


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    map_leaves(leaves.append, tree)
    return leaves


def as_type(value: Any, spec: str, extra_dtypes: Any) -> Array:
    """The value as an array of a type such as float32[8,5]; with no axes, as a NumPy scalar."""
    name, _, sizes = spec.lstrip("&").rstrip("]").partition("[")
    dtype, array = np.dtype(getattr(extra_dtypes, name, name)), np.asarray(value)
    exact = array.dtype == dtype
    if ",".join(map(str, array.shape)) != sizes or not (exact or converts(array.dtype, dtype)):
        raise TypeError(f"expected {spec}, got {array.dtype}{list(array.shape)}")
    if spec[0] == "&" and not (exact and array is value):
        raise TypeError(f"expected a NumPy array of exactly {spec[1:]}, to change in place")
    array = array if exact else np.asarray(value, dtype)
    return array if spec[0] == "&" else array[()]


def converts(old: Any, new: Any) -> bool:
    """Whether numbers keep their kind, or move to a more general one."""
    kinds = ("bool", "int", "float", "complex")
    before, after = ([kind in dtype.name for kind in kinds] for dtype in (old, new))
    return any(before) and before.index(True) <= after.index(True)


def checked(arguments: Any, types: str, extra_dtypes: Any = None) -> Any:
    """The arguments, with each leaf converted to its type."""
    expected, given = types.split(), leaves_of(arguments)
    if len(given) != len(expected):
        raise TypeError(f"expected {len(expected)} arrays in the arguments, got {len(given)}")
    arrays = (as_type(value, spec, extra_dtypes) for value, spec in zip(given, expected))
    return map_leaves(lambda _: next(arrays), arguments)
