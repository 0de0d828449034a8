"""A layer of PyTorch is used where it means the same, and only there."""

import math

import equinox as eqx
import flax.linen as nn
import haiku as hk
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.cases import normal
from tests.support import assert_lint_free

KEY = jax.random.key(0)
SEQUENCES, IMAGES = normal(2, 5, 8), normal(2, 6, 6, 4)
PAST = np.tri(5, dtype=bool)


def shaken(tree):
    """Fresh scales and biases are ones and zeros, which would hide a mistake."""
    return jax.tree.map(
        lambda x: x + 0.3 * normal(*x.shape) if eqx.is_inexact_array(x) else x, tree
    )


def linen(module, x, **options):
    return (
        lambda params, x: module.apply(params, x, **options),
        shaken(module.init(KEY, x, **options)),
        x,
    )


def haiku(fn, x):
    model = hk.without_apply_rng(hk.transform(fn))
    return model.apply, shaken(model.init(KEY, x)), x


def equinox(module, x, call=lambda module, x: jax.vmap(module)(x)):
    return call, shaken(module), x


def plain(fn, x=SEQUENCES):
    return fn, shaken({"w": normal(8, 8), "g": normal(8) + 1, "b": normal(8)}), x


def attended(mask, axis=-1):
    def attention(p, x):
        scores = mask(jnp.einsum("bqd,bkd->bqk", x @ p["w"], x) / math.sqrt(8))
        return jax.nn.softmax(scores, axis) @ (x * p["g"])

    return plain(attention)


def centred(x, axis=-1):
    return x - x.mean(axis, keepdims=True)


def scanned(cell, xs):
    start = (jnp.zeros(cell.hidden_size),) * 2
    return lax.scan(lambda state, x: (cell(x, state), None), start, xs)[0]


def by_hand(forget=jax.nn.sigmoid, reverse=False):
    def run(p, xs):
        def step(state, x):
            gates = jnp.concatenate([x, state[0]], -1) @ p["w"] + p["b"]
            i, g, f, o = (gates[:, at : at + 3] for at in range(0, 12, 3))
            c = state[1] * forget(f + 1) + jnp.tanh(g) * jax.nn.sigmoid(i)
            h = jnp.tanh(c) * jax.nn.sigmoid(o)
            return (h, c), h

        return lax.scan(step, (xs[0, :, :3], xs[1, :, :3]), xs, reverse=reverse)

    return run, {"w": normal(11, 12), "b": normal(12)}, SEQUENCES


ATTENTION, LAYER_NORM, LSTM = "F.scaled_dot_product_attention(", "F.layer_norm(", "torch.lstm("
FOUND = {
    "dense": ("F.linear(", lambda: linen(nn.Dense(3), SEQUENCES)),
    "equinox linear": (
        "F.linear(",
        lambda: equinox(eqx.nn.Linear(8, 3, key=KEY), normal(8), lambda m, x: m(x)),
    ),
    "strided SAME": ("F.conv2d(", lambda: linen(nn.Conv(3, (3, 3), 2), IMAGES)),
    "grouped": (
        "groups=2",
        lambda: linen(nn.Conv(4, (3, 2), kernel_dilation=2, feature_group_count=2), IMAGES),
    ),
    "causal conv": ("F.conv1d(", lambda: linen(nn.Conv(3, (3,), padding="CAUSAL"), SEQUENCES)),
    "transposed": (
        "F.conv_transpose2d(",
        lambda: linen(nn.ConvTranspose(3, (3, 4), (2, 3)), IMAGES),
    ),
    "max pool": (
        "F.max_pool2d(",
        lambda: plain(lambda _, x: nn.max_pool(x, (3, 3), (2, 2), "SAME"), IMAGES),
    ),
    "average pool": (
        "F.avg_pool2d(",
        lambda: plain(lambda _, x: nn.avg_pool(x, (3, 3), padding="SAME"), IMAGES),
    ),
    "layer norm": (LAYER_NORM, lambda: linen(nn.LayerNorm(), SEQUENCES)),
    "no scale": (
        LAYER_NORM,
        lambda: linen(nn.LayerNorm(use_scale=False, use_fast_variance=False), SEQUENCES),
    ),
    "two axes": (
        LAYER_NORM,
        lambda: linen(nn.LayerNorm(reduction_axes=(1, 2), feature_axes=(1, 2)), SEQUENCES),
    ),
    "rms norm": ("F.rms_norm(", lambda: linen(nn.RMSNorm(), SEQUENCES)),
    "haiku norm": (LAYER_NORM, lambda: haiku(lambda x: hk.LayerNorm(-1, True, True)(x), SEQUENCES)),
    "equinox norm": (LAYER_NORM, lambda: equinox(eqx.nn.LayerNorm(8), SEQUENCES[0])),
    "norm by hand": (
        LAYER_NORM,
        lambda: plain(
            lambda p, x: p["g"] * centred(x) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-3) + p["b"]
        ),
    ),
    "attention": (ATTENTION, lambda: linen(nn.MultiHeadDotProductAttention(2), SEQUENCES)),
    "equinox attention": (
        ATTENTION,
        lambda: equinox(
            eqx.nn.MultiheadAttention(2, 8, key=KEY), SEQUENCES[0], lambda m, x: m(x, x, x)
        ),
    ),
    "scaled": ("scale=", lambda: attended(lambda x: x * 3)),
    "constant mask": (
        "is_causal",
        lambda: attended(lambda x: jnp.where(np.tri(5, dtype=bool), x, -jnp.inf)),
    ),
    "tril": (
        "is_causal",
        lambda: attended(lambda x: jnp.where(jnp.tril(jnp.ones((5, 5))) == 0, -1e10, x)),
    ),
    "lstm": (LSTM, lambda: linen(nn.RNN(nn.LSTMCell(3)), SEQUENCES)),
    "joined lstm": (
        LSTM,
        lambda: linen(nn.RNN(nn.OptimizedLSTMCell(3), return_carry=True), SEQUENCES),
    ),
    "haiku lstm": (
        LSTM,
        lambda: haiku(
            lambda x: hk.dynamic_unroll(core := hk.LSTM(3), x, core.initial_state(5)), SEQUENCES
        ),
    ),
    "equinox lstm": (LSTM, lambda: equinox(eqx.nn.LSTMCell(8, 3, key=KEY), SEQUENCES[0], scanned)),
    "reversed lstm": (LSTM, lambda: by_hand(reverse=True)),
}
LEFT = {
    "mask on data": (ATTENTION, lambda: attended(lambda x: jnp.where(x > 2, x, -1e30))),
    "future": (ATTENTION, lambda: attended(lambda x: jnp.where(PAST.T, x, -jnp.inf))),
    "strictly past": (ATTENTION, lambda: attended(lambda x: jnp.where(jnp.tri(5, k=-1), x, -1e30))),
    "mild mask": (ATTENTION, lambda: attended(lambda x: jnp.where(PAST, x, -3.0))),
    "over queries": (ATTENTION, lambda: attended(lambda x: x, axis=1)),
    "other axis": (
        LAYER_NORM,
        lambda: plain(lambda _, x: centred(x, 1) * lax.rsqrt(x.var(1, keepdims=True) + 1e-3)),
    ),
    "unbiased": (
        LAYER_NORM,
        lambda: plain(lambda _, x: centred(x) * lax.rsqrt(x.var(-1, ddof=1, keepdims=True) + 1e-3)),
    ),
    "stopped": (
        LAYER_NORM,
        lambda: plain(
            lambda _, x: centred(x) * lax.rsqrt(lax.stop_gradient(x).var(-1, keepdims=True) + 1)
        ),
    ),
    "hard gate": (LSTM, lambda: by_hand(jax.nn.hard_sigmoid)),
}


@pytest.mark.parametrize("name", [*FOUND, *LEFT])
def test_a_layer_keeps_values_and_gradients(name):
    call, build = {**FOUND, **LEFT}[name]
    fn, *args = build()
    program = unjax.trace(fn, *args)
    source = program.source("torch")
    assert (call in source) == (name in FOUND)
    assert program.check(*args, target="torch", gradients=True).gradients
    assert_lint_free(source)


def test_a_function_with_a_causal_mask_and_with_another_keeps_both():
    def attention(x, mask):
        return jnp.tanh(jax.nn.softmax(jnp.where(mask, x @ x.mT, -1e30)) @ x) * 2 + 1

    def fn(x, mask):
        return attention(attention(x, jnp.tri(5, dtype=bool)), mask)

    assert unjax.trace(fn, SEQUENCES, PAST).check(SEQUENCES, ~PAST, target="torch")
