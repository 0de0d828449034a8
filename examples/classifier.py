"""Trains a classifier on MNIST-shaped synthetic images, with a decompiled training step.

Run it as `python examples/classifier.py`.
"""

import jax
import jax.numpy as jnp
import numpy as np

import unjax

PIXELS, HIDDEN, CLASSES = 28 * 28, 32, 10
LEARNING_RATE = 0.1


def synthetic_digits(count, seed):
    """Noisy copies of ten fixed patterns, and which pattern each one is."""
    patterns = np.random.default_rng(0).random((CLASSES, PIXELS)) < 0.15
    rng = np.random.default_rng([1, seed])
    labels = rng.integers(CLASSES, size=count, dtype=np.int32)
    images = patterns[labels] ^ (rng.random((count, PIXELS)) < 0.05)
    return images.astype(np.float32), labels


def dense_layer(rng, inputs, outputs):
    weights = rng.standard_normal((inputs, outputs), np.float32) * (1 / inputs) ** 0.5
    return {"w": weights, "b": np.zeros(outputs, np.float32)}


def initial_params():
    rng = np.random.default_rng(2)
    return {"hidden": dense_layer(rng, PIXELS, HIDDEN), "out": dense_layer(rng, HIDDEN, CLASSES)}


def cross_entropy(params, images, labels):
    hidden = jax.nn.relu(images @ params["hidden"]["w"] + params["hidden"]["b"])
    logits = hidden @ params["out"]["w"] + params["out"]["b"]
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, CLASSES), axis=-1))


def descend(params, grads, rate=LEARNING_RATE):
    return jax.tree.map(lambda param, grad: param - rate * grad, params, grads)


def train_step(params, images, labels):
    loss, grads = jax.value_and_grad(cross_entropy)(params, images, labels)
    return descend(params, grads), loss


def batch(index):
    return synthetic_digits(64, seed=index)


def train(step, params, batch, steps=20):
    """Decompiles `step`, checks the output against it, and trains with the output alone."""
    program = unjax.trace(step, params, *batch(0))
    program.check(params, *batch(0))
    print(program.source())
    decompiled, losses = program.compile(), []
    for index in range(steps):
        params, loss = decompiled(params, *batch(index))
        losses.append(float(loss))
    print(f"# The loss went from {losses[0]:.3f} to {losses[-1]:.3f} in {steps} steps.")
    return params, losses


def main():
    return train(train_step, initial_params(), batch)


if __name__ == "__main__":
    main()
