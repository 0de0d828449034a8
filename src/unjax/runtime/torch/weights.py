"""Holds the weights of a generated model."""

import copy
import functools
from keyword import iskeyword
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn


class Weights(nn.Module):
    """Parameters and buffers under their JAX paths. A shape stands for a float32 parameter."""

    def __init__(self, layout: dict[Any, Any]) -> None:
        super().__init__()
        self.attributes = {key: str(key) for key in layout}
        # Only for: reserved names
        avoid_reserved_names(self)
        for key, part in layout.items():
            if isinstance(part, tuple):
                part = nn.Parameter(torch.empty(part, dtype=torch.float32))
            # Only for: other tensors
            elif torch.is_tensor(part):
                part = copy.deepcopy(part)
            setattr(self, self.attributes[key], Weights(part) if isinstance(part, dict) else part)

    def tree(self) -> dict[Any, Any]:
        parts = {key: getattr(self, name) for key, name in self.attributes.items()}
        return {key: x.tree() if isinstance(x, Weights) else x for key, x in parts.items()}

    def load_weights(self, path: Any) -> None:
        state, own = load_file(path), self.state_dict()
        # Only for: unused weights
        state = {x: state[x] for x in state if not f"{x}.".startswith(self.UNUSED_PREFIXES)}
        for name in sorted(state.keys() | own.keys()):
            if name not in state or name not in own or state[name].shape != own[name].shape:
                raise ValueError(f"cannot load {path}: it and the model differ in {name}")
        self.load_state_dict(state)


def avoid_reserved_names(module: Any) -> None:
    """A key such as `type` or `if` gets the attribute `type_` or `if_`, but not in a state dict."""
    renamed = {}
    for key, name in module.attributes.items():
        while (
            iskeyword(name) or hasattr(module, name) or (name != key and name in module.attributes)
        ):
            name += "_"
        if name != str(key):
            module.attributes[key], renamed[name] = name, key
    if renamed:
        module.register_state_dict_post_hook(functools.partial(rename_entries, renamed))
        back = {key: name for name, key in renamed.items()}
        module.register_load_state_dict_pre_hook(functools.partial(rename_entries, back))


def rename_entries(names: dict[str, str], module: Any, state: Any, prefix: str, *_: Any) -> None:
    for entry in [x for x in state if x.startswith(prefix)]:
        first, dot, rest = entry.removeprefix(prefix).partition(".")
        state[prefix + names.get(first, first) + dot + rest] = state.pop(entry)
