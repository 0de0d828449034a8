"""JAX's default generator, Threefry-2x32, bit for bit. A key is a tensor of uint32[..., 2].

PyTorch has no arithmetic on uint32, so the words are int32 while they are worked on.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def threefry_words(key0: Tensor, key1: Tensor, x0: Any, x1: Tensor) -> tuple[Tensor, Tensor]:
    keys = (key0, key1, key0 ^ key1 ^ 0x1BD11BDA)
    x0, x1 = x0 + key0, x1 + key1
    for block in range(5):
        for shift in (17, 29, 16, 24) if block % 2 else (13, 15, 26, 6):
            x0 = x0 + x1
            x1 = ((x1 << shift) | ((x1 >> (32 - shift)) & ((1 << shift) - 1))) ^ x0
        x0, x1 = x0 + keys[(block + 1) % 3], x1 + (keys[(block + 2) % 3] + (block + 1))
    return x0, x1


def threefry2x32(*words: Tensor) -> list[Tensor]:
    return [x.view(torch.uint32) for x in threefry_words(*(x.view(torch.int32) for x in words))]


def counted_words(key: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Two words for each element, from its position."""
    count = torch.arange(math.prod(shape), device=key.device).reshape(shape)
    words = key.view(torch.int32).reshape(*key.shape[:-1], *[1] * len(shape), 2)
    return threefry_words(words[..., 0], words[..., 1], (count >> 32).int(), count.int())


def random_key(seed: Tensor) -> Tensor:
    upper = seed.long() >> 32 if seed.element_size() == 8 else torch.zeros_like(seed)
    return torch.stack([upper.int(), seed.int()], dim=-1).view(torch.uint32)


def random_split(key: Tensor, shape: Sequence[int]) -> Tensor:
    return torch.stack(counted_words(key, shape), dim=-1).view(torch.uint32)


def random_bits(key: Tensor, shape: Sequence[int]) -> Tensor:
    return torch.bitwise_xor(*counted_words(key, shape)).view(torch.uint32)


def random_bits64(key: Tensor, shape: Sequence[int]) -> Tensor:
    upper, lower = counted_words(key, shape)
    return ((upper.long() << 32) | (lower.long() & 0xFFFFFFFF)).view(torch.uint64)


def random_fold_in(key: Tensor, data: Tensor) -> Tensor:
    words = key.view(torch.int32)
    pair = threefry_words(words[..., 0], words[..., 1], 0, data.int())
    return torch.stack(pair, dim=-1).view(torch.uint32)
