"""Writes the C library robot/, with a policy network and a filter: python generate.py [FOLDER]"""

import sys
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import unjax

WIDTHS = (48, 64, 64, 12)
BEACONS = np.array([[-5, 0], [5, -4], [2, 6]], np.float32)
PROCESS_NOISE = np.diag(np.array([0.01, 0.01, 0.005, 0.1, 0.05], np.float32))
RANGE_NOISE = 0.04 * np.eye(3, dtype=np.float32)


def policy(layers, observation):
    """Gives the targets of the 12 joints, in radians from the rest pose."""
    x = observation
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer["kernel"] + layer["bias"])
    action = x @ layers[-1]["kernel"] + layers[-1]["bias"]
    return action


class Estimate(NamedTuple):
    mean: jax.Array
    covariance: jax.Array


def start(position):
    """The estimate for a robot that rests near this position.

    Its mean is x and y in metres, the heading in radians, the speed and the rate of turn.
    """
    return Estimate(jnp.concatenate([position, jnp.zeros(3)]), jnp.eye(5))


def move(state, dt):
    _, _, heading, speed, turn = state
    return state + dt * jnp.array([speed * jnp.cos(heading), speed * jnp.sin(heading), turn, 0, 0])


def sense(state):
    return jnp.linalg.norm(BEACONS - state[:2], axis=1)


def kalman_step(estimate, ranges, dt):
    """One step of an extended Kalman filter, from the ranges to three beacons after dt seconds."""
    motion = jax.jacfwd(move)(estimate.mean, dt)
    mean = move(estimate.mean, dt)
    covariance = motion @ estimate.covariance @ motion.T + dt * PROCESS_NOISE
    sensing = jax.jacfwd(sense)(mean)
    innovation = sensing @ covariance @ sensing.T + RANGE_NOISE
    gain = jax.scipy.linalg.solve(innovation, sensing @ covariance, assume_a="pos").T
    kept = jnp.eye(5) - gain @ sensing
    covariance = kept @ covariance @ kept.T + gain @ RANGE_NOISE @ gain.T
    return Estimate(mean + gain @ (ranges - sense(mean)), covariance)


def untrained_layers():
    """They stand in for a checkpoint."""
    rng = np.random.default_rng(0)
    return [
        {
            "kernel": rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32),
            "bias": rng.normal(0, 0.1, outputs).astype(np.float32),
        }
        for inputs, outputs in pairwise(WIDTHS)
    ]


def main(folder):
    position = jnp.array([1.0, 2.0])
    estimate = start(position)
    programs = {
        "policy": unjax.trace(partial(policy, untrained_layers()), jnp.zeros(WIDTHS[0])),
        "start": unjax.trace(start, position),
        "filter": unjax.trace(kalman_step, estimate, sense(estimate.mean), 0.01),
    }
    unjax.save_library(folder, programs)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("robot"))
