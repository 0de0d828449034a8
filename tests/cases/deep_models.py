"""Models of any depth, in each library. A builder gives `(fn, weights)`, for `fn(weights, X)`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.calling.ways import import_nnx

WIDTH = 16
X = np.random.default_rng(1).normal(size=(12, WIDTH)).astype(np.float32)


def attend(q, k, v):
    return jax.nn.softmax(jnp.einsum("qd,kd->qk", q, k) / 4) @ v


def linen(depth):
    import flax.linen as nn

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            h = nn.LayerNorm()(x)
            x = x + nn.Dense(WIDTH)(attend(*(nn.Dense(WIDTH, name=name)(h) for name in "qkv")))
            return x + nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.LayerNorm()(x))))

    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            for _ in range(depth):
                x = Block()(x)
            return nn.Dense(3)(x)

    return Net().apply, Net().init(jax.random.key(0), X)


def flax_nnx(depth):
    nnx = import_nnx()

    class Block(nnx.Module):
        def __init__(self, rngs):
            self.norm1 = nnx.LayerNorm(WIDTH, rngs=rngs)
            self.norm2 = nnx.LayerNorm(WIDTH, rngs=rngs)
            self.attention = nnx.MultiHeadAttention(2, WIDTH, decode=False, rngs=rngs)
            self.up = nnx.Linear(WIDTH, 4 * WIDTH, rngs=rngs)
            self.down = nnx.Linear(4 * WIDTH, WIDTH, rngs=rngs)

        def __call__(self, x):
            x = x + self.attention(self.norm1(x))
            return x + self.down(nnx.gelu(self.up(self.norm2(x))))

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.blocks = nnx.List([Block(rngs) for _ in range(depth)])
            self.head = nnx.Linear(WIDTH, 3, rngs=rngs)

        def __call__(self, x):
            for block in self.blocks:
                x = block(x)
            return self.head(x)

    return lambda model, x: model(x), Net(nnx.Rngs(0))


def equinox(depth):
    import equinox as eqx

    class Block(eqx.Module):
        norm: eqx.nn.LayerNorm
        attention: eqx.nn.MultiheadAttention
        up: eqx.nn.Linear
        down: eqx.nn.Linear

        def __init__(self, key):
            keys = jax.random.split(key, 3)
            self.norm = eqx.nn.LayerNorm(WIDTH)
            self.attention = eqx.nn.MultiheadAttention(2, WIDTH, key=keys[0])
            self.up = eqx.nn.Linear(WIDTH, 4 * WIDTH, key=keys[1])
            self.down = eqx.nn.Linear(4 * WIDTH, WIDTH, key=keys[2])

        def __call__(self, x):
            h = jax.vmap(self.norm)(x)
            x = x + self.attention(h, h, h)
            return x + jax.vmap(self.down)(jax.nn.gelu(jax.vmap(self.up)(x)))

    def net(blocks, x):
        for block in blocks:
            x = block(x)
        return x.sum(axis=1)

    return net, [Block(key) for key in jax.random.split(jax.random.key(0), depth)]


def haiku(depth):
    hk = pytest.importorskip("haiku", exc_type=ImportError)

    class Block(hk.Module):
        def __call__(self, x):
            h = hk.LayerNorm(-1, True, True)(x)
            x = x + hk.MultiHeadAttention(2, 8, w_init=hk.initializers.VarianceScaling())(h, h, h)
            h = hk.LayerNorm(-1, True, True)(x)
            return x + hk.Linear(WIDTH)(jax.nn.gelu(hk.Linear(4 * WIDTH)(h)))

    def net(x):
        for _ in range(depth):
            x = Block()(x)
        return hk.Linear(3)(x)

    model = hk.without_apply_rng(hk.transform(net))
    return lambda params, x: model.apply(params, x), model.init(jax.random.key(0), X)


def plain(depth):
    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)

    def block(layer, x):
        h = norm(x)
        x = x + attend(h @ layer["q"], h @ layer["k"], h @ layer["v"])
        return x + jnp.tanh(norm(x) @ layer["up"]) @ layer["down"]

    def net(layers, x):
        for layer in layers:
            x = block(layer, x)
        return norm(x)

    keys = ("q", "k", "v", "up", "down")
    return net, [dict(zip(keys, weights)) for weights in _weights(depth, len(keys), WIDTH, WIDTH)]


def unrolled(depth):
    def field(rate, y):
        return -rate * jnp.sin(y) + 0.1 * y

    def integrate(rate, y):
        for i in range(depth):
            k1 = field(rate, y)
            k2 = field(rate, y + 0.05 * k1)
            y = y + 0.1 * k2 + jnp.cos(i * 0.1 * rate)
        return y

    return integrate, _weights(WIDTH)


def _weights(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32) / 4


MODELS = {x.__name__: x for x in (linen, flax_nnx, equinox, haiku, plain, unrolled)}
