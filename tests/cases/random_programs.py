"""Seeded random programs with edge values, for property tests of every target.

Every operation here has one right answer, so results must agree exactly. For that, products are by
powers of two (XLA may fuse a multiply and an add), sums run over integers, and no subnormal arises.
"""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

DTYPES = tuple(map(np.dtype, ("float32", "float32", "int32", "int32", "uint32", "int8", "bool")))
_MOST_ELEMENTS = 200
STEPS = []


def edge_values(rng, shape, dtype):
    if dtype.kind == "f":
        pool = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 7.25, 300.75, -3e9, np.inf, -np.inf, np.nan]
    elif dtype.kind == "b":
        pool = [False, True]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [0, 1, 2, 3, 5, 31, 33, low, high, *([-1, -2, -7] if low else [])]
    return np.array([rng.choice(pool) for _ in range(int(np.prod(shape)))], dtype).reshape(shape)


def random_program(seed, length=12):
    """Returns `(fn, args)`. Each call of `fn` makes the same choices."""
    rng = random.Random(seed)
    sizes = [rng.randint(1, 5) for _ in range(3)]
    shapes = [sizes[:2], sizes[:2], sizes[1:2], sizes, [], sizes[:1], []]
    dtypes = [rng.choice(DTYPES) for _ in shapes[:-2]] + [np.dtype("int32")] * 2
    args = tuple(edge_values(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes))

    def fn(*args):
        pool = Pool(random.Random(seed + 1), args)
        pool.grow(length)
        return pool.values[len(args) :][-max(length // 2, 1) :]

    return fn, args


class Pool:
    """The values so far."""

    def __init__(self, rng, values, depth=0):
        self.rng, self.values, self.depth = rng, list(values), depth

    def grow(self, count):
        goal = len(self.values) + count
        while len(self.values) < goal:
            x = self.rng.choice(self.values[-3:] if self.rng.random() < 0.5 else self.values)
            result = self.rng.choice(STEPS)(self, x)
            if result is not None and 0 < result.size <= _MOST_ELEMENTS and result.ndim <= 4:
                self.values.append(result)

    def like(self, x, dtype=None):
        """A value that broadcasts with `x`, or a constant."""
        dtype = dtype or x.dtype
        fits = [y for y in self.values if y.ndim <= x.ndim and _broadcasts(y.shape, x.shape)]
        if fits and self.rng.random() < 0.8:
            return self.rng.choice(fits).astype(dtype)
        return jnp.asarray(edge_values(self.rng, x.shape[self.rng.randint(0, x.ndim) :], dtype))

    def axis(self, x):
        return self.rng.randrange(x.ndim)

    def indices(self, most_axes=1):
        found = [y for y in self.values if y.ndim <= most_axes and y.dtype == np.int32]
        return self.rng.choice(found) if found else jnp.int32(-1)

    def key(self, x):
        """An index of slices, integers and at most two arrays."""
        array = self.indices()
        options = [slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2), 0, -1]
        return tuple(self.rng.choice([*options, array, array]) for _ in x.shape)

    def body(self):
        """A function that gives a value like its first argument."""
        seed, outer = self.rng.random(), list(self.values)

        def run(*args):
            inner = Pool(random.Random(seed), [*outer[-3:], *args], self.depth + 1)
            inner.grow(3)
            first = args[0]
            return jnp.where(inner.like(first, np.dtype(bool)), inner.like(first), first)

        return run


def _broadcasts(small, large):
    return all(a in (1, b) for a, b in zip(small[::-1], large[::-1]))


def step(kinds="biuf", min_rank=0, weight=1):
    def register(function):
        def guarded(pool, x):
            fits = x.ndim >= min_rank and x.dtype.kind in kinds
            return function(pool, x) if fits else None

        STEPS.extend([guarded] * weight)

    return register


@step("iu", weight=3)
def integer_arithmetic(pool, x):
    operators = [jnp.add, jnp.subtract, jnp.multiply, jnp.bitwise_and, jnp.bitwise_xor]
    return pool.rng.choice([*operators, jnp.minimum, jnp.maximum])(x, pool.like(x))


@step("iu", weight=2)
def integer_edges(pool, x):
    shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    operator = pool.rng.choice([lax.div, lax.rem, jnp.floor_divide, jnp.remainder, *shifts])
    # JAX 0.10 dies of a constant divided by a constant zero; the barrier keeps it from folding.
    return operator(x, lax.optimization_barrier(jnp.broadcast_to(pool.like(x), x.shape)))


@step("f", weight=3)
def float_arithmetic(pool, x):
    y = pool.like(x)
    return pool.rng.choice([x + y, x - y, x * 2, x / 4, x * 1.0, -x + y, jnp.maximum(x, y)])


@step("fi", weight=2)
def unary(pool, x):
    rounding = [jnp.floor, jnp.ceil, jnp.round, lax.round] if x.dtype.kind == "f" else [jnp.invert]
    return pool.rng.choice([jnp.abs, jnp.negative, jnp.sign, *rounding])(x)


@step(weight=2)
def compare(pool, x):
    return pool.rng.choice([jnp.less, jnp.equal, jnp.not_equal, jnp.greater_equal])(x, pool.like(x))


@step(weight=2)
def select(pool, x):
    return jnp.where(pool.like(x, np.dtype(bool)), x, pool.like(x))


@step(weight=2)
def convert(pool, x):
    return x.astype(pool.rng.choice(DTYPES))


@step(min_rank=1, weight=3)
def rearrange(pool, x):
    axis, rng = pool.axis(x), pool.rng
    widths = [(rng.randint(-1, 2), rng.randint(0, 2), rng.randint(0, 1)) for _ in x.shape]
    return rng.choice(
        [
            lambda: x.transpose(rng.sample(range(x.ndim), x.ndim)),
            lambda: x.reshape(x.shape[::-1]),
            lambda: x.reshape(-1),
            lambda: jnp.flip(x, axis),
            lambda: jnp.roll(x, rng.randint(-2, 2), axis),
            lambda: jnp.concatenate([x, jnp.broadcast_to(pool.like(x), x.shape)], axis),
            lambda: jnp.stack([x, jnp.broadcast_to(pool.like(x), x.shape)], axis),
            lambda: lax.pad(x, edge_values(rng, (), x.dtype), widths),
        ]
    )()


@step()
def broadcast(pool, x):
    wider = jnp.expand_dims(x, pool.rng.randint(0, x.ndim))
    return jnp.broadcast_to(wider, [3 if size == 1 else size for size in wider.shape])


@step("fiu", min_rank=1)
def count(pool, x):
    return lax.broadcasted_iota(x.dtype, x.shape, pool.axis(x))


@step(min_rank=1, weight=3)
def read(pool, x):
    mode = pool.rng.choice([None, None, "clip", "fill"])
    return x.at[pool.key(x)].get(mode=mode)


@step("fiu", min_rank=1, weight=3)
def write(pool, x):
    place = x.at[pool.key(x)]
    mode = pool.rng.choice([None, "clip"])
    if pool.rng.random() < 0.4:
        # One value for all, since which of several writes to an element wins is not defined.
        return place.set(pool.like(jnp.zeros((), x.dtype)), mode=mode)
    methods = ["add", "multiply", "max", "min"] if x.dtype.kind != "f" else ["max"]
    return getattr(place, pool.rng.choice(methods))(pool.like(place.get()), mode=mode)


@step(min_rank=1, weight=2)
def window(pool, x):
    sizes = [pool.rng.randint(1, size) for size in x.shape]
    starts = [pool.indices(0) for _ in sizes]
    part = lax.dynamic_slice(x, starts, sizes)
    if pool.rng.random() < 0.5:
        return part
    return lax.dynamic_update_slice(x, jnp.flip(part), starts[::-1], allow_negative_indices=False)


@step(min_rank=1, weight=3)
def reduction(pool, x):
    options = {"f": [jnp.max, jnp.min], "b": [jnp.any, jnp.all]}.get(x.dtype.kind)
    function = pool.rng.choice([*(options or [jnp.sum, jnp.prod, jnp.max]), jnp.argmax, jnp.argmin])
    return function(x, axis=pool.rng.choice([None, pool.axis(x)]), keepdims=pool.rng.random() < 0.3)


@step("iu", min_rank=1)
def cumulative(pool, x):
    function = pool.rng.choice([lax.cumsum, lax.cummax])
    return function(x, pool.axis(x), reverse=pool.rng.random() < 0.5)


@step("fiu", min_rank=1)
def order(pool, x):
    return pool.rng.choice([jnp.sort, jnp.argsort])(x, axis=pool.axis(x))


@step("i", min_rank=1)
def product(pool, x):
    other = jnp.broadcast_to(pool.like(x), x.shape)
    axis = pool.axis(x)
    return jnp.tensordot(x, other, (axis, axis))


@step(weight=2)
def control_flow(pool, x):
    if pool.depth >= 2:
        return None
    rng, body, other = pool.rng, pool.body(), pool.body()
    trips = jnp.clip(pool.indices(0), 0, 3)
    return rng.choice(
        [
            lambda: lax.cond(pool.indices(0) > 0, body, other, x),
            lambda: lax.switch(pool.indices(0), [body, other, lambda x: x], x),
            lambda: lax.fori_loop(0, trips, lambda i, x: body(x, i), x),
            lambda: lax.fori_loop(0, 3, lambda i, x: body(x, i), x),
            lambda: lax.scan(lambda x, i: (body(x, i), x), x, jnp.arange(2), reverse=True)[1],
        ]
    )()
