"""Writes the operations on PRNG keys as arithmetic on their data, with the same bits as in JAX.

random_fold_in(key, n)   ->   random_wrap(threefry2x32(random_unwrap(key), [0, n]))
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose import ciphers
from unjax.decompose.ciphers import Words, counters, join
from unjax.decompose.value import Value, emit, emit_all, formulas
from unjax.errors import CannotExpress
from unjax.ir import DType, Shape, dtypes
from unjax.ir.dtypes import U32, U64
from unjax.read.pallas import device_specific

_USE_THREEFRY = "Use JAX's default generator, threefry2x32."


def _zeros(count: int) -> list[Value]:
    return [xp.full((), 0, U32)] * count


def _before(key: Words, shape: Shape) -> list[Value]:
    """The words of some keys, with axes to broadcast along `shape`."""
    return [word.reshape(word.shape + (1,) * len(shape)) if word.ndim else word for word in key]


@dataclass(frozen=True)
class _Generator:
    """A generator that encrypts counters. A key is a list of words, each an array."""

    cipher: Callable[[Words, Words], list[Value]]
    width: int  # Words in a counter.
    key_size: int

    def seed(self, high: Value, low: Value) -> Words:
        if self.cipher is ciphers.philox:
            counter = [high, low, *_zeros(self.width - 2)]
            return self.cipher(_zeros(self.key_size), counter)[: self.key_size]
        return [high, low] if self.width == 2 else self.cipher([high, low, *_zeros(2)], _zeros(4))

    def split(self, key: Words, shape: Shape) -> Words:
        counter = _zeros(self.width - 2) + counters(shape)
        return self.cipher(_before(key, shape), counter)[: self.key_size]

    def fold_in(self, key: Words, data: Value) -> Words:
        return self.cipher(key, [*_zeros(self.width - 1), data])[: self.key_size]

    def words(self, key: Words, shape: Shape) -> Words:
        """The independent words that it has for each element."""
        return self.cipher(_before(key, shape), counters(shape) + _zeros(self.width - 2))

    def bits(self, key: Words, shape: Shape, width: int) -> Value:
        if width == 64 and self.width == 4:
            cause = "the 64-bit draws of this generator differ between releases of JAX"
            raise CannotExpress(cause, _USE_THREEFRY)
        return self.streams(key, shape, width, 1)[0]

    def streams(self, key: Words, shape: Shape, width: int, count: int) -> list[Value]:
        needed = count * (2 if width == 64 else 1)
        if needed <= self.width:
            raw, step = self.words(key, shape), self.width // needed
            words = [reduce(operator.xor, raw[i : i + step]) for i in range(0, self.width, step)]
        else:
            subkeys = self.split(key, (needed // self.width,))
            unstacked = zip(*(word.moveaxis(-1, 0) for word in subkeys))
            words = [word for subkey in unstacked for word in self.words(subkey, shape)]
        if width == 64:
            return list(map(join, words[::2], words[1::2]))
        return [word.astype(dtypes.unsigned(width)) for word in words]


class _ClassicThreefry(_Generator):
    """Threefry without `jax_threefry_partitionable`."""

    def _stream(self, key: Words, count: int) -> Value:
        if count >= 2**32 - 1:
            raise CannotExpress("it draws too much at once", "Set `jax_threefry_partitionable`.")
        half = -(-count // 2)
        first = xp.iota((half,), dtype=U32)
        second = xp.where(first + half < count, first + half, 0)
        return xp.concatenate(self.cipher(_before(key, (half,)), [first, second]), -1)[..., :count]

    def split(self, key: Words, shape: Shape) -> Words:
        stream = self._stream(key, 2 * math.prod(shape))
        return list(stream.reshape((*key[0].shape, *shape, 2)).moveaxis(-1, 0))

    def words(self, key: Words, shape: Shape) -> Words:
        return list(self.bits(key, (2, *shape), 32).moveaxis(key[0].ndim, 0))

    def bits(self, key: Words, shape: Shape, width: int) -> Value:
        size, batch = math.prod(shape), key[0].shape
        count = -(-size * width // 32)
        stream = self._stream(key, count)
        if width == 64:
            return join(stream[..., :size], stream[..., size:]).reshape(batch + shape)
        pieces = stream.view(dtypes.unsigned(width)).reshape((*batch, count * 32 // width))
        return pieces[..., :size].reshape(batch + shape)


class _SplittingThreefry(_ClassicThreefry):
    """The same before JAX 0.12.2, where each stream has a key of its own."""

    def words(self, key: Words, shape: Shape) -> Words:
        subkeys = self.split(key, (2,))
        return [self.bits([word[..., i] for word in subkeys], shape, 32) for i in range(2)]


@dataclass(frozen=True)
class _XlaGenerator(_Generator):
    """The `rbg` generator: two Threefry keys, from which XLA draws the bits."""

    half: _Generator

    def seed(self, high: Value, low: Value) -> Words:
        return [high, low, high, low]

    def split(self, key: Words, shape: Shape) -> Words:
        return [*self.half.split(key[:2], shape), *self.half.split(key[2:], shape)]

    def fold_in(self, key: Words, data: Value) -> Words:
        return [*self.half.fold_in(key[:2], data), *self.half.fold_in(key[2:], data)]

    def words(self, key: Words, shape: Shape) -> Words:
        return [self.bits(key, shape, 32)]

    def bits(self, key: Words, shape: Shape, width: int) -> Value:
        """For an array of keys, JAX draws everything from the first."""
        batch, dtype = key[0].shape, dtypes.unsigned(width)
        if 0 in batch:
            return xp.full(batch + shape, 0, dtype)
        state = xp.stack([word[(0,) * word.ndim] for word in key])
        settings = {"shape": batch + shape, "dtype": dtype, "algorithm": "rng_default"}
        return emit_all("rng_bit_generator", state, **settings)[1]


class _UnsafeXlaGenerator(_XlaGenerator):
    def split(self, key: Words, shape: Shape) -> Words:
        rows = self.bits(key, (10 * math.prod(shape), 4), 32)[..., ::10, :]
        return list(rows.reshape((*key[0].shape, *shape, 4)).moveaxis(-1, 0))

    def fold_in(self, key: Words, data: Value) -> Words:
        seeded = xp.broadcast_arrays(*self.seed(xp.full((), 0, U32), data))
        masks = self.bits(seeded, (10, 4), 32)[..., -1, :].moveaxis(-1, 0)
        return [word ^ mask for word, mask in zip(key, masks)]


def _generator(dtype: DType, partitionable: bool = True, splits: bool = False) -> _Generator:
    classic = _SplittingThreefry if splits else _ClassicThreefry
    threefry = (_Generator if partitionable else classic)(ciphers.threefry2x32, 2, 2)
    generators = {
        "threefry2x32": threefry,
        "threefry4x32": _Generator(ciphers.threefry, 4, 4),
        "philox2x32": _Generator(ciphers.philox, 2, 1),
        "philox4x32": _Generator(ciphers.philox, 4, 2),
        "rbg": _XlaGenerator(ciphers.philox, 1, 4, threefry),
        "unsafe_rbg": _UnsafeXlaGenerator(ciphers.philox, 1, 4, threefry),
    }
    if dtype.key_impl not in generators:
        raise device_specific("a key of the TPU's own generator")
    return generators[dtype.key_impl]


def _words(keys: Value) -> Words:
    data = emit("random_unwrap", keys)
    return [data[..., index] for index in range(data.shape[-1])]


def _keys(words: Words, dtype: DType) -> Value:
    return emit("random_wrap", xp.stack(words, -1), impl=dtype)


def _seed(seeds: Value, *, impl: DType) -> Value:
    high = (seeds.astype(U64) >> 32).astype(U32) if seeds.dtype.bits == 64 else xp.full((), 0, U32)
    return _keys(_generator(impl).seed(high, seeds.astype(U32)), impl)


def _split(keys: Value, *, shape: Shape, partitionable: bool, **_: Any) -> Value:
    return _keys(_generator(keys.dtype, partitionable).split(_words(keys), shape), keys.dtype)


def _fold_in(keys: Value, data: Value) -> Value:
    return _keys(_generator(keys.dtype).fold_in(_words(keys), data.astype(U32)), keys.dtype)


def _bits(keys: Value, *, bit_width: int, shape: Shape, num_streams: int, **mode: Any) -> Words:
    generator = _generator(keys.dtype, mode["partitionable"], mode["splits_for_streams"])
    if num_streams == 1:
        return [generator.bits(_words(keys), shape, bit_width)]
    return generator.streams(_words(keys), shape, bit_width, num_streams)


def _hidden_state(*_: Value, **__: Any) -> Value:
    raise CannotExpress("it draws from XLA's hidden state", "Use `jax.random.uniform` with a key.")


DECOMPOSITIONS = formulas(
    {
        "random_seed": _seed,
        "random_split": _split,
        "random_fold_in": _fold_in,
        "random_bits": _bits,
        "threefry2x32": lambda *words: ciphers.threefry(words[:2], words[2:]),
        "iota_2x32_shape": lambda shape, **_: counters(shape),
        "rng_bit_generator": ciphers.bit_generator,
        "rng_uniform": _hidden_state,
    }
)
