"""Writes the C for main.cpp: a cart-pole's controller, its Jacobian, and a simulator to try it on.

Run `make` in this folder. This script is the only step that needs Python.
"""

import jax
import jax.numpy as jnp
import numpy as np

import unjax

jax.config.update("jax_enable_x64", True)

CART_MASS, POLE_MASS, POLE_LENGTH, GRAVITY = 1.0, 0.2, 0.5, 9.81
STEP, MOST_FORCE = 0.01, 20.0


def simulate(state, force):
    """One time step. The state is position, angle from upright, and the rate of each."""
    _, angle, _, turning = state
    sine, cosine = jnp.sin(angle), jnp.cos(angle)
    lever = POLE_MASS * POLE_LENGTH
    inertia = jnp.array(
        [[CART_MASS + POLE_MASS, lever * cosine], [lever * cosine, lever * POLE_LENGTH]]
    )
    forces = jnp.array([force + lever * turning**2 * sine, lever * GRAVITY * sine])
    rates = state[2:] + STEP * jnp.linalg.solve(inertia, forces)
    return jnp.concatenate([state[:2] + STEP * rates, rates])


def regulator_gain():
    """The linear-quadratic regulator for the upright pole, by iterating Riccati's equation."""
    a, b = map(np.asarray, jax.jit(jax.jacfwd(simulate, (0, 1)))(jnp.zeros(4), 0.0))
    state_cost, force_cost = np.diag([5.0, 10.0, 1.0, 1.0]), 0.1
    cost = state_cost
    for _ in range(2000):
        gain = b @ cost @ a / (force_cost + b @ cost @ b)
        cost = state_cost + a.T @ cost @ (a - np.outer(b, gain))
    return gain


GAIN = regulator_gain()


def controller(state, goal):
    """The force that takes the cart to `goal`, softly limited to what the motor gives."""
    error = state.at[0].add(-goal)
    return MOST_FORCE * jnp.tanh(-GAIN @ error / MOST_FORCE)


def controller_jacobian(state, goal):
    return jax.jacrev(controller)(state, goal)


if __name__ == "__main__":
    for function in (controller, controller_jacobian, simulate):
        program = unjax.trace(function, np.zeros(4), np.float64(0))
        program.save(f"{program.name}.c", target="c")
