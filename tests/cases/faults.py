"""A training step, and faults to plant in it."""

import jax
import jax.numpy as jnp
from jax import lax

from tests.programs import normal


def training_step(fault, layers=21, width=16):
    """An RMSProp step of a deep network, beside harmless NaNs, with `fault` applied halfway."""

    def loss(params, x):
        for depth, (w, b) in enumerate(params):
            x = jnp.tanh(x @ w + b)
            harmless = jnp.where(x > 2, jnp.sqrt(lax.stop_gradient(x) - 2), 1.0)
            x = (x - x.mean(-1, keepdims=True)) * harmless
            x = fault(x) if depth == layers // 2 else x
        return (x**2).mean()

    def step(params, moments, x):
        value, grads = jax.value_and_grad(loss)(params, x)
        moments = jax.tree.map(lambda m, g: 0.99 * m + 0.01 * g * g, moments, grads)
        update = lambda p, g, m: p - g / (jnp.sqrt(m) + 1e-8)  # noqa: E731
        return jax.tree.map(update, params, grads, moments), moments, value

    params = [(normal(width, width, seed=at) / 4, normal(width, seed=at)) for at in range(layers)]
    return step, (params, jax.tree.map(jnp.ones_like, params), normal(width // 2, width))


def norm_of_zero(x):
    return x + jnp.linalg.norm(jnp.minimum(x, -5) * 0, axis=-1, keepdims=True)


def lost_rounding(x):
    """Under jit, XLA keeps the sum in float32."""
    return x + (x.astype(jnp.bfloat16) + 256).astype(jnp.float32) - 256


def calling(callback):
    def fault(x):
        like = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return x + jax.pure_callback(callback, like, lax.stop_gradient(x) * 100)

    return fault
