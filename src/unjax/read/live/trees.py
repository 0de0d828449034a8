"""Converts Python signatures and JAX's pytrees to the IR's `Parameter` and `Tree`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from unjax.ir import NodeClass, Parameter, Tree
from unjax.read.static import local_fingerprint
from unjax.runtime.static import fingerprint

_Kind = inspect.Parameter


def read_tree(node: Any, is_argument: bool = True) -> Tree:
    """Only for an argument is the static data kept, to be checked on each call."""
    if node is None:
        return Tree("none")
    if jax.tree_util.all_leaves([node]):
        return Tree()
    entries, structure = jax.tree.flatten_with_path(node, is_leaf=lambda child: child is not node)
    children = tuple(read_tree(child, is_argument) for _, child in entries)
    keys = tuple(_key(path[0]) for path, _ in entries)
    if type(node) is dict and all(type(key) in (str, int, bool) for key in keys):
        return Tree("dict", children, keys)
    if type(node) in (tuple, list):
        return Tree("tuple" if type(node) is tuple else "list", children)
    names = tuple(key if type(key) in (str, int) else index for index, key in enumerate(keys))
    if len(set(names)) < len(names):
        names = tuple(range(len(names)))
    has_fields = names == keys and all(type(x[0]) is jax.tree_util.GetAttrKey for x, _ in entries)
    static = structure.node_data()[1]  # type: ignore[attr-defined]
    kind = NodeClass(type(node).__qualname__)
    if isinstance(node, tuple) and getattr(node, "_fields", None) == keys and static is None:
        return Tree("tuple", children, names, has_fields, kind)
    if is_argument:
        identity = type(node), static, len(children)
        kind = kind._replace(static=fingerprint(identity), local=local_fingerprint(identity))
    return Tree("object", children, names, has_fields, kind)


def _key(entry: Any) -> Any:
    return next((getattr(entry, name) for name in ("key", "name") if hasattr(entry, name)), None)


def bind(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[tuple[Parameter, Any]]:
    """The parameters of `fn` that this call gives, each with its value."""
    try:
        signature = inspect.signature(fn)
        bound = signature.bind(*args, **kwargs)
    except (TypeError, ValueError):
        return bind_unnamed([f"arg{index}" for index in range(len(args))], args, kwargs)
    given = []
    after_gap = False  # Once a parameter is left out, the later ones can only be keywords.
    for name, declared in signature.parameters.items():
        if name not in bound.arguments:
            after_gap = True
            continue
        value = bound.arguments[name]
        parameter = Parameter(name, read_tree(value))
        if declared.kind in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD):
            parameter = parameter._replace(
                kind="*" if declared.kind == _Kind.VAR_POSITIONAL else "**"
            )
        elif after_gap or declared.kind == _Kind.KEYWORD_ONLY:
            parameter = parameter._replace(kind="keyword")
        if type(declared.default) in (bool, int, float) and parameter.tree.kind == "leaf":
            parameter = parameter._replace(default=declared.default)
        given.append((parameter, value))
    return given


def bind_unnamed(
    names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[tuple[Parameter, Any]]:
    """Parameters for a call whose signature is not known. Keywords come in JAX's leaf order."""
    return [
        *((Parameter(name, read_tree(arg)), arg) for name, arg in zip(names, args, strict=True)),
        *(
            (Parameter(key, read_tree(kwargs[key]), "keyword"), kwargs[key])
            for key in sorted(kwargs)
        ),
    ]


def as_call(
    parameters: Sequence[Parameter], values: Sequence[Any], keywords: Sequence[str] = ()
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments and keywords of a call that gives each parameter its value."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.kind == "*":
            args += value
        elif parameter.kind == "**":
            kwargs |= value
        elif parameter.kind == "keyword" or parameter.name in keywords:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return args, kwargs
