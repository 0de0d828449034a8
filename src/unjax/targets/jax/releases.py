"""Tells what the installed JAX lacks, since a printed jaxpr may come from a newer one."""

import importlib
from functools import cache

from unjax.read.installed import has_jax

# In `jax.lax` since 0.12.
_RECENT = frozenset(
    (
        *("sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "atan2pi", "exp2m1", "log2"),
        *("log2p1", "fma", "fmuladd", "one_minus_square", "polynomial", "psum_scatter_start"),
    )
)


@cache
def lax_lacks(name: str) -> bool:
    """Whether the installed JAX has no such function. The equation is then decomposed."""
    if name not in _RECENT or not has_jax():
        return False
    from jax import lax

    return not hasattr(lax, name)


def jax_lacks_inlining() -> bool:
    if not has_jax():
        return False
    return not hasattr(importlib.import_module("jax"), "Inline")
