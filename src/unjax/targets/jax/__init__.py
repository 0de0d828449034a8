"""The JAX target: source on JAX's public API."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Function
from unjax.read.installed import require_jax
from unjax.targets.base import Options, Output
from unjax.targets.jax.arguments import with_conversion
from unjax.targets.jax.dialect import JaxDialect
from unjax.targets.python import driver


def generate(function: Function, options: Options) -> Output:
    return driver.generate(function, options, JaxDialect())


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    require_jax("running the jax target", "choose the numpy or the c target")
    return with_conversion(function, driver.load(function, options, JaxDialect()))
