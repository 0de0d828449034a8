"""Arguments that stand for custom containers, in JAX output and NumPy output alike."""

import sys
from typing import Any


def children_of(node: Any) -> dict[Any, Any] | None:
    """By key, name or position; None for an array. Only a JAX that is loaded opens custom nodes."""
    trees = getattr(sys.modules.get("jax"), "tree_util", None)
    if trees and type(node) is not tuple and not trees.all_leaves([node]):
        entries, _ = trees.tree_flatten_with_path(node, lambda child: child is not node)
        steps = ((path[0], child) for path, child in entries if path)
        return {
            getattr(step, "key", getattr(step, "name", at)): child
            for at, (step, child) in enumerate(steps)
        }
    if hasattr(node, "keys"):
        return {key: node[key] for key in sorted(node)}
    is_sequence = isinstance(node, tuple | list)
    return dict(zip(getattr(node, "_fields", range(len(node))), node)) if is_sequence else None


def in_order(node: Any, layout: Any) -> Any:
    """Plain containers whose leaves come as in `layout`, where `...` stands for any value."""
    children = None if layout is ... or node is None else children_of(node)
    if children is None:
        return node
    parts = layout if isinstance(layout, dict) else dict(enumerate(layout))
    if children.keys() == parts.keys():
        children = {key: children[key] for key in parts}
    elif hasattr(node, "keys") and any(type(key) is str for key in children):
        raise TypeError(f"expected a container with the keys {list(parts)}, got {list(children)}")
    if len(children) != len(parts):  # Such as all of its arrays in one flat tuple.
        return tuple(in_order(child, ()) for child in children.values())
    items = tuple(map(in_order, children.values(), parts.values()))
    # JAX sorts a dictionary, so fields in any other order have to be a tuple.
    return dict(zip(parts, items)) if parts is layout and list(parts) == sorted(parts) else items
