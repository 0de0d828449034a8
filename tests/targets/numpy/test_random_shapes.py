"""Operations with many settings, on seeded random choices of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.targets.numpy.checks import assert_like_jax

ROUNDS = 12


def ints(rng, low, high, count):
    return tuple(int(x) for x in rng.integers(low, high, count))


def values(rng, shape):
    return rng.integers(-9, 10, shape).astype(np.float32)


def window_layout(rng):
    """An operand, indices that stray out of range, and how windows of it are laid out."""
    shape = ints(rng, 1, 5, rng.integers(1, 4))
    roles = rng.choice(["window", "collapsed", "batch"], len(shape), p=[0.45, 0.4, 0.15])
    collapsed, batching = (
        tuple(axis for axis, role in enumerate(roles) if role == name)
        for name in ("collapsed", "batch")
    )
    free = [axis for axis in range(len(shape)) if axis not in batching]
    indexed = tuple(int(axis) for axis in rng.permutation(free)[: rng.integers(1, 4)])
    sizes = [int(rng.integers(1, n + 1)) if r == "window" else 1 for n, r in zip(shape, roles)]
    extra = ints(rng, 1, 4, rng.integers(0, 3))
    batch = (*extra, *(shape[axis] for axis in batching))
    indices = rng.integers(-1, 5, (*batch, len(indexed))).astype(rng.choice(["int32", "uint8"]))
    count = len(shape) - len(collapsed) - len(batching)
    offsets = tuple(sorted(int(axis) for axis in rng.permutation(len(batch) + count)[:count]))
    numbers = offsets, collapsed, indexed, batching, tuple(range(len(extra), len(batch)))
    return values(rng, shape), indices, numbers, sizes


def gather(rng):
    x, indices, numbers, sizes = window_layout(rng)
    mode = str(rng.choice(["clip", "fill", "promise_in_bounds"]))
    numbers = lax.GatherDimensionNumbers(*numbers)
    return (lambda x, i: lax.gather(x, i, numbers, sizes, mode=mode)), (x, indices)


def scatter(rng):
    x, indices, numbers, sizes = window_layout(rng)
    gathered = lax.GatherDimensionNumbers(*numbers)
    shape = jax.eval_shape(lambda: lax.gather(x, indices, gathered, sizes)).shape
    op = rng.choice([lax.scatter_add, lax.scatter_sub, lax.scatter_mul, lax.scatter_max])
    mode, numbers = str(rng.choice(["clip", "drop"])), lax.ScatterDimensionNumbers(*numbers)
    return (lambda *args: op(*args, numbers, mode=mode)), (x, indices, values(rng, shape))


def pad(rng):
    shape = ints(rng, 0, 5, 2)
    config = []
    for size in shape:
        low, high, between = *ints(rng, -4, 4, 2), int(rng.integers(0, 3))
        config.append((low, max(high, -low - size - between * max(size - 1, 0)), between))
    return (lambda x: lax.pad(x, np.float32(7), config)), (values(rng, shape),)


def window(rng):
    size, strides, base, dilation = (ints(rng, 1, 3, 2) for _ in range(4))
    padding = [ints(rng, 0, 3, 2) for _ in range(2)]

    def fn(x):
        def pool(x, start, op, *dilations):
            return lax.reduce_window(x, start, op, size, strides, padding, *dilations)

        named = pool(x, 0.0, lax.add, base, dilation), pool(x, np.inf, lax.min, base, dilation)
        largest, pullback = jax.vjp(lambda x: pool(x, -np.inf, lax.max), x)
        _, tangent = jax.jvp(lambda x: pool(x, -np.inf, lax.max), (x,), (2 * x,))
        return named, pool(x, 1.0, lax.mul), pullback(jnp.ones_like(largest)), tangent

    return fn, (values(rng, ints(rng, 1, 6, 2)),)


def convolution(rng):
    rank, groups = int(rng.integers(1, 3)), int(rng.integers(1, 3))
    feature_groups, batch_groups = rng.permutation([groups, 1]).tolist()
    specs = [tuple(rng.permutation(rank + 2).tolist()) for _ in range(3)]
    image = (2 * batch_groups, 2 * feature_groups, *ints(rng, 3, 6, rank))
    kernel = (3 * groups, 2, *ints(rng, 1, 4, rank))
    args = [values(rng, s).transpose(np.argsort(spec)) for s, spec in zip((image, kernel), specs)]
    strides, input_dilation, kernel_dilation = (ints(rng, 1, 3, rank) for _ in range(3))
    padding = [ints(rng, -1, 3, 2) for _ in range(rank)]
    settings = strides, padding, input_dilation, kernel_dilation, lax.ConvDimensionNumbers(*specs)
    return (
        lambda *xs: lax.conv_general_dilated(*xs, *settings, feature_groups, batch_groups)
    ), args


def product(rng):
    batch, summed, left, right = (ints(rng, 1, 4, rng.integers(0, 3)) for _ in range(4))
    args, places = [], []
    for shape in (batch + summed + left, batch + summed + right):
        place = rng.permutation(len(shape)).tolist()
        args.append(values(rng, shape).transpose(np.argsort(place).astype(int)))
        places.append((place[len(batch) : len(batch + summed)], place[: len(batch)]))
    return (lambda x, y: lax.dot_general(x, y, tuple(zip(*places)))), args


def indexing(rng):
    """What people write: integers, slices and index arrays, read and updated."""
    x, rows = values(rng, (4, 3, 5)), rng.integers(-6, 6, (2,)).astype(np.int32)
    picks, start = rng.integers(0, 6, 3), np.int32(rng.integers(-6, 6))

    def fn(x, rows, start):
        options = [slice(None), slice(1, None, 2), slice(None, None, -1), 1, start, rows]
        index = tuple(options[pick] for pick in picks)
        return x[index], x.at[index].add(1), x.at[index].set(0), x.at[index].get(mode="fill")

    return fn, (x, rows, start)


@pytest.mark.parametrize("make", [gather, scatter, pad, window, convolution, product, indexing])
def test_matches(make):
    """`make(rng)` gives a function and its arguments. One program holds all the rounds."""
    rng = np.random.default_rng(0)
    functions, args = zip(*(make(rng) for _ in range(ROUNDS)))
    assert_like_jax(lambda args: [fn(*xs) for fn, xs in zip(functions, args)], args)


def test_repeated_indices_apply_in_order():
    def fn(x, i):
        return x.at[i].set(jnp.arange(4.0)), x.at[i].apply(jnp.square), x.at[i].add(1)

    assert_like_jax(fn, np.float32([2, 3, 4]), np.int32([1, 1, 5, 1]))


def test_reduction_by_a_function_with_a_branch():
    def later_unless_zero(x, y):
        return lax.cond(y == 0, lambda: x, lambda: y)

    x = np.int32([[3, 0, 5, 0, 0], [0, 0, 0, 0, 0]])
    assert_like_jax(lambda x: lax.reduce(x, np.int32(0), later_unless_zero, (1,)), x)
