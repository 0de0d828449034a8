"""Checks the modules and other custom nodes among a call's arguments, or what stands for them."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from unjax.runtime.calls import is_baked
from unjax.runtime.containers import AsArray, conformed, in_order, wrong_container
from unjax.runtime.static import fingerprint


def parts_by_key(layout: Any) -> dict[Any, Any]:
    parts = getattr(layout, "parts", layout)
    if isinstance(parts, tuple | list):
        return dict(enumerate(parts))
    return parts if isinstance(parts, dict) else {}


def array_count(layout: Any) -> int:
    if isinstance(layout, dict | tuple | list) or hasattr(layout, "parts"):
        return sum(map(array_count, parts_by_key(layout).values()))
    return int(layout is not None)


def filled(layout: Any, arrays: Iterator[Any]) -> Any:
    """Plain containers around the next arrays."""
    if not isinstance(layout, dict | tuple | list) and not hasattr(layout, "parts"):
        return layout and next(arrays)
    pairs = sorted(layout.items()) if isinstance(layout, dict) else parts_by_key(layout).items()
    parts = {key: filled(part, arrays) for key, part in pairs}
    return tuple(parts.values()) if isinstance(layout, tuple | list) else parts


def completed(value: Any, layout: Any, path: str) -> Any:
    """A checkpoint leaves out the parts that hold no array, and has dictionaries for tuples."""
    parts = parts_by_key(layout)
    if not parts or not hasattr(value, "keys"):
        return value
    given = {str(key): value[key] for key in value}
    lacks = [key for key, part in parts.items() if str(key) not in given and array_count(part)]
    if lacks or not given.keys() <= set(map(str, parts)):
        raise wrong_container(value, {key: x for key, x in parts.items() if array_count(x)}, path)
    children = {key: given.get(str(key)) for key in parts}
    for key, part in parts.items():
        if str(key) not in given:
            children[key] = filled(part, iter(()))
        elif not hasattr(part, "static"):  # A `Node` sees to its own.
            children[key] = completed(children[key], part, f"{path}[{key!r}]")
    return tuple(children.values()) if isinstance(layout, tuple | list) else children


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

    It becomes a dictionary of the parts that hold arrays; a mere box around one becomes the array.
    That form may stand for it, or a tuple of its children, or a flat tuple of all its arrays.
    """

    def __init__(self, name: str, static: str, items: Any = (), /, **fields: Any) -> None:
        self.name, self.static, self.accepted = name, static, None
        self.parts: dict[Any, Any] = fields or parts_by_key(items)
        self.steps = {key: f".{key}" if fields else f"[{key!r}]" for key in self.parts}
        self.kept = [key for key, part in self.parts.items() if array_count(part)]
        self.is_box = self.kept == list(self.parts) == ["value"]
        self.is_box = self.is_box and not parts_by_key(self.parts["value"])

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        is_flat = type(value) in (tuple, list) and all(
            isinstance(x, int | float | complex) or hasattr(x, "shape") for x in value
        )
        if is_flat and len(value) == array_count(self):
            value = filled(self, iter(value))
        elif self.is_box and (is_flat or not (isinstance(value, dict | tuple) or opened(value))):
            value = {"value": value}
        parts = {
            key: conformed(x, part, path + self.steps[key], as_array)
            for x, (key, part) in zip(self.children(value, path), self.parts.items())
        }
        return parts["value"] if self.is_box else {key: parts[key] for key in self.kept}

    def children(self, value: Any, path: str) -> Sequence[Any]:
        if type(value).__qualname__ == self.name and (inside := opened(value)):
            static: Any = type(value), inside[0], len(inside[1])
            if static == self.accepted or self.identify(static) == self.static:
                self.accepted = static
                return inside[1]
            is_plain = hasattr(value, "_fields") and inside[0] is None  # As a result comes back.
            if not is_plain and type(value).__module__ not in ("builtins", "collections"):
                raise TypeError(
                    f"{path} is not the {self.name} that was traced: its static data differs, "
                    "such as a flag, a size or a function, and the traced one is baked in"
                )
        is_mapping = hasattr(value, "keys") and not hasattr(value, "__dataclass_fields__")
        given = completed(value, self, path) if is_mapping else value
        return in_order(given, self.name, self.parts, path)

    def identify(self, static: Any) -> str:
        return fingerprint(static)


class Baked:
    """A part that is no array, such as a string or a function. `{}` may stand for it."""

    def __init__(self, traced: Any) -> None:
        self.traced, self.parts = traced, ()

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        if (type(value) is not dict or value) and not is_baked(value, self.traced):
            raise TypeError(f"{path} is baked in as {self.traced!r}, and cannot be changed")
        return {}
