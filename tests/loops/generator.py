"""Random programs that stress fusion, index arithmetic and the reuse of memory.

They compute on wrapping integers, so any order of evaluation must give exactly the same values.
"""

import random

import jax.numpy as jnp
import numpy as np
from jax import lax

# Around every threshold: tiny axes, unrolled sums, lanes and their tails.
EXTENTS = (1, 2, 3, 4, 5, 7, 10, 16, 17, 33, 40)
LARGEST = 30_000


def random_program(seed, steps=14):
    rng = random.Random(seed)
    extents = [*rng.sample(EXTENTS, 2), rng.choice(EXTENTS[-4:])]
    shapes = [tuple(rng.choices(extents, k=rng.randint(1, 2))) for _ in range(3)]
    data = np.random.default_rng(seed)
    args = tuple(data.integers(-9, 50, shape, np.int32) for shape in shapes)

    def program(a, b, c):
        values = Writer(random.Random(seed), extents, [a, b, c]).extend(steps)
        return values[-1], values[-2], values[-4], values[len(values) // 2]

    return program, args


class Writer:
    def __init__(self, rng, extents, values, depth=0):
        self.rng, self.extents, self.values, self.depth = rng, extents, list(values), depth

    def extend(self, steps):
        moves = [self.arithmetic] * 4 + [self.outer, self.reduce] * 2
        moves += [self.move, self.move, self.edges, self.cumulative, self.window, self.product]
        moves += [self.gather, self.scatter, self.update]
        moves += [self.scan, self.loop, self.branch] * (self.depth < 2)
        for _ in range(steps):
            made = self.rng.choice(moves)(self.any())
            made = made if isinstance(made, tuple) else (made,)
            self.values += [x.astype(np.int32) for x in made if 0 < x.size <= LARGEST]
        return self.values

    def any(self):
        return jnp.atleast_1d(self.rng.choice(self.values[-self.rng.choice((1, 2, 4, 99)) :]))

    def axis(self, x):
        return self.rng.randrange(x.ndim)

    def like(self, shape):
        """A value of this shape, made of a recent one if it can be."""
        for x in self.rng.sample(self.values[-6:], len(self.values[-6:])):
            for y in (x, x.T, x[..., None]):
                fits = all(n in (1, m) for n, m in zip(y.shape[::-1], shape[::-1]))
                if y.ndim <= len(shape) and fits:
                    return jnp.broadcast_to(y, shape)
        return jnp.resize(self.any(), shape)

    def position(self, limit):
        """An index that may be out of range."""
        return self.any().ravel()[0] % (limit + 4) - 2

    def arithmetic(self, x):
        y = self.like(x.shape)
        options = (x + y, x * y - 3, jnp.maximum(x, y) ^ 5, jnp.where(x > y, x, y + 1), x // 3 - y)
        return self.rng.choice(options)

    def outer(self, x):
        y = self.any()
        y = y.reshape(y.shape[0], -1)[:, 0]
        if x.size * y.size > LARGEST or x.ndim > 2:
            return x + 1
        axis = self.rng.randint(0, x.ndim)
        return jnp.expand_dims(x, axis) * 3 - y.reshape(-1, *[1] * (x.ndim - axis))

    def reduce(self, x):
        axis = self.axis(x)
        how = self.rng.choice((jnp.sum, jnp.sum, jnp.max, jnp.argmax, jnp.argmin, None))
        if how is None:
            return jnp.sum(x, self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim)))
        total = how(x, axis, keepdims=True)
        return self.rng.choice((total.squeeze(axis), x - total))

    def move(self, x):
        axis, start = self.axis(x), self.rng.randint(0, 2)
        divisor = self.rng.choice([n for n in range(1, 41) if x.size % n == 0])
        options = (
            x.transpose(self.rng.sample(range(x.ndim), x.ndim)),
            jnp.flip(x, axis),
            x.reshape(divisor, -1),
            x.ravel(),
            lax.slice_in_dim(x, min(start, x.shape[axis] - 1), None, self.rng.randint(1, 3), axis),
            x + lax.broadcasted_iota(np.int32, x.shape, axis) // 2 % 5,
        )
        return self.rng.choice(options)

    def edges(self, x):
        axis, randint = self.axis(x), self.rng.randint
        config = [(randint(-1, 2), randint(0, 2), self.rng.choice((0, 0, 1, 2))) for _ in x.shape]
        parts = [self.like(x.shape) for _ in range(randint(1, 4))]
        options = (
            lax.pad(x, np.int32(7), config),
            jnp.roll(x, randint(-3, 3), axis) + x,
            jnp.concatenate([x, *parts], axis),
            jnp.stack([x, *parts], -1 if x.ndim < 3 else 0)[..., :3],
        )
        return self.rng.choice(options)

    def cumulative(self, x):
        how = self.rng.choice((lax.cumsum, lax.cummax))
        return how(x, self.axis(x), reverse=self.rng.random() < 0.5)

    def window(self, x):
        sizes, strides = ([self.rng.randint(1, most) for _ in x.shape] for most in (4, 2))
        return lax.reduce_window(x, np.int32(0), lax.add, sizes, strides, "SAME")

    def product(self, x):
        axis = self.axis(x)
        other = self.like((x.shape[axis], self.rng.choice(self.extents)))
        return jnp.tensordot(x, other, (axis, 0))

    def indices(self, limit):
        count = self.rng.choice(self.extents)
        options = (self.like((count,)) % (limit + 2) - 1, jnp.arange(count), np.arange(count)[::-1])
        return self.rng.choice(options)

    def gather(self, x):
        axis = self.axis(x)
        n = x.shape[axis]
        options = (
            jnp.take(x, self.indices(n), axis, mode=self.rng.choice(("clip", "fill"))),
            jnp.take_along_axis(x, self.like(x.shape) % n, axis),
            lax.dynamic_slice_in_dim(x, self.position(n), self.rng.randint(1, n), axis),
        )
        return self.rng.choice(options)

    def scatter(self, x):
        diagonal = (jnp.arange(min(x.shape)),) * x.ndim
        before = (slice(None),) * self.axis(x)
        where = self.rng.choice(
            (
                (*before, self.indices(x.shape[len(before)])),
                (*before, slice(1, None, self.rng.randint(1, 2))),
                diagonal,
                (jnp.arange(len(x)), self.like((len(x),)) % 9)[: x.ndim],
            )
        )
        change = getattr(x.at[where], self.rng.choice(("add", "max", "add")))
        return change(self.like(x[where].shape)) if x[where].size else x

    def update(self, x):
        shape = tuple(self.rng.choice((1, n, self.rng.randint(1, n))) for n in x.shape)
        starts = [self.position(n) for n in x.shape]
        own = lax.dynamic_slice(x, starts[::-1], shape)
        return lax.dynamic_update_slice(x, self.rng.choice((self.like(shape), own + 1)), starts)

    def body(self, carry, extra=()):
        """New values for the carry, of which some are updated, swapped, kept or constant."""
        inner = Writer(self.rng, self.extents, [*self.values, *extra, *carry], self.depth + 1)
        inner.extend(self.rng.randint(0, 3))
        new = []
        for x in carry:
            twin = next(y for y in carry[::-1] if y.shape == x.shape)
            options = (inner.update, inner.scatter, inner.arithmetic, lambda x: jnp.flip(x) + 1)
            kept = (x, twin, carry[0] if carry[0].shape == x.shape else x, inner.like(x.shape))
            changed = self.rng.choice(options)(x)
            new.append(changed if self.rng.random() < 0.7 else self.rng.choice(kept))
            inner.values.append(new[-1])
        return tuple(new), inner.any()

    def carry(self, x):
        return x, self.like(x.shape), self.any()

    def scan(self, x):
        xs, reverse = self.any()[:5], self.rng.random() < 0.3
        carry, ys = lax.scan(lambda c, row: self.body(c, [row]), self.carry(x), xs, reverse=reverse)
        return (*carry, ys)

    def loop(self, x):
        count = self.rng.choice((3, self.position(3)))
        return lax.fori_loop(0, count, lambda i, c: self.body(c, [jnp.int32(i)])[0], self.carry(x))

    def branch(self, x):
        branches = [lambda c: self.body(c)[0] for _ in range(self.rng.randint(2, 3))]
        return lax.switch(self.position(1), branches, self.carry(x))
