"""JAX's default generator, Threefry-2x32, bit for bit. A key is an array of uint32[..., 2]."""

import math
from collections.abc import Sequence

import numpy as np

from unjax.runtime.numpy.aliases import Array, Ints


def threefry2x32(key0: Array, key1: Array, x0: Array, x1: Array) -> tuple[Array, Array]:
    keys = (key0, key1, key0 ^ key1 ^ 0x1BD11BDA)
    x0, x1 = x0 + key0, x1 + key1
    for block in range(5):
        for shift in (17, 29, 16, 24) if block % 2 else (13, 15, 26, 6):
            x0 = x0 + x1
            x1 = (x1 << shift | x1 >> (32 - shift)) ^ x0
        x0, x1 = x0 + keys[(block + 1) % 3], x1 + (keys[(block + 2) % 3] + (block + 1))
    return x0, x1


def key_words(key: Array, rank: int = 0) -> list[Array]:
    """The words of some keys, each with `rank` new axes to broadcast along."""
    return list(np.moveaxis(key, -1, 0)[(..., *[None] * rank)])


def counter_words(shape: Ints) -> tuple[Array, Array]:
    """The upper and lower words of each element's position."""
    count = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    return (count >> 32).astype(np.uint32), count.astype(np.uint32)


def words_to_bits(words: Sequence[Array], width: int) -> Array:
    """Folds the words that a generator gives for one counter into one number of `width` bits."""
    if width == 64:
        half = len(words) // 2
        upper, lower = words_to_bits(words[:half], 32), words_to_bits(words[half:], 32)
        return upper.astype(np.uint64) << 32 | lower
    return np.bitwise_xor.reduce(words).astype(f"uint{width}")


def random_key(seed: Array) -> Array:
    upper = seed >> 32 if seed.itemsize == 8 else np.zeros_like(seed)
    return np.stack([upper, seed], axis=-1).astype(np.uint32)


def random_words(key: Array, shape: Ints) -> tuple[Array, Array]:
    key0, key1 = key_words(key, len(shape))
    return threefry2x32(key0, key1, *counter_words(shape))


def random_split(key: Array, shape: Ints) -> Array:
    return np.stack(random_words(key, shape), axis=-1)


def random_bits(key: Array, shape: Ints, width: int = 32) -> Array:
    return words_to_bits(random_words(key, shape), width)


def random_fold_in(key: Array, data: Array) -> Array:
    key0, key1 = key_words(key)
    return np.stack(threefry2x32(key0, key1, np.uint32(0), data.astype(np.uint32)), axis=-1)


def classic_words(key: Array, count: int) -> Array:
    """The stream of a key when jax_threefry_partitionable is off."""
    key0, key1 = key_words(key, 1)
    counters = np.pad(np.arange(count, dtype=np.uint32), (0, count % 2))
    return np.concatenate(threefry2x32(key0, key1, *np.split(counters, 2)), axis=-1)[..., :count]


def classic_split(key: Array, shape: Ints) -> Array:
    return classic_words(key, 2 * math.prod(shape)).reshape((*key.shape[:-1], *shape, 2))


def classic_bits(key: Array, shape: Ints, width: int = 32) -> Array:
    size = math.prod(shape)
    words = classic_words(key, -(-size * width // 32))
    if width == 64:
        bits = words_to_bits(np.split(words, 2, axis=-1), 64)
    else:
        bits = np.ascontiguousarray(words, "<u4").view(f"<u{width // 8}")[..., :size]
    return bits.reshape((*key.shape[:-1], *shape))
