"""The JAX target: source on JAX's public API."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.errors import UnjaxError
from unjax.ir import Function
from unjax.targets.base import Options, Output
from unjax.targets.jax.dialect import JaxDialect
from unjax.targets.python import driver


def generate(function: Function, options: Options) -> Output:
    return driver.generate(function, options, JaxDialect())


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    try:
        import jax  # noqa: F401
    except ImportError:
        raise UnjaxError(
            "running the jax target needs JAX. Install it with `pip install jax`, "
            "or choose the numpy or the c target."
        ) from None
    return driver.load(function, options, JaxDialect())
