"""Random programs that stress fusion, index arithmetic and the reuse of memory.

They compute on wrapping integers, and on floats that hold small integers, so any order of
evaluation must give exactly the same values.
"""

import math
import random

import jax.numpy as jnp
import numpy as np
from jax import lax

# Around every threshold: tiny axes, unrolled sums, lanes and their tails.
EXTENTS = (1, 2, 3, 4, 5, 7, 10, 16, 17, 33, 40)
MOST_ELEMENTS = 1_000_000
_MOST_SMALL = 30_000
_MOST_MULTIPLICATIONS = 20_000_000


def small_program(seed, steps=10):
    """Returns `(fn, args)`. Each call of `fn` makes the same choices."""
    rng = random.Random(seed)
    extents = [*rng.sample(EXTENTS, 2), rng.choice(EXTENTS[-4:])]
    shapes = [tuple(rng.choices(extents, k=rng.randint(1, 2))) for _ in range(3)]
    return _program(seed, extents, shapes, _MOST_SMALL, steps)


def large_program(seed, steps=6):
    """The same, with arrays that are worth lanes, tiles, cuts at the edges and threads."""
    rng = random.Random(seed)
    wide = rng.random() < 0.3  # Tiles need two long axes, and an array that outgrows the cache.
    fewest = 400 if wide else 17
    rows, columns = round(fewest * (10_000 / fewest) ** rng.random()), rng.randint(3, 20)
    width = rng.randint(64, min(400, MOST_ELEMENTS // rows))
    others = [(rows, columns), (rows,), (columns,), (columns, rows), (width, columns)]
    others += [(width, rows)] * 3 * wide
    shapes = [*rng.choices(others, k=2), (rows, width if wide else columns)]
    return _program(seed, [rows, columns, columns, width], shapes, MOST_ELEMENTS, steps)


def _program(seed, extents, shapes, largest, steps):
    data = np.random.default_rng(seed)
    args = tuple(data.integers(-9, 50, shape, np.int32) for shape in shapes)

    def program(a, b, c):
        writer = Writer(random.Random(f"steps {seed}"), extents, largest, [a, b, c])
        writer.extend(steps)
        # What no step uses would be dead code. The rest stays inside, where it can be fused.
        unused = [x for x in writer.values[3:-1] if id(x) not in writer.used]
        if writer.rng.random() < 0.3:  # Fusion absorbs most transposes, but not a result.
            unused.append(writer.cross(max(reversed(writer.values), key=jnp.size)))
        return (*unused, writer.values[-1])

    return program, args


def small_floats(x):
    """A million of these, or of their products, add up with no rounding."""
    return ((x & 7) - 4).astype(np.float32)


class Writer:
    def __init__(self, rng, extents, largest, values, depth=0):
        self.rng, self.extents, self.largest, self.depth = rng, extents, largest, depth
        self.values, self.used = list(values), set()

    def extend(self, steps):
        moves = [self.arithmetic, self.reduce] * 3
        moves += [self.move, self.pad, self.join, self.normalise, self.outer, self.product] * 2
        moves += [self.cumulative, self.window, self.stencil, self.mask, self.order]
        moves += [self.gather, self.scatter, self.update, self.cross, self.cross]
        moves += [self.scan, self.recurrence, self.loop, self.branch] * (self.depth < 2)
        for _ in range(steps):
            made = self.rng.choice(moves)(self.any())
            made = made if isinstance(made, tuple) else (made,)
            self.values += [x.astype(np.int32) for x in made if 0 < x.size <= self.largest]

    def one_of(self, *options):
        """Only the chosen option is traced."""
        return self.rng.choice(options)()

    def use(self, x):
        self.used.add(id(x))
        return x

    def any(self):
        recent = self.values[-self.rng.choice((1, 1, 2, 4, 99)) :]
        return jnp.atleast_1d(self.use(self.rng.choice(recent)))

    def axis(self, x):
        return self.rng.randrange(x.ndim)

    def extent(self, times):
        """The length of a new axis that holds `times` elements at each place."""
        return self.rng.choice([n for n in self.extents if n * times <= self.largest] or [1])

    def like(self, shape):
        """A value of this shape, made of a recent one if it can be."""
        for x in self.rng.sample(self.values[-6:], len(self.values[-6:])):
            forms = {x.shape: lambda x: x, (*x.shape, 1): lambda x: x[..., None]}
            if x.shape[::-1] != x.shape or self.rng.random() < 0.5:
                forms[x.shape[::-1]] = jnp.transpose
            for form, change in forms.items():
                fits = all(n in (1, m) for n, m in zip(form[::-1], shape[::-1]))
                if len(form) <= len(shape) and fits:
                    return jnp.broadcast_to(change(self.use(x)), shape)
        return jnp.resize(self.any(), shape)

    def position(self, limit):
        """An index that may be out of range."""
        x = self.rng.choice(self.values)
        return x[(0,) * x.ndim] % (limit + 4) - 2

    def maybe_floats(self, x):
        return small_floats(x) if self.rng.random() < 0.4 else x

    def arithmetic(self, x):
        y = self.like(x.shape)
        return self.one_of(
            lambda: x + y,
            lambda: x * y - 3,
            lambda: jnp.maximum(x, y) ^ 5,
            lambda: jnp.where(x > y, x, y + 1),
            lambda: x // 3 - y,
            lambda: small_floats(x) * small_floats(y) + 1,
            lambda: x.astype(np.int8) * y.astype(np.int8),
        )

    def outer(self, x):
        y = self.any()
        y = y.reshape(y.shape[0], -1)[: self.largest // x.size, 0]
        if x.ndim > 2:
            return x + 1
        axis = self.rng.randint(0, x.ndim)
        return jnp.expand_dims(x, axis) * 3 - y.reshape(-1, *[1] * (x.ndim - axis))

    def reduce(self, x):
        x, axis = self.maybe_floats(x), self.axis(x)
        how = self.rng.choice((jnp.sum, jnp.sum, jnp.max, jnp.argmax, jnp.argmin, None))
        if how is None:
            return jnp.sum(x, self.rng.sample(range(x.ndim), self.rng.randint(1, x.ndim)))
        total = how(x, axis, keepdims=True)
        return self.one_of(lambda: total.squeeze(axis), lambda: x - total)

    def normalise(self, x):
        """Several passes along one axis, as in a softmax."""
        axis = self.rng.choice((-1, self.axis(x)))
        shifted = (x - x.max(axis, keepdims=True)) // 2
        return shifted * 3 - (shifted * x).sum(axis, keepdims=True)

    def move(self, x):
        axis, start = self.axis(x), self.rng.randint(0, 2)
        divisor = self.rng.choice([n for n in range(1, 41) if x.size % n == 0])
        first, step = min(start, x.shape[axis] - 1), self.rng.randint(1, 3)
        return self.one_of(
            lambda: x.transpose(self.rng.sample(range(x.ndim), x.ndim)),
            lambda: jnp.flip(x, axis),
            lambda: x.reshape(divisor, -1),
            lambda: x.reshape(x.shape[::-1]).T,
            lambda: x.ravel(),
            lambda: jnp.repeat(x, 2, axis),
            lambda: lax.slice_in_dim(x, first, None, step, axis),
            lambda: x + lax.broadcasted_iota(np.int32, x.shape, axis) // 2 % 5,
        )

    def cross(self, x):
        """Reads rows as columns."""
        return self.one_of(lambda: x.T, lambda: x.T * 3 - self.like(x.shape[::-1]))

    def pad(self, x):
        choice, randint = self.rng.choice, self.rng.randint
        config = [(randint(-1, 2), randint(0, 2), choice((0, 0, 1, 2))) for _ in x.shape]
        widths = [(randint(0, 2), randint(0, 2)) for _ in x.shape]
        inside = tuple(slice(before, before + n) for (before, _), n in zip(widths, x.shape))
        mirror, parity = choice(("reflect", "symmetric")), choice(("even", "even", "odd"))
        # The modes that divide get small numbers and divisors of 1 or 2, so that they are exact.
        return self.one_of(
            lambda: lax.pad(x, np.int32(7), config),
            lambda: lax.pad(x, self.position(9), [(-(n // 3), -(n // 4), 0) for n in x.shape]),
            lambda: jnp.pad(x, widths, "edge"),
            lambda: jnp.pad(x, widths, choice(("edge", "constant", "wrap"))),
            lambda: jnp.pad(x, widths, mirror, reflect_type=parity),
            lambda: jnp.pad(x, widths, choice(("maximum", "minimum"))),
            lambda: self.one_of(
                lambda: jnp.pad(x & 63, widths, choice(("mean", "median")), stat_length=2),
                lambda: jnp.pad(x & 63, widths, "linear_ramp", end_values=8),
                lambda: jnp.pad(x, widths, "empty")[inside],
            ),
        )

    def join(self, x):
        axis = self.axis(x)

        def parts():
            return [x, *(self.like(x.shape) for _ in range(self.rng.randint(1, 4)))]

        return self.one_of(
            lambda: jnp.roll(x, self.rng.randint(-20, 20), axis) + x,
            lambda: jnp.concatenate([x, x * 2], axis),
            lambda: jnp.concatenate(parts(), axis),
            lambda: jnp.stack(parts(), -1 if x.ndim < 3 else 0)[..., :3],
        )

    def stencil(self, x):
        if min(x.shape) < 3:
            return jnp.diff(x, axis=self.axis(x), prepend=1)
        inner = (slice(1, -1),) * x.ndim
        before, after = x[(slice(-2),) * x.ndim], x[(slice(2, None),) * x.ndim]
        return x.at[inner].set(before + after - 2 * x[inner])

    def mask(self, x):
        i, j = (lax.broadcasted_iota(np.int32, x.shape, self.axis(x)) for _ in range(2))
        edge = self.rng.randint(0, max(x.shape))
        inside = self.one_of(lambda: i < edge, lambda: i == edge, lambda: i + 1 >= j)
        return jnp.where(inside, x, self.like(x.shape) // 5)

    def cumulative(self, x):
        how = self.rng.choice((lax.cumsum, lax.cummax))
        return how(self.maybe_floats(x), self.axis(x), reverse=self.rng.random() < 0.5)

    def order(self, x):
        """Calls of the library, on whole arrays and on parts of them."""
        part = x[self.rng.randrange(len(x)) :][: max(50_000 * len(x) // x.size, 1)]
        if part.size > 50_000:
            return part
        return self.one_of(
            lambda: jnp.sort(part, self.axis(x)),
            lambda: lax.top_k(part, min(part.shape[-1], 3))[0],
        )

    def window(self, x):
        sizes, strides = ([self.rng.randint(1, most) for _ in x.shape] for most in (4, 2))
        start, how = self.rng.choice(((0, lax.add), (np.iinfo(np.int32).min, lax.max)))
        return lax.reduce_window(x, np.int32(start), how, sizes, strides, "SAME")

    def product(self, x):
        axis = self.axis(x)
        depth = x.shape[axis]
        width = self.extent(max(depth, x.size // depth))
        other = self.like((depth, min(width, _MOST_MULTIPLICATIONS // x.size)))
        if self.rng.random() < 0.5:
            x, other = small_floats(x), small_floats(other)
        return jnp.tensordot(x, other, (axis, 0))

    def indices(self, x, axis):
        limit = x.shape[axis]
        count = self.extent(x.size // limit)
        return self.one_of(
            lambda: self.like((count,)) % (limit + 2) - 1,
            lambda: jnp.arange(count),
            lambda: np.arange(count)[::-1],
        )

    def gather(self, x):
        axis = self.axis(x)
        n, mode = x.shape[axis], self.rng.choice(("clip", "fill"))
        return self.one_of(
            lambda: jnp.take(x, self.indices(x, axis), axis, mode=mode),
            lambda: jnp.take_along_axis(x, self.like(x.shape) % n, axis),
            lambda: lax.dynamic_slice_in_dim(x, self.position(n), self.rng.randint(1, n), axis),
        )

    def scatter(self, x):
        axis = self.axis(x)
        before = (slice(None),) * axis
        where = self.one_of(
            lambda: (*before, self.indices(x, axis)),
            lambda: (*before, slice(1, None, self.rng.randint(1, 2))),
            lambda: (jnp.arange(min(x.shape)),) * x.ndim,
            lambda: (jnp.arange(len(x)), self.like((len(x),)) % 9)[: x.ndim],
        )
        shape = x[where].shape
        change = getattr(x.at[where], self.rng.choice(("add", "max", "add")))
        return change(self.like(shape)) if math.prod(shape) else x

    def update(self, x):
        shape = tuple(self.rng.choice((1, n, self.rng.randint(1, n))) for n in x.shape)
        starts = [self.position(n) for n in x.shape]
        part = self.one_of(
            lambda: self.like(shape), lambda: lax.dynamic_slice(x, starts[::-1], shape) + 1
        )
        return lax.dynamic_update_slice(x, part, starts)

    def body(self, carry, extra=()):
        """New values for the carry, of which some are updated, swapped, kept or constant."""
        values = [*self.values, *extra, *carry]
        inner = type(self)(self.rng, self.extents, self.largest, values, self.depth + 1)
        inner.extend(self.rng.randint(0, 2))
        new = []
        for x in carry:
            twins = [y for y in carry if y.shape == x.shape]
            options = (inner.update, inner.scatter, inner.arithmetic, lambda x: jnp.flip(x) + 1)
            if self.rng.random() < 0.7:
                new.append(self.rng.choice(options)(x).astype(np.int32))
            else:
                new.append(self.rng.choice([*twins, inner.like(x.shape)]))
            inner.values.append(new[-1])
        return tuple(new), inner.any()

    def carry(self, x):
        others = (lambda: self.like(x.shape), self.any)
        return (x, *(make() for make in self.rng.sample(others, self.rng.randint(0, 2))))

    def scan(self, x):
        xs, reverse = self.any()[:4], self.rng.random() < 0.3
        carry, ys = lax.scan(lambda c, row: self.body(c, [row]), self.carry(x), xs, reverse=reverse)
        return (*carry, ys)

    def recurrence(self, x):
        """A scan over all the rows, with little to do for each."""

        def step(state, row):
            return jnp.flip(state) * 3 + row, state - row.max()

        return lax.scan(step, x[-1], x[:2000], reverse=self.rng.random() < 0.3)

    def loop(self, x):
        count = self.one_of(lambda: 3, lambda: self.position(1))
        return lax.fori_loop(0, count, lambda i, c: self.body(c, [jnp.int32(i)])[0], self.carry(x))

    def branch(self, x):
        branches = [lambda c: self.body(c)[0] for _ in range(self.rng.randint(2, 3))]
        return lax.switch(self.position(1), branches, self.carry(x))
