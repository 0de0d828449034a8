"""Five workloads of other kinds than those in `workloads.py`, written in the same plain way."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.workloads import normal32

MORE_WORKLOADS = {}


def workload(build):
    MORE_WORKLOADS[build.__name__] = lambda: build(np.random.default_rng(0))
    return build


@workload
def kmeans(rng, n=20_000, k=16):
    def cluster(points, centres):
        def step(centres, _):
            nearest = ((points[:, None] - centres[None]) ** 2).sum(-1).argmin(1)
            counts = jnp.zeros(k).at[nearest].add(1.0)
            sums = jax.ops.segment_sum(points, nearest, k)
            return sums / jnp.maximum(counts, 1)[:, None], None

        return lax.scan(step, centres, length=10)[0]

    points = rng.normal(size=(n, 8))
    return cluster, (points, points[:k].copy())


@workload
def cartpole_rollout_gradient(rng):
    def cost(forces, start):
        def step(state, force):
            _, theta, v, omega = state
            sin, cos = jnp.sin(theta), jnp.cos(theta)
            push = (force + 0.05 * omega**2 * sin) / 1.1
            alpha = (-9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
            state = state + 0.01 * jnp.array([v, omega, push - 0.05 * alpha * cos / 1.1, alpha])
            return state, state @ state + 0.1 * force**2

        return lax.scan(step, start, forces)[1].sum()

    return jax.grad(cost), (rng.normal(size=2000), np.array([0.0, 0.3, 0.0, 0.0]))


@workload
def game_of_life(rng):
    def evolve(board):
        def step(_, board):
            shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
            around = sum(jnp.roll(board, shift, (0, 1)) for shift in shifts)
            return ((around == 3) | ((board == 1) & (around == 2))).astype(jnp.int32)

        return lax.fori_loop(0, 100, step, board)

    return evolve, (rng.integers(0, 2, (256, 256), np.int32),)


@workload
def gaussian_mixture_gradient(rng, n=20_000, k=32):
    def loss(means, log_scales, logits, x):
        z = (x[:, None] - means) * jnp.exp(-log_scales)
        density = -0.5 * (z**2).sum(-1) - log_scales.sum(-1) + jax.nn.log_softmax(logits)
        return -jax.nn.logsumexp(density, axis=1).mean()

    shapes = (k, 2), (k, 2), (k,), (n, 2)
    return jax.value_and_grad(loss, (0, 1, 2)), tuple(normal32(rng, *shape) for shape in shapes)


@workload
def policy_network(rng):
    """One observation in, one action out, as in a control loop."""

    def act(layers, observation):
        for w, b in layers[:-1]:
            observation = jnp.tanh(observation @ w + b)
        w, b = layers[-1]
        return jax.nn.softmax(observation @ w + b)

    sizes = (24, 64), (64, 64), (64, 6)
    layers = [(0.2 * normal32(rng, *size), normal32(rng, size[1])) for size in sizes]
    return act, (layers, normal32(rng, 24))
