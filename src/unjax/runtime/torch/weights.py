"""Holds the weights of a generated model."""

import copy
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

    # Only for: reserved names
    def __setattr__(self, name: str, value: Any) -> None:
        """The mode is set on every module, also on one with a weight that is called `training`."""
        (object if name == "training" else nn.Module).__setattr__(self, name, value)

    def tree(self) -> dict[Any, Any]:
        parts = {key: getattr(self, str(key)) for key in self.layout_keys}
        # Only for: reserved names
        own = {**self._modules, **self._parameters, **self._buffers}
        # Only for: reserved names
        parts = {key: own.get(str(key), x) for key, x in parts.items()}
        return {key: Weights.tree(x) if isinstance(x, Weights) else x for key, x in parts.items()}

    def load_weights(self, path: Any) -> None:
        state, own = load_file(path), self.state_dict()
        # Only for: unused weights
        state = {x: state[x] for x in state if not f"{x}.".startswith(self.UNUSED_PREFIXES)}
        for name in sorted(state.keys() | own.keys()):
            if name not in state or name not in own or state[name].shape != own[name].shape:
                raise ValueError(f"cannot load {path}: it and the model differ in {name}")
        self.load_state_dict(state)
