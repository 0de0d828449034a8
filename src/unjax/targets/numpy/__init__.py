"""The NumPy target: one module that needs NumPy alone, unless its header says more."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Function
from unjax.targets.numpy.dialect import NumpyModule
from unjax.targets.python import driver
from unjax.targets.record import Options, Output


def generate(function: Function, options: Options) -> Output:
    return driver.generate(function, options, NumpyModule)


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    return driver.load(function, options, NumpyModule)
