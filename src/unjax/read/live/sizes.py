"""Converts between JAX's symbolic dimensions and the IR's sizes."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import jax

from unjax.errors import CannotExpress
from unjax.ir import DType, Type, dtypes
from unjax.ir.sizes import Scope, Size
from unjax.ir.sizes.forms import computed, form_of
from unjax.ir.sizes.terms import Terms, names_in
from unjax.read.live import internals
from unjax.read.text import dimensions

_SCOPES: WeakKeyDictionary[Any, Scope] = WeakKeyDictionary()


def is_size(value: Any) -> bool:
    """As opposed to a value that the program computes."""
    return isinstance(value, int) or jax.export.is_symbolic_dim(value)


def read_size(dimension: Any) -> int:
    if not jax.export.is_symbolic_dim(dimension):
        return int(dimension)
    if dimension.scope not in _SCOPES:
        constraints = internals.explicit_constraints(dimension.scope)
        _SCOPES[dimension.scope] = dimensions.scope_with(constraints)
    return _parsed(str(dimension), _SCOPES[dimension.scope])


@lru_cache(maxsize=4096)
def _parsed(text: str, scope: Scope) -> int:
    size = dimensions.in_scope(text, scope)
    if size is None:
        raise CannotExpress(
            f"the size {text[:80]} is too intricate", "Trace with a fixed size there."
        )
    return size


def jax_size(size: int) -> Any:
    return _dimension(size.terms, _jax_scope(size.scope)) if isinstance(size, Size) else size


def _dimension(terms: Terms, scope: Any) -> Any:
    names = {x: jax.export.symbolic_shape(x, scope=scope)[0] for x in names_in(terms)}
    return computed(form_of(terms), names, max=jax.core.max_dim, min=jax.core.min_dim)


@cache
def _jax_scope(scope: Scope) -> Any:
    free = jax.export.SymbolicScope()
    made = jax.export.SymbolicScope([f"{_dimension(x, free)} >= 0" for x in scope.constraints])
    _SCOPES[made] = scope
    return made


def jax_dtype(dtype: DType) -> Any:
    if dtype.key_impl:
        return jax.random.key_dtype(dtype.key_impl)
    return jax.dtypes.float0 if dtype is dtypes.FLOAT0 else dtype.numpy


def jax_struct(type: Type) -> Any:
    return jax.ShapeDtypeStruct(tuple(map(jax_size, type.shape)), jax_dtype(type.dtype))


def require_one_scope(shapes: Sequence[Sequence[Any]]) -> None:
    """JAX tells equal names apart if they come from two calls, and the output could not."""
    sizes = (x for shape in shapes for x in shape if jax.export.is_symbolic_dim(x))
    if len({x.scope for x in sizes}) > 1:
        raise CannotExpress(
            "its symbolic sizes come from several scopes",
            "Make them in one call of `jax.export.symbolic_shape`, or give each call one `scope`.",
        )
