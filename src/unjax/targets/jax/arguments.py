"""Converts arguments for JAX output before `jax.jit` can narrow them unchecked."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from unjax.ir import Function, Type, dtypes
from unjax.runtime.conversion import converted
from unjax.targets.arguments import (
    Special,
    as_array,
    for_jax,
    for_numpy,
    is_small_number,
    long_form,
    refusing,
)
from unjax.targets.record import Flat


def jax_leaf(type: Type, stays_weak: bool) -> str | Special:
    if type.dtype.kind == "k":
        name = f"{type.dtype.name}[{','.join(map(str, type.shape))}]"
        return name if type.ref else Special("Key", (type.dtype.key_impl, long_form(type)))
    return Special("Empty") if type.dtype.kind in "0t" else "~" * stays_weak + long_form(type)


def needs_values(type: Type) -> bool:
    """Whether a conversion to this type has to see the numbers, which a tracer does not show."""
    is_safe = type.dtype in (dtypes.BOOL, dtypes.F32, dtypes.C64) or type.dtype.kind in "k0t"
    return not (is_safe or type.ref)


def with_conversion(function: Function, flat: Flat) -> Flat:
    """Converts concrete arguments first, and gives a NumPy array what its reference ends with."""
    types = function.body.param_types
    converters = list(map(_converter, types, function.leaf_labels()))
    references = [position for position, type in enumerate(types) if type.ref]
    convert = refusing(lambda leaves: [to(x) for to, x in zip(converters, leaves)])

    def call(*leaves: Any) -> Sequence[Any]:
        args = convert(leaves)
        results = flat(*args)
        for position in references:
            if args[position] is not leaves[position]:
                leaves[position][...] = for_numpy(args[position][...])
        return results

    return call


def _as_concrete(value: Any, expected: str, path: str) -> Any:
    """Converts a value whose numbers can still be seen. The generated code checks the others."""
    import jax

    wanted = expected.lstrip("~")
    if isinstance(value, jax.Array) and value.dtype == wanted.split("[")[0]:
        return value
    if any(isinstance(x, jax.core.Tracer | jax.Ref) for x in jax.tree.leaves(value)):
        return value
    array = converted(value, wanted, path)
    return array.item() if expected[0] == "~" and type(value) in (int, float, complex) else array


def _converter(type: Type, path: str) -> Callable[[Any], Any]:
    from unjax.runtime.jax import arguments as runtime

    if type.ref:
        return lambda x: for_jax(as_array(x, type, path), type) if isinstance(x, np.ndarray) else x
    leaf = jax_leaf(type, type.weak)
    if isinstance(leaf, str):
        return lambda x: x if is_small_number(x, type) else _as_concrete(x, leaf, path)
    special = getattr(runtime, leaf.name)(*leaf.args)
    return partial(special.conform, path=path, as_array=_as_concrete)
