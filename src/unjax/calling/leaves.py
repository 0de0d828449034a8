"""Converts flat arguments to NumPy arrays, and puts them back into their containers."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Function
from unjax.read.loaded import Loaded
from unjax.targets.arguments import as_array


def as_arguments(function: Function, values: Sequence[Any]) -> list[NDArray[Any]]:
    """NumPy arrays of the parameters' types: keys as their data, references as their contents."""
    return [
        as_array(x[...] if type.ref and hasattr(x, "shape") else x, type.plain(), path)
        for x, type, path in zip(values, function.body.param_types, function.leaf_labels())
    ]


def build_arguments(loaded: Loaded, function: Function, leaves: Sequence[Any]) -> tuple[Any, ...]:
    """Positional arguments around flat values."""
    function, remaining = function.without_references(), iter(leaves)
    values = (
        loaded.containers.arguments.build(leaves)
        if loaded.containers
        else [parameter.tree.build(remaining) for parameter in function.parameters]
    )
    args: list[Any] = []
    for parameter, value in zip(function.parameters, values):
        if parameter.kind == "**" or (parameter.kind == "keyword" and function.has_star):
            raise ArgumentError(f"{function.name} takes keywords that cannot be given by position")
        args += value if parameter.kind == "*" else [value]
    return tuple(args)


def sizes_of(function: Function, values: Sequence[Any]) -> dict[str, int]:
    """The named sizes in a call with these flat arguments."""
    sizes = function.named_sizes()
    return sizes.values([x.shape for x in as_arguments(function, values)]) if sizes else {}
