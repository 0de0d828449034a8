"""Three programs, each in JAX and as someone would write it in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def nbody(rng, n=2000):
    def in_jax(x, y, z, vx, vy, vz, mass, eps, g, dt):
        dx, dy, dz = (p[:, None] - p[None, :] for p in (x, y, z))
        diagonal = jnp.diag_indices(n)
        r2 = (dx**2 + dy**2 + dz**2 + eps**2).at[diagonal].set(1.0)
        pull = ((-g * mass)[None, :] / (r2 * jnp.sqrt(r2))).at[diagonal].set(0.0)
        vx, vy, vz = (v + (pull * d).sum(1) * dt for v, d in ((vx, dx), (vy, dy), (vz, dz)))
        return x + vx * dt, y + vy * dt, z + vz * dt, vx, vy, vz

    def by_hand(x, y, z, vx, vy, vz, mass, eps, g, dt):
        dx, dy, dz = (p[:, None] - p[None, :] for p in (x, y, z))
        r2 = dx**2 + dy**2 + dz**2 + eps**2
        np.fill_diagonal(r2, 1.0)
        pull = -g * mass / (r2 * np.sqrt(r2))
        del r2
        np.fill_diagonal(pull, 0.0)
        vx, vy, vz = (v + (pull * d).sum(1) * dt for v, d in ((vx, dx), (vy, dy), (vz, dz)))
        return x + vx * dt, y + vy * dt, z + vz * dt, vx, vy, vz

    scalars = map(np.float64, (0.01, 1.0, 1e-3))
    return in_jax, by_hand, (*rng.normal(size=(6, n)), rng.uniform(0.5, 1.5, n), *scalars)


def mlp_gradient(rng):
    def loss(w1, w2, x, y):
        return ((jnp.tanh(x @ w1) @ w2 - y) ** 2).mean()

    def by_hand(w1, w2, x, y):
        hidden = np.tanh(x @ w1)
        error = (hidden @ w2 - y) * (2 / y.size)
        return x.T @ (error @ w2.T * (1 - hidden**2)), hidden.T @ error

    shapes = (784, 512), (512, 10), (256, 784), (256, 10)
    args = tuple(0.05 * rng.standard_normal(shape, np.float32) for shape in shapes)
    return jax.grad(loss, (0, 1)), by_hand, args


def convolution(rng):
    def in_jax(x, kernel):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)

    def by_hand(x, kernel):
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        windows = sliding_window_view(padded, kernel.shape[:2], axis=(1, 2))
        return np.tensordot(windows, kernel, axes=((4, 5, 3), (0, 1, 2)))

    shapes = (16, 32, 32, 32), (3, 3, 32, 64)
    return in_jax, by_hand, tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


PROGRAMS = (nbody, mlp_gradient, convolution)
