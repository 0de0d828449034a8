"""What `Program.compile("torch")` gives: an `nn.Module` with the function's weights."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from unjax import pickling
from unjax.calling.calls import Caller
from unjax.calling.references import with_references
from unjax.ir import Weights as Arrays
from unjax.read.loaded import Loaded
from unjax.read.weights import with_plain_keys
from unjax.runtime.torch.weights import Weights
from unjax.targets.record import Target, find_target
from unjax.targets.torch.model import unused_prefixes
from unjax.targets.torch.tensors import as_tensor


class _Code:
    """The part that copies of a model share. It is generated again where it is unpickled."""

    def __init__(self, loaded: Loaded, target: Target, optimize: bool) -> None:
        self._loaded, self._target, self._optimize = loaded, target, optimize
        self.function = with_plain_keys(loaded.with_any_weights(target.keeps_rules))
        flat = target.load(dataclasses.replace(self.function, weights=None), optimize)
        self.flat = with_references(loaded, self.function, target, flat)
        self.caller = Caller(loaded, loaded.function(target.keeps_rules))
        weights = self.function.weights
        self.paths = list(self.function.parameters[0].tree.paths()) if weights else []

    def __deepcopy__(self, memo: Any) -> "_Code":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        data = pickling.dumps(self._loaded, (self._target.keeps_rules,), weights=True)
        return _unpickled, (data, self._target.name, self._optimize)


def _unpickled(data: bytes, target: str, optimize: bool) -> _Code:
    return _Code(pickling.loads(data), find_target(target), optimize)


class CompiledModel(Weights):
    def __init__(self, loaded: Loaded, target: Target, optimize: bool) -> None:
        code = _Code(loaded, target, optimize)
        weights = code.function.weights or Arrays(())
        tensors = (
            (nn.Buffer if x.name in weights.buffers else nn.Parameter)(as_tensor(np.array(x.value)))
            for x in weights.arrays
        )
        super().__init__(code.function.parameters[0].tree.build(tensors) if code.paths else {})
        self._code, self.UNUSED_PREFIXES = code, unused_prefixes(weights)
        self.__name__, self.__signature__ = code.function.name, code.caller.signature

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        code, tree = self._code, self.tree()
        weights = [_part(tree, path) for path in code.paths]

        def flat(*leaves: Any) -> Sequence[Any]:
            return code.flat(*weights, *leaves)

        return code.caller.call(
            flat, args, kwargs, without_jax=torch.compiler.is_dynamo_compiling()
        )


def _part(tree: Mapping[Any, Any], path: Sequence[Any]) -> Any:
    for key in path:
        tree = tree[key]
    return tree
