"""The JAX target: source on JAX's public API."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Function
from unjax.read.installed import require_jax
from unjax.targets.jax.arguments import with_conversion
from unjax.targets.jax.dialect import JaxModule
from unjax.targets.python import driver
from unjax.targets.record import Options, Output


def generate(function: Function, options: Options) -> Output:
    return driver.generate(function, options, JaxModule)


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    require_jax("running the jax target", "choose the numpy or the c target")
    return with_conversion(function, driver.load(function, options, JaxModule))
