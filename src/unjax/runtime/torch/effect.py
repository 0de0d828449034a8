"""Hands tensors to callbacks as NumPy arrays, which is how JAX does it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from unjax.runtime.effect import promised_leaves


def to_numpy(x: Tensor) -> Any:
    is_narrow = x.is_floating_point() and x.dtype != torch.float16 and x.element_size() < 4
    return (x.float() if is_narrow else x).numpy(force=True).copy()


def callback_results(results: Any, types: Sequence[Any], device: Any = None) -> list[Tensor]:
    leaves = promised_leaves(results, [shape for shape, _ in types])
    return [
        torch.tensor(leaf.tolist(), dtype=dtype, device=device).reshape(shape)
        for leaf, (shape, dtype) in zip(leaves, types)
    ]
