"""Checks the results of callbacks, and raises a program's run-time errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array


def returned_leaves(tree: Any) -> list[Any]:
    """In JAX's order, which sorts every dictionary but an OrderedDict."""
    if hasattr(tree, "keys"):
        tree = [tree[key] for key in (tree if hasattr(tree, "move_to_end") else sorted(tree))]
    if isinstance(tree, tuple | list):
        return [leaf for child in tree for leaf in returned_leaves(child)]
    return [] if tree is None else [tree]


def callback_results(results: Any, types: Sequence[tuple[tuple[int, ...], Any]]) -> list[Array]:
    """Checks what a callback returned against the shapes that it promised."""
    leaves = returned_leaves(results)
    shapes, promised = [np.shape(leaf) for leaf in leaves], [shape for shape, _ in types]
    if shapes != promised:
        raise TypeError(f"a callback returned the shapes {shapes}, not {promised}")
    return [np.array(leaf, dtype) for leaf, (_, dtype) in zip(leaves, types)]


def raise_error(messages: Sequence[str], which: Any = 0) -> Any:
    raise RuntimeError(messages[min(max(int(which), 0), len(messages) - 1)])
