"""The Threefry and Philox ciphers (Salmon et al., 2011), which turn a key and a counter into bits.

They are written as integer arithmetic on arrays of 32-bit words.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, apply, emit_all
from unjax.ir import DType, Shape
from unjax.ir.dtypes import U32, U64
from unjax.ir.sizes import at_most

Words = Sequence[Value]

_PARITY = 0x1BD11BDA
_ROTATIONS: dict[int, list[Shape]] = {
    2: [(13,), (15,), (26,), (6,), (17,), (29,), (16,), (24,)],
    4: [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)],
}
_PHILOX_MULTIPLIERS = {2: (0xD256D193,), 4: (0xCD9E8D57, 0xD2511F53)}
_PHILOX_STEPS = (0x9E3779B9, 0xBB67AE85)


def threefry(key: Words, counter: Words) -> list[Value]:
    """Threefry-2x32 or 4x32, with 20 rounds."""
    size = len(counter)
    schedule = [*key, reduce(operator.xor, key) ^ _PARITY]
    x = [word + part for word, part in zip(counter, key)]
    for turn in range(20):
        partners = range(1, size, 2)[:: -1 if turn % 2 else 1]
        for i, j, shift in zip(range(0, size, 2), partners, _ROTATIONS[size][turn % 8]):
            x[i] = x[i] + x[j]
            x[j] = (x[j] << shift | x[j] >> (32 - shift)) ^ x[i]
        if turn % 4 == 3:
            count = turn // 4 + 1
            added = [schedule[(count + i) % (size + 1)] for i in range(size)]
            added[-1] = added[-1] + count
            x = [word + part for word, part in zip(x, added)]
    return x


def threefry2x32(key: Words, counter: Words) -> list[Value]:
    """`threefry` as one operation, for which a target may have a rule."""
    return emit_all("threefry2x32", *xp.broadcast_arrays(*key, *counter))


def philox(key: Words, counter: Words) -> list[Value]:
    """Philox-2x32 or 4x32, with 10 rounds."""
    x = list(counter)
    for turn in range(10):
        lanes = zip(x[::2][::-1], x[1::2], _PHILOX_MULTIPLIERS[len(x)], key, _PHILOX_STEPS)
        x = []
        for word, other, multiplier, part, step in lanes:
            high = apply("mulhi", word, multiplier)
            x += [high ^ other ^ (part + turn * step % 2**32), word * multiplier]
    return x


def join(high: Value, low: Value) -> Value:
    return high.astype(U64) << 32 | low.astype(U64)


def halves(x: Value) -> list[Value]:
    """The low word, and then the high one."""
    return [x.astype(U32), (x >> 32).astype(U32)]


def positions(shape: Shape, dtype: DType) -> Value:
    """Each element's place in the flattened array."""
    return xp.iota((math.prod(shape),), dtype=dtype).reshape(shape)


def counters(shape: Shape) -> list[Value]:
    """The high and the low word of each element's position."""
    if not at_most(math.prod(shape), 2**32):
        return halves(positions(shape, U64))[::-1]
    return [xp.full((), 0, U32), positions(shape, U32)]


def bit_generator(
    state: Value, *, shape: Shape, dtype: DType, algorithm: str, **_: Any
) -> list[Value] | None:
    """XLA's `rng_bit_generator` on a CPU. The state is a 64-bit key and a 64-bit counter."""
    if state.dtype.bits < 32 or state.ndim != 1:
        return None
    key, start = state if state.dtype is U64 else join(state[1::2], state[::2])
    draw = _threefry_stream if algorithm == "rng_three_fry" else _philox_stream
    bits, used = draw(key, start, shape, dtype.bits == 64)
    words = [key, start + used]
    if state.dtype is U32:
        words = [half for word in words for half in halves(word)]
    return [xp.stack(words), bits.astype(dtype)]


def _philox_stream(key: Value, start: Value, shape: Shape, wide: bool) -> tuple[Value, int]:
    size, per_block = math.prod(shape), 2 if wide else 4
    used = -(-size // per_block)
    low = start + positions((used,), U64)
    words = philox(halves(key), halves(low) + halves(key + (low < start).astype(U64)))
    if wide:
        words = [join(words[1], words[0]), join(words[3], words[2])]
    return xp.stack(words, 1).reshape((used * per_block,))[:size].reshape(shape), used


def _threefry_stream(key: Value, start: Value, shape: Shape, wide: bool) -> tuple[Value, int]:
    if wide:
        low, high = threefry2x32(halves(key), halves(start + positions(shape, U64)))
        return join(high, low), math.prod(shape)
    # Each counter gives two neighbours along the first even axis, or else along the longest.
    sizes = list(shape or (1,))
    axis = next((i for i, size in enumerate(sizes) if not size % 2), None)
    axis = sizes.index(max(sizes)) if axis is None else axis
    length = sizes[axis]
    sizes[axis] = -(-length // 2)
    used = math.prod(sizes)
    pairs = threefry2x32(halves(key), halves(start + positions(tuple(sizes), U64)))
    sizes[axis] *= 2
    return xp.stack(pairs, axis + 1).reshape(sizes).along(axis, slice(length)).reshape(shape), used
