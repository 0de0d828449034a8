"""Puts the arrays of an .npz back into their containers."""

from typing import Any


def nested(arrays: dict[str, Any], root: str, narrow: Any = None) -> dict[Any, Any]:
    """Those named `root.layers.0.w` and the like, as dictionaries. Bits are `narrow` floats."""
    tree: dict[Any, Any] = {}
    for name, array in arrays.items():
        *steps, last = [int(step) if step.isdecimal() else step for step in name.split(".")]
        node = tree
        for step in steps:
            node = node.setdefault(step, {})
        node[last] = array.view(narrow) if narrow and array.dtype.kind == "u" else array
    return tree[root]  # type: ignore[no-any-return]
