"""Trains the classifier by differentially private SGD, with a decompiled training step.

Run it as `python examples/private_sgd.py`. It shows the mechanism, clipped gradients plus noise.
It keeps no account of the privacy budget, and its seeds and losses are not private.
"""

import jax
import jax.numpy as jnp
from classifier import cross_entropy, descend, initial_params, synthetic_digits, train

CLIP_NORM, NOISE_MULTIPLIER = 1.0, 1.1


def clipped_gradient(params, image, label):
    """The loss of one example, and its gradient scaled down to a norm of at most CLIP_NORM."""
    loss, grads = jax.value_and_grad(cross_entropy)(params, image, label)
    norm = jnp.sqrt(sum(jnp.sum(grad**2) for grad in jax.tree.leaves(grads)))
    shrink = jnp.maximum(norm / CLIP_NORM, 1.0)
    return loss, jax.tree.map(lambda grad: grad / shrink, grads)


def noisy_mean(grads, key):
    noise = CLIP_NORM * NOISE_MULTIPLIER * jax.random.normal(key, grads.shape[1:])
    return (jnp.sum(grads, axis=0) + noise) / len(grads)


def train_step(params, images, labels, key):
    losses, grads = jax.vmap(clipped_gradient, (None, 0, 0))(params, images, labels)
    leaves, tree = jax.tree.flatten(grads)
    private = tree.unflatten(map(noisy_mean, leaves, jax.random.split(key, len(leaves))))
    return descend(params, private, rate=0.5), jnp.mean(losses)


def batch(index):
    return *synthetic_digits(32, seed=index), jax.random.key(index)


def main():
    return train(train_step, initial_params(), batch)


if __name__ == "__main__":
    main()
