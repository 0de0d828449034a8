"""Work on all the arrays of a container at once."""

from collections.abc import Callable
from typing import Any


def tree_map(function: Callable[..., Any], *trees: Any) -> Any:
    """Applies the function to the corresponding arrays of like containers."""
    if isinstance(trees[0], dict):
        return {key: tree_map(function, *(tree[key] for tree in trees)) for key in trees[0]}
    if isinstance(trees[0], tuple | list):
        return type(trees[0])(tree_map(function, *parts) for parts in zip(*trees))
    return None if trees[0] is None else function(*trees)
