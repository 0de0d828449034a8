"""Trains a variational autoencoder on synthetic images, with a decompiled training step.

Run it as `python examples/vae.py`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from classifier import PIXELS, dense_layer, descend, synthetic_digits, train

HIDDEN, LATENT = 32, 8


def initial_params():
    rng = np.random.default_rng(3)
    return {
        "encoder": [dense_layer(rng, PIXELS, HIDDEN), dense_layer(rng, HIDDEN, 2 * LATENT)],
        "decoder": [dense_layer(rng, LATENT, HIDDEN), dense_layer(rng, HIDDEN, PIXELS)],
    }


def network(layers, x):
    first, second = layers
    return jnp.tanh(x @ first["w"] + first["b"]) @ second["w"] + second["b"]


def negative_elbo(params, images, key):
    with jax.named_scope("encode"):
        mean, log_variance = jnp.split(network(params["encoder"], images), 2, axis=1)
    latent = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    with jax.named_scope("decode"):
        logits = network(params["decoder"], latent)
    surprise = jnp.sum(jax.nn.softplus(logits) - images * logits)
    divergence = jnp.sum(jnp.exp(log_variance) + mean**2 - 1 - log_variance) / 2
    return (surprise + divergence) / len(images)


def train_step(params, images, key):
    loss, grads = jax.value_and_grad(negative_elbo)(params, images, key)
    return descend(params, grads, rate=0.02), loss


def batch(index):
    images, _ = synthetic_digits(32, seed=index)
    return images, jax.random.key(index)


def main():
    return train(train_step, initial_params(), batch, steps=50)


if __name__ == "__main__":
    main()
