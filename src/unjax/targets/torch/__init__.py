"""The PyTorch target: a function and an `nn.Module`, which need PyTorch and safetensors alone."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Function
from unjax.read.weights import with_plain_keys
from unjax.targets.python import driver
from unjax.targets.record import Options, Output
from unjax.targets.torch.dialect import TorchModule
from unjax.targets.torch.model import publish_model


def generate(function: Function, options: Options) -> Output:
    return driver.generate(with_plain_keys(function), options, TorchModule, publish_model)


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    from unjax.targets.torch.tensors import taking_any_arrays

    # `torch.compile` would import the module that the globals name.
    return taking_any_arrays(function, driver.load(function, options, TorchModule, nameless=True))
