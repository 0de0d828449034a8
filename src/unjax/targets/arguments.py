"""Applies the argument policy of `runtime/` inside unjax, with the IR's types and our errors.

It also converts PRNG keys and references between JAX's form and NumPy's.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Tree, Type, dtypes
from unjax.runtime.containers import conformed
from unjax.runtime.conversion import converted
from unjax.runtime.numpy import arguments as numpy_arguments

T = TypeVar("T")


class ArgumentRangeError(ArgumentError, OverflowError):
    """An argument holds a number that the traced type cannot."""


def refusing(check: Callable[..., T]) -> Callable[..., T]:
    """Generated code cannot raise our errors, so this turns those of a check into them."""

    def checking(*args: Any, **kwargs: Any) -> T:
        try:
            return check(*args, **kwargs)
        except ArgumentError:
            raise
        except (TypeError, OverflowError) as error:
            kind = ArgumentRangeError if isinstance(error, OverflowError) else ArgumentError
            raise kind(
                f"{error}. Change the argument, or trace the function again with it."
            ) from None

    return checking


class Special(NamedTuple):
    """A part of a layout that a class of the runtime stands for, as the call that makes it."""

    name: str
    args: tuple[Any, ...] = ()
    fields: dict[str, Any] | None = None


def long_form(type: Type) -> str:
    """Such as float32[8,5]; for a key, the type of its data."""
    name = dtypes.from_numpy(type.dtype.numpy).name
    return f"{name}[{','.join(str(x).replace(',', ';') for x in type.storage_shape)}]"


def numpy_leaf(type: Type) -> str | Special:
    if type.ref:
        return Special("Reference", (long_form(type),))
    if type.dtype.kind == "k":
        return Special("Key", (type.dtype.key_impl, long_form(type)))
    if type.dtype.kind in "0t":
        return Special("Empty", type.shape if type.is_fixed else (-1,))
    return long_form(type)


def layout_of(
    tree: Tree, leaves: Iterator[Any], make: Callable[[Special], Any], local: bool
) -> Any:
    """What `conformed` takes. With `local`, static data is as this process alone knows it."""
    if tree.kind in ("leaf", "none"):
        leaf = next(leaves) if tree.kind == "leaf" else None
        return make(leaf) if isinstance(leaf, Special) else leaf
    if tree.kind in ("static", "same"):
        return make(Special("Baked", (tree.baked,)) if tree.baked else Special("Shared"))
    parts = tuple(layout_of(child, leaves, make, local) for child in tree.children)
    named = dict(zip(tree.keys, parts))
    if tree.node is None:
        return named if tree.kind == "dict" else list(parts) if tree.kind == "list" else parts
    if tree.kind == "tuple":
        return make(Special("Fields", (tree.node.name,), named))
    identity = tree.node.name, tree.node.local if local else tree.node.static
    if tree.has_fields:
        return make(Special("Node", identity, named))
    return make(
        Special("Node", (*identity, parts if list(named) == [*range(len(parts))] else named))
    )


def is_small_number(value: Any, expected: Type) -> bool:
    """Whether it is a Python number that fits both 32 bits and this scalar type."""
    if type(value) not in (int, float) or expected.shape or expected.ref or abs(value) >= 2**31:
        return False
    if expected.dtype.is_integer:
        least, greatest = expected.dtype.limits
        return type(value) is int and least <= value <= greatest
    return expected.dtype in (dtypes.F32, dtypes.F64)


@functools.lru_cache(maxsize=1024)
def _numpy_layout(type: Type) -> Any:
    leaf = numpy_leaf(type)
    return leaf if isinstance(leaf, str) else getattr(numpy_arguments, leaf.name)(*leaf.args)


@refusing
def as_array(value: Any, type: Type, path: str) -> NDArray[Any]:
    """An argument as a NumPy array of exactly its type; a key as its data."""
    return np.asarray(conformed(value, _numpy_layout(type), path, converted))


def _is_key(value: Any) -> bool:
    return str(getattr(value, "dtype", "")).startswith("key<")


def for_jax(value: Any, type: Type) -> Any:
    """Key data as a typed key, and an array that stands for a reference as a new one."""
    import jax

    if type.ref and isinstance(value, np.ndarray):
        with jax.enable_x64(jax.enable_x64.value or type.dtype.needs_x64):
            return jax.new_ref(for_jax(value, type.plain()))
    if type.dtype.kind == "k" and not _is_key(value):
        return jax.random.wrap_key_data(jax.numpy.asarray(value), impl=type.dtype.key_impl)
    return value


def for_numpy(value: Any) -> Any:
    """A typed key as its data, and a tensor of PyTorch as an array."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        dtype = dtypes.named(str(value.dtype).removeprefix("torch."))
        if dtype.is_native:
            return value.numpy(force=True)
        return for_numpy(value.view(getattr(torch, f"int{dtype.bits}"))).view(dtype.numpy)
    return np.asarray(sys.modules["jax"].random.key_data(value)) if _is_key(value) else value


def as_result(value: Any) -> NDArray[Any]:
    """Any target's result as a NumPy array: a key as its data, a float0 or a token as False."""
    name = str(getattr(value, "dtype", type(value).__name__))
    if "float0" in name or name == "Token":
        return np.zeros(getattr(value, "shape", ()), bool)
    return np.asarray(for_numpy(value))
