"""Checks the tuples, dictionaries and objects among a call's arguments, and takes out their arrays.

They must match a "layout": the traced argument, with a type such as "float32[3]" for each array.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from unjax.runtime.static import fingerprint

AsArray = Callable[[Any, str, str], Any]


def wrong_container(value: Any, expected: Any, path: str) -> TypeError:
    def outline(node: Any) -> str:
        if hasattr(node, "keys") or hasattr(node, "_fields"):
            return f" with the keys {list(getattr(node, '_fields', None) or node.keys())}"
        return f" of {len(node)}" if isinstance(node, tuple | list) else ""

    wanted = "None" if expected is None else f"a container{outline(expected)}"
    return TypeError(f"{path} must be {wanted}, not {type(value).__name__}{outline(value)}")


def conformed(value: Any, layout: Any, path: str, as_array: AsArray) -> Any:
    """The value in plain containers, with each array passed through `as_array`."""
    if isinstance(layout, str):
        return as_array(value, layout, path)
    if hasattr(layout, "conform"):
        return layout.conform(value, path, as_array)
    if isinstance(layout, dict) and hasattr(value, "keys") and set(value.keys()) == set(layout):
        return {k: conformed(value[k], layout[k], f"{path}[{k!r}]", as_array) for k in layout}
    if isinstance(layout, tuple) and isinstance(value, tuple | list) and len(value) == len(layout):
        return tuple(conformed(x, layout[i], f"{path}[{i}]", as_array) for i, x in enumerate(value))
    if layout is not None or value is not None:
        raise wrong_container(value, layout, path)
    return None


def in_order(value: Any, name: str, layout: dict[Any, Any], path: str) -> Sequence[Any]:
    """The children of a container that stands for one of the class `name`."""
    children = value
    has_behaviour = hasattr(value, "__dataclass_fields__")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        public = {key for key in dir(value) if key[0] != "_"} - {"count", "index"}
        has_behaviour = callable(value) or not public <= set(value._fields)
        children = tuple(value) if 0 in layout else dict(zip(value._fields, value))
    is_container = hasattr(children, "keys") or type(children) in (tuple, list)
    if not is_container or (has_behaviour and type(value).__qualname__ != name):
        raise TypeError(f"{path} must be a {name} or a plain container, not {type(value).__name__}")
    if hasattr(children, "keys") and set(children.keys()) == set(layout):
        return [children[key] for key in layout]
    if hasattr(children, "keys") or len(children) != len(layout):
        raise wrong_container(value, layout, path)
    return list(children)


class Fields:
    """A named tuple, which is read by field. A plain tuple or a dictionary may stand for it."""

    def __init__(self, name: str, /, **fields: Any) -> None:
        self.name, self.parts = name, fields

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        pairs = zip(in_order(value, self.name, self.parts, path), self.parts.items())
        return tuple(conformed(x, part, f"{path}.{key}", as_array) for x, (key, part) in pairs)


def leaves_in(tree: Any) -> Iterator[Any]:
    tree = getattr(tree, "parts", tree)
    if isinstance(tree, dict | tuple):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves_in(child)
    elif tree is not None:
        yield tree


def opened(node: Any) -> tuple[Any, list[Any]] | None:
    """The static data and the children of a container. A custom one needs a JAX that is loaded."""
    if type(node) is dict:
        return sorted(node), [node[key] for key in sorted(node)]
    trees = getattr(sys.modules.get("jax"), "tree_util", None)
    if trees is None or trees.all_leaves([node]):
        return None
    children, structure = trees.tree_flatten(node, lambda child: child is not node)
    return structure.node_data()[1], children


class Node:
    """A custom container, whose class and static data must be the traced ones.

    A dictionary or a tuple of its children may stand for it, or a flat tuple of all its arrays.
    """

    def __init__(self, name: str, static: str, items: Any = (), /, **fields: Any) -> None:
        self.name, self.static, self.accepted = name, static, None
        keyed = items if isinstance(items, dict) else dict(enumerate(items))
        self.parts: dict[Any, Any] = fields or keyed
        self.steps = [f".{key}" if fields else f"[{key!r}]" for key in self.parts]

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        if type(value) in (tuple, list) and all(
            isinstance(x, int | float | complex) or hasattr(x, "shape") for x in value
        ):
            flat = tuple(leaves_in(self))
            if len(value) == len(flat):
                return conformed(value, flat, path, as_array)
        parts = zip(self.children(value, path), self.parts.values(), self.steps)
        trees = tuple(conformed(x, part, path + step, as_array) for x, part, step in parts)
        return tuple(leaves_in(trees))

    def children(self, value: Any, path: str) -> Sequence[Any]:
        if type(value).__qualname__ == self.name and (inside := opened(value)):
            static: Any = type(value), inside[0], len(inside[1])
            if static == self.accepted or self.identify(static) == self.static:
                self.accepted = static
                return inside[1]
            if type(value).__module__ not in ("builtins", "collections"):
                raise TypeError(
                    f"{path} is not the {self.name} that was traced: its static data differs, "
                    "such as a flag, a size or a function, and the traced one is baked in"
                )
        return in_order(value, self.name, self.parts, path)

    def identify(self, static: Any) -> str:
        return fingerprint(static)
