"""Checks the tuples and dictionaries among a call's arguments, and takes out their arrays.

They must match a "layout": the traced argument, with a type such as "float32[3]" for each array.
"""

from collections.abc import Callable, Sequence
from typing import Any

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
    # Only for: containers
    if hasattr(layout, "conform"):
        return layout.conform(value, path, as_array)
    # Only for: containers
    if layout is None and value is None:
        return None
    # Only for: containers
    if isinstance(layout, tuple | list) and isinstance(value, tuple | list):
        parts = (conformed(x, layout[i], f"{path}[{i}]", as_array) for i, x in enumerate(value))
        if len(value) == len(layout):
            return type(layout)(parts)
    if isinstance(layout, dict) and hasattr(value, "keys") and set(value.keys()) == set(layout):
        return {k: conformed(value[k], layout[k], f"{path}[{k!r}]", as_array) for k in layout}
    # Only for: containers
    raise wrong_container(value, layout, path)
    # Only for: dictionaries
    raise TypeError(f"{path} must be a container with exactly the keys {list(layout)}")


def in_order(value: Any, name: str, layout: dict[Any, Any], path: str) -> Sequence[Any]:
    """The children of a container that stands for one of the class `name`."""
    children = value
    has_behaviour = hasattr(value, "__dataclass_fields__")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        public = {key for key in dir(value) if key[0] != "_"} - {"count", "index"}
        has_behaviour = callable(value) or not public <= set(value._fields)
        # A named tuple renames the fields that it cannot take, such as a private one, to _0, _1.
        pairs = zip(value._fields, [*layout, *value._fields])
        keys = [key if field[0] == "_" else field for field, key in pairs]
        children = tuple(value) if 0 in layout else dict(zip(keys, value))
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
