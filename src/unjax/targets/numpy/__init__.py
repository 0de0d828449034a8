"""The NumPy target: one module that needs NumPy alone, unless its header says more."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Function
from unjax.targets.base import Options, Output
from unjax.targets.numpy.dialect import NumpyDialect
from unjax.targets.python import driver


def generate(function: Function, options: Options) -> Output:
    return driver.generate(function, options, NumpyDialect())


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    return driver.load(function, options, NumpyDialect())
