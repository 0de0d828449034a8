"""Random programs whose axes have symbolic sizes, some of which may be empty.

As in `large_programs`, any order of evaluation gives exactly the same values.
"""

import contextlib
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.cases.large_programs import Writer, small_floats

SHAPES = ("m, n", "m, n", "n", "m", "n, m", "m, 3", "n, n", "20, n", "m, n, 8", "m + n, 17")
SIZES = ((1, 1), (2, 3), (37, 1), (1, 33), (18, 50))  # Of m and n.
_MOST_ELEMENTS = 200_000
_LARGEST = {"m": 37, "n": 50, "floordiv": int.__floordiv__, "mod": int.__mod__}


def symbolic_program(seed, steps=7):
    """Returns `(fn, specs, calls)`. The reference for a call is `exported(fn, specs)`."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    scope = jax.export.SymbolicScope()
    m, n = jax.export.symbolic_shape("m, n", scope=scope)
    shapes = [(m, n), *(jax.export.symbolic_shape(x, scope=scope) for x in rng.sample(SHAPES, 2))]

    def program(a, b, c):
        writer = SymbolicWriter(random.Random(f"steps {seed}"), [m, n, 3, 16], 0, [c, b, a])
        writer.extend(steps)
        unused = [x for x in writer.values[3:-1] if id(x) not in writer.used]
        return (*unused, writer.values[-1])

    def arguments(sizes):
        known = _LARGEST | dict(zip("mn", sizes))
        return [data.integers(-9, 50, [_value(x, known) for x in y], np.int32) for y in shapes]

    return program, [jax.ShapeDtypeStruct(x, np.int32) for x in shapes], list(map(arguments, SIZES))


def exported(fn, specs):
    """JAX's own way to run one trace at any size."""
    return jax.export.export(jax.jit(fn))(*specs).call


def over_a_batch(fn, args):
    """The same for a program of fixed shapes, mapped over a symbolic batch."""
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *x.shape), x.dtype) for x in args]
    calls = [[np.stack([np.roll(x, i) for i in range(n)]) for x in args] for n in (1, 3, 17)]
    return jax.vmap(fn), specs, calls


def _value(size, known=_LARGEST):
    return eval(str(size).replace("^", "**"), dict(known))


class SymbolicWriter(Writer):
    """It keeps the moves that need no number for a size, and skips what JAX cannot trace."""

    def extend(self, steps):
        moves = [self.arithmetic, self.reduce, self.move, self.cut] * 3
        moves += [self.pad, self.join, self.normalise, self.outer, self.product, self.cross] * 2
        moves += [self.cumulative, self.window, self.stencil, self.mask, self.order, self.measure]
        moves += [self.gather, self.scatter, self.update, self.convolve]
        moves += [self.scan, self.recurrence, self.loop, self.branch] * (self.depth < 2)
        for _ in range(steps):
            with contextlib.suppress(Exception):
                made = self.rng.choice(moves)(self.any())
                made = made if isinstance(made, tuple) else (made,)
                fitting = (x for x in made if x.ndim <= 4 and 0 < _value(x.size) <= _MOST_ELEMENTS)
                self.values += [x.astype(np.int32) for x in fitting]

    def extent(self, _):
        return self.rng.choice(self.extents)

    def like(self, shape):
        for x in self.rng.sample(self.values[-6:], len(self.values[-6:])):
            for y in (x, x.T, x[..., None]):
                if y.ndim <= len(shape) and all(
                    n in (1, m) for n, m in zip(y.shape[::-1], shape[::-1])
                ):
                    self.use(x)
                    return jnp.broadcast_to(y, shape)
        return (jnp.arange(math.prod(shape)).reshape(shape) * 7 + self.position(5)) % 23

    def position(self, limit):
        return self.rng.choice(self.values).sum() % (limit + 4) - 2

    def key(self, x):
        options = [slice(None)] * 3 + [slice(1, None), slice(-1), slice(3), slice(-2, None), 0, -1]
        options += [slice(None, None, 2), slice(None, None, -1), slice(1, -1), slice(1, None, 3)]
        return tuple(self.rng.choice(options) for _ in x.shape)

    def cut(self, x):
        return x[self.key(x)]

    def measure(self, x):
        size = self.rng.choice([x.size, x.shape[0] // 2, (x.shape[-1] - 3) % 4, -x.shape[0] // 3])
        return self.one_of(lambda: x + size, lambda: x % (x.shape[0] + 1), lambda: x < size)

    def outer(self, x):
        return (
            jnp.expand_dims(x, self.rng.randint(0, x.ndim)) * 3
            - self.like((self.extent(x), 1))[:, 0]
        )

    def move(self, x):
        axis = self.axis(x)
        return self.one_of(
            lambda: x.transpose(self.rng.sample(range(x.ndim), x.ndim)),
            lambda: jnp.flip(x, axis),
            lambda: x.reshape(x.shape[::-1]).T,
            lambda: x.reshape(x.size),
            lambda: x.reshape(x.shape[0], math.prod(x.shape[1:])),
            lambda: jnp.repeat(x, 2, axis),
            lambda: jnp.tile(x, 2),
            lambda: x + lax.broadcasted_iota(np.int32, x.shape, axis) // 2 % 5,
        )

    def pad(self, x):
        choice, randint = self.rng.choice, self.rng.randint
        config = [(randint(-1, 2), randint(0, 2), choice((0, 0, 1, 2))) for _ in x.shape]
        return self.one_of(
            lambda: lax.pad(x, np.int32(7), config),
            lambda: jnp.pad(x, [(randint(0, 2), -n % 4) for n in x.shape]),
            lambda: jnp.pad(x, 1, "edge"),
        )

    def stencil(self, x):
        inner = (slice(1, -1),) * x.ndim
        return self.one_of(
            lambda: jnp.diff(x, axis=self.axis(x)),
            lambda: x.at[inner].set(x[inner] * 2 + 1),
            lambda: x[1:] - x[:-1],
        )

    def mask(self, x):
        i, j = (lax.broadcasted_iota(np.int32, x.shape, self.axis(x)) for _ in range(2))
        edge = self.rng.choice((0, 2, x.shape[0] - 1, x.shape[-1] // 2))
        inside = self.one_of(lambda: i < edge, lambda: i == edge, lambda: i + 1 >= j)
        return jnp.where(inside, x, self.like(x.shape) // 5)

    def order(self, x):
        return self.one_of(lambda: jnp.sort(x, self.axis(x)), lambda: lax.top_k(x, 1)[0])

    def product(self, x):
        axis = self.axis(x)
        other = self.like((x.shape[axis], self.extent(x)))
        if self.rng.random() < 0.6:
            x, other = small_floats(x), small_floats(other)
        return jnp.tensordot(x, other, (axis, 0))

    def convolve(self, x):
        image = small_floats(x.reshape(math.prod(x.shape[:-1]), x.shape[-1], 1))
        kernel = small_floats(self.like((self.rng.randint(1, 3), 1, self.rng.choice((2, 16)))))
        stride, padding = self.rng.randint(1, 2), self.rng.choice(("SAME", "VALID"))
        layout = ("NWC", "WIO", "NWC")
        return lax.conv_general_dilated(image, kernel, (stride,), padding, dimension_numbers=layout)

    def indices(self, x, axis):
        count = self.extent(x)
        return self.one_of(
            lambda: self.like((count,)) % (x.shape[axis] + 2) - 1, lambda: jnp.arange(count)
        )

    def gather(self, x):
        axis, mode = self.axis(x), self.rng.choice(("clip", "fill"))
        n = x.shape[axis]
        return self.one_of(
            lambda: jnp.take(x, self.indices(x, axis), axis, mode=mode),
            lambda: jnp.take_along_axis(x, self.like(x.shape) % n, axis),
            lambda: lax.dynamic_slice_in_dim(x, self.position(n), (n + 1) // 2, axis),
        )

    def scatter(self, x):
        axis = self.axis(x)
        where = self.one_of(
            lambda: (*(slice(None),) * axis, self.indices(x, axis)),
            lambda: self.key(x),
            lambda: (jnp.arange(x.shape[0]),) * x.ndim,
        )
        return getattr(x.at[where], self.rng.choice(("add", "max")))(self.like(x[where].shape))

    def update(self, x):
        shape = tuple(self.rng.choice((1, n, n // 2)) for n in x.shape)
        return lax.dynamic_update_slice(x, self.like(shape), [self.position(n) for n in x.shape])

    def scan(self, x):
        xs, reverse = self.any(), self.rng.random() < 0.3
        carry, ys = lax.scan(lambda c, row: self.body(c, [row]), self.carry(x), xs, reverse=reverse)
        return (*carry, ys)

    def recurrence(self, x):
        def step(state, row):
            return jnp.flip(state) * 3 + row, state - row.sum()

        return lax.scan(step, x.sum(0), x, reverse=self.rng.random() < 0.3)
