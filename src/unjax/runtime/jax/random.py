"""Random keys for generated JAX code."""

from typing import Any

import jax


def seeded_key(seed: Any, impl: str) -> Any:
    """The key of exactly this seed. JAX would add `jax_random_seed_offset` to it."""
    offset = jax.config.jax_random_seed_offset
    return jax.random.key(seed - offset if offset else seed, impl=impl)
