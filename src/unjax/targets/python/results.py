"""Puts the main function's results into containers: named tuples, literals and the new state."""

from collections.abc import Iterable

from unjax.ir import Function, NodeClass, Path, Tree, dotted, is_literal
from unjax.source.expr import (
    NONE,
    Bracketed,
    Constant,
    Expr,
    Prefixed,
    entry,
    list_of,
    starred,
    tuple_of,
)
from unjax.source.names import identifier, is_identifier
from unjax.source.statements import assign
from unjax.targets.python.writer import Module

_AS_TRACED = Tree("dict")  # The check on entry takes this for any part that is baked in.


def built(module: Module, tree: Tree, leaves: Iterable[Expr]) -> Expr:
    """Containers around the next leaves. One that is starred stands for its own items."""
    remaining = iter(leaves)
    if tree.kind in ("leaf", "none"):
        return next(remaining) if tree.kind == "leaf" else NONE
    if tree.baked is not None:
        return module.literal(tree.baked.value)
    items = [built(module, child, remaining) for child in tree.children]
    if tree.node is not None:
        kind, fields = _named_tuple(module, tree.node.name, tree.keys), _fields(tree)
        return kind(**dict(zip(fields, items))) if len(fields) == len(items) > 1 else kind(*items)
    spread = [x.operand if isinstance(x, Prefixed) and x.prefix == "*" else None for x in items]
    if len(items) == 1 and spread[0]:
        return module.lib("tuple")(spread[0]) if tree.kind == "tuple" else spread[0]
    if tree.kind != "dict":
        return list_of(items) if tree.kind == "list" else tuple_of(items)
    pairs = zip(map(Constant, tree.keys), items, spread)
    return Bracketed(
        None, "{}", [starred(z, double=True) if z else entry(x, y) for x, y, z in pairs]
    )


def returned(module: Module) -> Tree:
    """What the main function returns: the result, and each argument that the original changes."""
    function = module.function
    parts = [_as_written(module, x.tree, (x.name,)) for x in function.state]
    if function.result.kind != "none" or not parts:
        parts.insert(0, _as_written(module, function.result, ("result",)))
    return parts[0] if len(parts) == 1 else Tree("tuple", tuple(parts))


def _as_written(module: Module, tree: Tree, path: Path, in_module: bool = False) -> Tree:
    """With a `node` only where a named tuple is to be made."""
    if tree.kind in ("leaf", "none", "same"):
        return tree
    if tree.baked is not None:
        if not in_module and is_literal(tree.baked.value):
            return tree
        if not in_module:
            module.warn(
                f"{dotted(path)} is a {type(tree.baked.value).__name__}, which source cannot hold, "
                "so the saved function has {} there. `compile` gives the value itself."
            )
        return _AS_TRACED
    in_module |= tree.kind == "object"
    children = tuple(_as_written(module, x, (*path, key), in_module) for key, x in tree.items())
    if tree.node is not None and _fields(tree):
        return Tree("tuple", children, tree.keys, node=NodeClass(tree.node.name))
    if tree.kind == "dict":
        return Tree("dict", children, tree.keys)
    return Tree("list" if tree.kind == "list" else "tuple", children)


def returns_literals(function: Function) -> bool:
    """Whether a string or the like is among the results, which `jax.jit` cannot return."""

    def has(tree: Tree) -> bool:
        if tree.baked is not None:
            return is_literal(tree.baked.value)
        return tree.kind != "object" and any(map(has, tree.children))

    return any(map(has, (function.result, *(x.tree for x in function.state))))


def _named_tuple(module: Module, class_name: str, keys: Path) -> Expr:
    def define() -> Expr:
        name = module.global_name(identifier(class_name.rpartition(".")[2], "Result"))
        fields = [x if isinstance(x, str) and _is_field(x) else "_" for x in keys]
        definition = module.helper("result_class")(*map(Constant, (name.text, *fields)))
        module.epilogue.insert(0, assign(name, definition))
        return name

    return module.once(("named tuple", class_name, keys), define)


def _fields(tree: Tree) -> list[str]:
    return [key for key in tree.keys if isinstance(key, str) and _is_field(key)]


def _is_field(key: str) -> bool:
    return is_identifier(key) and not key.startswith("_")
