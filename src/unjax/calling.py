"""Calls with the original's signature and containers, on top of a flat function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import DType, Function, Tree, Type
from unjax.read.loaded import Loaded
from unjax.runtime.containers import children_of
from unjax.source.names import parameter_names

_Kind = inspect.Parameter
_ABSENT = object()


def signature_of(function: Function) -> inspect.Signature:
    """Keyword parameters may be given by position too, as `example_args` gives them."""
    kinds = {"*": _Kind.VAR_POSITIONAL, "**": _Kind.VAR_KEYWORD}
    declared, kind = [], _Kind.POSITIONAL_OR_KEYWORD
    for parameter, name, default in zip(
        function.parameters, parameter_names(function), function.defaults(as_positional=True)
    ):
        declared.append(
            _Kind(
                name,
                kinds.get(parameter.kind, kind),
                default=_Kind.empty if default is None else default,
            )
        )
        if parameter.kind == "*":
            kind = _Kind.KEYWORD_ONLY  # type: ignore[assignment]
    return inspect.Signature(declared)


def flatten_call(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    signature: inspect.Signature | None = None,
) -> list[Any]:
    """The values of the body's parameters in this call."""
    signature = signature or signature_of(function)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentError(f"cannot call {function.name}{signature}: {error}") from None
    bound.apply_defaults()
    leaves: list[Any] = []
    for parameter, (name, value) in zip(function.parameters, bound.arguments.items()):
        _flatten(parameter.tree, value, name, leaves)
    return leaves


def _flatten(tree: Tree, value: Any, label: str, leaves: list[Any]) -> None:
    if tree.kind == "leaf":
        leaves.append(value)
        return
    children = _children(tree, value)
    if children is None or len(children) != len(tree.children):
        keys = f" with the keys {list(tree.keys)}" if tree.keys else f" of {len(tree.children)}"
        expected = "None" if tree.kind == "none" else f"a container{keys}"
        raise ArgumentError(f"{label} must be {expected}, as when the program was traced")
    for key, child, item in zip(tree.keys or range(len(children)), tree.children, children):
        _flatten(child, item, f"{label}[{key!r}]", leaves)


def _gathered(tree: Tree, value: Any, leaves: list[Any]) -> bool:
    """Flattens the usual containers quickly. On False, `flatten_call` has to look."""
    kind, children, keys, _ = tree
    if kind == "dict" and type(value) is dict and len(value) == len(keys):
        value = [value.get(key, _ABSENT) for key in keys]
    elif kind not in ("tuple", "list") or not isinstance(value, tuple | list):
        return kind == "none" and value is None
    if len(value) != len(children):
        return False
    for child, item in zip(children, value):
        if child.kind == "leaf" and item is not _ABSENT:
            leaves.append(item)
        elif not _gathered(child, item, leaves):
            return False
    return True


def _children(tree: Tree, value: Any) -> Sequence[Any] | None:
    if tree.kind == "none":
        return () if value is None else None
    if tree.kind == "dict":
        same_keys = isinstance(value, Mapping) and set(value) == set(tree.keys)
        return [value[key] for key in tree.keys] if same_keys else None
    if not tree.keys and tree.kind != "object":
        return value if isinstance(value, tuple | list) else None
    children = None if value is None else children_of(value)
    if children is None:
        return None
    # By key where it can: the children of a custom node need not be in the order of their names.
    if children.keys() == set(tree.keys):
        return [children[key] for key in tree.keys]
    has_other_names = isinstance(value, Mapping) and str in map(type, children)
    return None if has_other_names else list(children.values())


def build_arguments(loaded: Loaded, function: Function, leaves: Sequence[Any]) -> tuple[Any, ...]:
    """Positional arguments around flat values: the inverse of `flatten_call`."""
    treedef = loaded.live.argument_treedef if loaded.live else None
    remaining = iter(leaves)
    values = (
        treedef.unflatten(leaves)
        if treedef is not None
        else [parameter.tree.build(remaining) for parameter in function.parameters]
    )
    args: list[Any] = []
    for parameter, value in zip(function.parameters, values):
        if parameter.kind == "**" or (parameter.kind == "keyword" and function.has_star):
            raise ArgumentError(f"{function.name} takes keywords that cannot be given by position")
        args += value if parameter.kind == "*" else [value]
    return tuple(args)


def for_target(value: Any, type: Type, target: str) -> Any:
    """A PRNG key in the form that a target takes: typed for JAX, its data otherwise.

    An array that stands for a reference becomes a new one for JAX.
    """
    if type.ref and target == "jax" and isinstance(value, np.ndarray):
        import jax

        with jax.enable_x64(jax.enable_x64.value or type.dtype.needs_x64):
            return jax.new_ref(for_target(value, type.plain(), target))
    if type.dtype.kind != "k":
        return value
    is_typed = str(getattr(value, "dtype", "")).startswith("key<")
    if is_typed == (target == "jax"):
        return value
    import jax

    if is_typed:
        return np.asarray(jax.random.key_data(value))
    return jax.random.wrap_key_data(jax.numpy.asarray(value), impl=type.dtype.key_impl)


def as_arguments(function: Function, values: Sequence[Any]) -> list[NDArray[Any]]:
    """Flat arguments as NumPy arrays of the parameters' types; keys as their data."""
    if mismatch := _first_mismatch(function, values):
        raise ArgumentError(mismatch)
    return [
        np.asarray(for_target(x[...] if type.ref else x, type, "numpy"), type.dtype.numpy)
        if type.dtype.kind != "0"
        else np.zeros(type.shape, bool)
        for x, type in zip(values, function.body.param_types)
    ]


def _first_mismatch(function: Function, leaves: Sequence[Any]) -> str | None:
    for value, type, label in zip(leaves, function.body.param_types, function.leaf_labels()):
        array = value if hasattr(value, "dtype") else np.asarray(value)
        is_key_data = type.dtype.kind == "k" and array.dtype == np.uint32
        shape = type.storage_shape if is_key_data else type.shape
        is_numeric = isinstance(array.dtype, np.dtype)
        fits = _converts(value, array.dtype, type.dtype) if is_numeric else type.dtype.kind == "k"
        if array.shape != shape or not fits:
            given = f"{array.dtype}{list(array.shape)}"
            return f"{label} must be {type}, as when the program was traced, not {given}"
    return None


def _converts(value: Any, given: np.dtype[Any], wanted: DType) -> bool:
    if type(value) in (bool, int, float, complex):
        return wanted.kind in {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c"}.get(
            given.kind, ""
        )
    # JAX narrows a 64-bit array on entry, unless 64-bit mode is on.
    narrows = given.kind == wanted.kind and given.itemsize == 2 * wanted.numpy.itemsize >= 8
    return given == wanted.numpy or narrows or wanted.kind == "0"


def with_signature(
    loaded: Loaded, function: Function, target: str, flat: Callable[..., Sequence[Any]]
) -> Callable[..., Any]:
    signature, types = signature_of(function), function.body.param_types
    has_keys = any(type.dtype.kind == "k" or type.ref for type in types)
    # A call in a control loop should cost microseconds, so bare arrays skip the binding.
    is_flat = not has_keys and all(p.tree.kind == "leaf" for p in function.parameters)
    flat_count = len(types) if is_flat else None
    starred = any(p.kind in ("*", "**") for p in function.parameters)
    by_position = None if starred else Tree("tuple", tuple(p.tree for p in function.parameters))
    rebuild = _result_builder(loaded, function)

    def call(*args: Any, **kwargs: Any) -> Any:
        leaves: Any = args
        if len(args) != flat_count or kwargs:
            leaves = []
            if kwargs or not (by_position and _gathered(by_position, args, leaves)):
                leaves = flatten_call(function, args, kwargs, signature)
            if has_keys:
                leaves = [for_target(x, type, target) for x, type in zip(leaves, types)]
        try:
            return rebuild(flat(*leaves))
        except ArgumentError:
            raise
        except TypeError as error:
            # Generated code cannot raise our errors, nor name the argument.
            if mismatch := _first_mismatch(function, leaves):
                raise ArgumentError(mismatch) from error
            raise

    call.__name__ = call.__qualname__ = function.name
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _result_builder(loaded: Loaded, function: Function) -> Callable[[Sequence[Any]], Any]:
    if loaded.live is not None and loaded.live.result_treedef is not None:
        return loaded.live.result_treedef.unflatten  # type: ignore[no-any-return]
    return lambda leaves: function.result.build(iter(leaves))
