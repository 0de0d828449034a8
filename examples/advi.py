"""Fits a Bayesian logistic regression by automatic differentiation variational inference.

Run it as `python examples/advi.py`. Each step of the fit is decompiled code.
"""

import jax
import jax.numpy as jnp
import numpy as np
from classifier import descend, train
from jax.scipy.stats import norm

TRUE_WEIGHTS = np.array([1.5, -2.0, 0.5], np.float32)
OBSERVATIONS, DRAWS = 400, 16


def synthetic_data():
    rng = np.random.default_rng(4)
    features = rng.standard_normal((OBSERVATIONS, len(TRUE_WEIGHTS)), np.float32)
    positive = rng.logistic(size=OBSERVATIONS) < features @ TRUE_WEIGHTS
    return features, np.where(positive, 1, -1).astype(np.float32)


def initial_params():
    """A Gaussian with independent coordinates, which is to approximate the posterior."""
    return {"mean": np.zeros_like(TRUE_WEIGHTS), "log_scale": np.zeros_like(TRUE_WEIGHTS)}


def log_joint(weights, features, signs):
    prior = jnp.sum(norm.logpdf(weights, scale=5.0))
    return prior + jnp.sum(jax.nn.log_sigmoid(signs * (features @ weights)))


def negative_elbo(params, features, signs, key):
    noise = jax.random.normal(key, (DRAWS, len(TRUE_WEIGHTS)))
    draws = params["mean"] + jnp.exp(params["log_scale"]) * noise
    expected = jnp.mean(jax.vmap(log_joint, (0, None, None))(draws, features, signs))
    entropy = jnp.sum(params["log_scale"])  # Up to a constant.
    return -(expected + entropy)


def train_step(params, features, signs, key):
    loss, grads = jax.value_and_grad(negative_elbo)(params, features, signs, key)
    return descend(params, grads, rate=0.01), loss


def batch(index):
    return *synthetic_data(), jax.random.key(index)


def main():
    params, losses = train(train_step, initial_params(), batch, steps=60)
    print(f"# Posterior mean {params['mean']}; the data were drawn with {TRUE_WEIGHTS}.")
    return params, losses


if __name__ == "__main__":
    main()
