"""Run-time errors for generated JAX code."""

from collections.abc import Sequence
from typing import Any

import jax


def raise_error(messages: Sequence[str], which: Any, results: Any) -> Any:
    """Raises when the compiled program gets here. `results` says what it would have given."""

    def fail(which: Any) -> None:
        raise RuntimeError(messages[which])

    return jax.pure_callback(fail, results, which, vmap_method="sequential")
