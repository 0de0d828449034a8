"""A text may come from a newer JAX than the one that is installed to run its output."""

import importlib.util
from functools import cache

# In `jax.lax` since 0.12.
_RECENT = frozenset(
    (
        *("sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "atan2pi", "exp2m1", "log2"),
        *("log2p1", "fma", "fmuladd", "one_minus_square", "polynomial"),
    )
)


@cache
def lax_lacks(name: str) -> bool:
    """Whether the installed JAX has no such function. The equation is then decomposed."""
    if name not in _RECENT or importlib.util.find_spec("jax") is None:
        return False
    from jax import lax

    return not hasattr(lax, name)


def jax_lacks_inlining() -> bool:
    if importlib.util.find_spec("jax") is None:
        return False
    return not hasattr(importlib.import_module("jax"), "Inline")
