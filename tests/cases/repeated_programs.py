"""Seeded random models: layers that repeat, and some that nearly do.

A nearly repeated call differs from the others in one constant, one operand or one order. Output
that took it for one of them would be wrong. As in `random_programs`, the arithmetic is exact,
but for the `smooth` programs, which are for gradients.
"""

import random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tests.cases.random_programs import Pool, edge_values

TWISTS = ("constant", "operand", "order", "carry", "index", "skip")


class Layer(NamedTuple):
    w: object
    b: object


# Each way to hold the layers: how to build the container, and how to take one out as `w, b`.
CONTAINERS = {
    "list of tuples": (lambda pairs: [tuple(x) for x in pairs], lambda held, i: held[i]),
    "named tuples": (lambda pairs: tuple(Layer(*x) for x in pairs), lambda held, i: held[i]),
    "numbered keys": (
        lambda pairs: {f"Layer_{i}": {"w": w, "b": b} for i, (w, b) in enumerate(pairs)},
        lambda held, i: (held[f"Layer_{i}"]["w"], held[f"Layer_{i}"]["b"]),
    ),
    "flat paths": (
        lambda pairs: {
            f"net/layer{f'_{i}' * bool(i)}/{key}": x
            for i, pair in enumerate(pairs)
            for key, x in zip("wb", pair)
        },
        lambda held, i: [held[f"net/layer{f'_{i}' * bool(i)}/{key}"] for key in "wb"],
    ),
    "stacked": (
        lambda pairs: tuple(map(np.stack, zip(*pairs))),
        lambda held, i: (held[0][i], held[1][i]),
    ),
}


def repeated_program(seed, smooth=False, holds_arrays=True):
    """Returns `(fn, args)`. Each call of `fn` makes the same choices."""
    rng = random.Random(seed)
    shape = rng.randint(2, 4), rng.randint(1, 4)
    dtype = np.dtype("float32" if smooth else rng.choice(["int32", "int32", "float32"]))
    count = rng.randint(2, 9)

    def array(*shape):
        if smooth:
            return np.float32([rng.uniform(-1, 1) for _ in range(np.prod(shape))]).reshape(shape)
        return edge_values(rng, shape, dtype)

    build, take = CONTAINERS[rng.choice(sorted(CONTAINERS))]
    layers = build([(array(*shape), array(shape[1])) for _ in range(count)])
    twists = {rng.randrange(count): rng.choice(TWISTS) for _ in range(rng.randint(0, 2))}
    model = _Model(rng, twists, smooth)
    args = array(*shape), array(*shape)
    if not holds_arrays:
        model.features.discard("random")
    elif not smooth and rng.random() < 0.25:
        held = jax.tree.map(jnp.asarray, layers)
        return lambda x, shared: model.run(lambda i: take(held, i), count, x, shared), args
    return lambda layers, x, shared: model.run(lambda i: take(layers, i), count, x, shared), (
        layers,
        *args,
    )


class _Model:
    def __init__(self, rng, twists, smooth):
        self.twists, self.smooth, self.seed = twists, smooth, rng.random()
        self.features = {x for x in self.FEATURES if rng.random() < 0.4}
        self.inner_steps = rng.choice([1, 1, 3, 4])

    FEATURES = (
        "random",
        "update",
        "read",
        "outputs",
        "two back",
        "jit",
        "scaled",
        "reverse",
        "cond",
    )

    def mix(self, x, y, scale):
        difference = x - y
        return jnp.tanh(difference * scale) if self.smooth else difference * scale + x

    def core(self, w, b, x, shared, twist, scale):
        first, second = (w, x) if twist == "order" else (x, w)
        for _ in range(self.inner_steps):
            first = self.mix(first, shared if twist == "operand" else second, scale)
        y = self.mix(first, b, 2)
        if "random" in self.features and not self.smooth:
            pool = Pool(random.Random(self.seed), [shared, w, y])
            pool.grow(3)
            y = jnp.where(pool.like(y, np.dtype(bool)), pool.like(y), y)
        if "cond" in self.features:
            y = jax.lax.cond(y[0, 0] > b[0], lambda: y + w, lambda: y - shared)
        return y

    def run(self, layer, count, x, shared):
        features, before, outputs = self.features, shared, []
        core = jax.jit(self.core, static_argnums=(4, 5)) if "jit" in features else self.core
        for i in range(count)[:: -1 if "reverse" in features else 1]:
            twist = self.twists.get(i)
            if twist == "skip":
                continue
            w, b = layer(i)
            scale = 4 if twist == "constant" else 2 ** (i % 3) if "scaled" in features else 2
            y = core(w, b, before if twist == "carry" else x, shared, twist, scale)
            row = (i + (twist == "index")) % len(x)
            if "read" in features:
                y = y + shared[row]
            if "outputs" in features:
                outputs.append(y)
            if "update" in features:
                y = y.at[row].add(b)
            before, x = x, y - before if "two back" in features else y
        if self.smooth:
            return (x**2).sum() + sum(jnp.sin(y).sum() for y in outputs)
        return x, outputs, jnp.stack(outputs) if outputs else before
