"""Holds the weights of a generated model."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn


class Weights(nn.Module):
    """Parameters and buffers under their JAX paths. A shape stands for a float32 parameter."""

    def __init__(self, layout: dict[Any, Any]) -> None:
        super().__init__()
        self.layout_keys = list(layout)
        for key, part in layout.items():
            if isinstance(part, tuple):
                part = nn.Parameter(torch.empty(part, dtype=torch.float32))
            # Only for: other tensors
            elif torch.is_tensor(part):
                part = copy.deepcopy(part)
            # Only for: reserved names
            if hasattr(self, str(key)):  # `setattr` would refuse it, or hide a method.
                table: Any = self._parameters if isinstance(part, nn.Parameter) else self._buffers
                table = self._modules if isinstance(part, dict) else table
                table[str(key)] = Weights(part) if isinstance(part, dict) else part
                continue
            setattr(self, str(key), Weights(part) if isinstance(part, dict) else part)

    def tree(self) -> dict[Any, Any]:
        parts = {key: getattr(self, str(key)) for key in self.layout_keys}
        # Only for: reserved names
        own = {**self._modules, **self._parameters, **self._buffers}
        # Only for: reserved names
        parts = {key: own.get(str(key), x) for key, x in parts.items()}
        return {key: Weights.tree(x) if isinstance(x, Weights) else x for key, x in parts.items()}

    def load_weights(self, path: Any) -> Any:
        # Only for: unused weights
        if unused := getattr(self, "UNUSED", ()):
            return self.load_state_dict(without_unused(load_file(path), unused))
        return self.load_state_dict(load_file(path))


def without_unused(state: dict[str, Any], unused: Sequence[str]) -> dict[str, Any]:
    """A checkpoint may have parts that the function never reads."""
    ignored = tuple(f"{name}." for name in unused)
    return {name: x for name, x in state.items() if not f"{name}.".startswith(ignored)}
