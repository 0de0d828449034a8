"""Benchmark workloads: JAX code as people write it, with no tuning for any back end.

`WORKLOADS[name]()` returns `(fn, args)`. Arguments are NumPy arrays: call `fn` under `jax.jit`.
Set `jax_enable_x64` before calling: several workloads are float64.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

WORKLOADS = {}


def workload(build):
    WORKLOADS[build.__name__] = lambda: build(np.random.default_rng(0))
    return build


def normal32(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


@workload
def nbody(rng, n=4000):
    """The program of examples/nbody.txt at a smaller size."""

    def step(x, y, z, vx, vy, vz, mass, eps, g, dt):
        dx, dy, dz = (p[:, None] - p[None, :] for p in (x, y, z))
        diagonal = (jnp.arange(x.shape[0]),) * 2
        r2 = (dx**2 + dy**2 + dz**2 + eps**2).at[diagonal].set(1.0)
        pull = ((-g * mass)[None, :] / (r2 * jnp.sqrt(r2))).at[diagonal].set(0.0)
        vx, vy, vz = (v + (pull * d).sum(1) * dt for v, d in ((vx, dx), (vy, dy), (vz, dz)))
        return x + vx * dt, y + vy * dt, z + vz * dt, vx, vy, vz

    scalars = map(np.float64, (0.01, 1.0, 1e-3))
    return step, (*rng.normal(size=(6, n)), rng.uniform(0.5, 1.5, n), *scalars)


@workload
def lennard_jones_forces(rng, n=1500):
    def energy(pos):
        r2 = ((pos[:, None] - pos[None]) ** 2).sum(-1) + jnp.eye(n)
        return jnp.where(jnp.eye(n, dtype=bool), 0.0, r2**-6 - r2**-3).sum()

    lattice = np.stack(np.unravel_index(np.arange(n), (12, 12, 12)), -1)
    return jax.grad(energy), (1.2 * lattice + rng.uniform(0, 0.1, (n, 3)),)


@workload
def kernel_smoother(rng, n=3000):
    def smooth(x, y, query):
        weight = jnp.exp(-((query[:, None] - x[None]) ** 2).sum(-1))
        return (weight * y).sum(1) / weight.sum(1)

    return smooth, (normal32(rng, n, 3), normal32(rng, n), normal32(rng, n, 3))


@workload
def oscillator_rk4(rng):
    def field(s):
        return jnp.array([s[1], (1 - s[0] ** 2) * s[1] - s[0]])

    def solve(s0, dt):
        def step(s, _):
            k1 = field(s)
            k2 = field(s + dt / 2 * k1)
            k3 = field(s + dt / 2 * k2)
            k4 = field(s + dt * k3)
            s = s + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return s, s

        return lax.scan(step, s0, length=20_000)[1]

    return solve, (np.array([2.0, 0.0]), np.float64(1e-3))


@workload
def kalman_filter(rng):
    def run(a, h, q, r, observations):
        def step(state, z):
            mean, cov = state
            mean, cov = a @ mean, a @ cov @ a.T + q
            gain = jnp.linalg.solve(h @ cov @ h.T + r, h @ cov).T
            mean = mean + gain @ (z - h @ mean)
            return (mean, cov - gain @ h @ cov), mean

        return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), observations)[1]

    a = np.eye(4) + 0.1 * np.eye(4, k=2)
    return run, (a, np.eye(2, 4), 0.01 * np.eye(4), np.eye(2), rng.normal(size=(5000, 2)))


@workload
def arm_jacobian(rng):
    """One small call, as in a control loop: call overhead counts."""

    def tip(angles):
        frame = jnp.eye(4)
        for i in range(6):
            c, s = jnp.cos(angles[i]), jnp.sin(angles[i])
            link = jnp.array(
                [[c, 0, s, 0.3 * c], [s, 0, -c, 0.3 * s], [0, 1, 0, 0.1], [0, 0, 0, 1]]
            )
            frame = frame @ link
        return frame[:3, 3]

    return jax.jacfwd(tip), (rng.normal(size=6),)


@workload
def heat_stencil(rng):
    def diffuse(u):
        def step(_, u):
            around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
            return u.at[1:-1, 1:-1].add(0.2 * (around - 4 * u[1:-1, 1:-1]))

        return lax.fori_loop(0, 100, step, u)

    return diffuse, (normal32(rng, 512, 512),)


@workload
def option_greeks(rng, n=500_000):
    def price(spot, vol, strike):
        d1 = jnp.log(spot / strike) / vol + vol / 2
        cdf = lambda d: 0.5 * (1 + lax.erf(d * 2**-0.5))  # noqa: E731
        return spot * cdf(d1) - strike * cdf(d1 - vol)

    args = (rng.uniform(lo, hi, n).astype(np.float32) for lo, hi in ((8, 12), (0.1, 0.5), (8, 12)))
    return jax.vmap(jax.value_and_grad(price, (0, 1))), tuple(args)


@workload
def viterbi_scores(rng):
    def run(transition, emissions):
        def step(score, emission):
            paths = score[:, None] + transition
            return paths.max(0) + emission, paths.argmax(0)

        return lax.scan(step, emissions[0], emissions[1:])

    return run, (normal32(rng, 32, 32), normal32(rng, 4000, 32))


@workload
def softmax_cross_entropy(rng):
    def loss(logits, labels):
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    return jax.value_and_grad(loss), (normal32(rng, 2048, 1000), rng.integers(0, 1000, 2048))


@workload
def monte_carlo_paths(rng):
    def price(seed):
        shocks = jax.random.normal(jax.random.key(seed), (20_000, 64), jnp.float32)
        return jnp.maximum(jnp.exp(0.02 * shocks.cumsum(1)).mean(1) - 1, 0).mean()

    return price, (np.uint32(7),)


@workload
def mlp_gradient(rng):
    """Bound by matrix products: the aim here is parity."""

    def loss(w1, w2, x, y):
        return ((jnp.tanh(x @ w1) @ w2 - y) ** 2).mean()

    shapes = (784, 512), (512, 10), (256, 784), (256, 10)
    return jax.grad(loss, (0, 1)), tuple(0.05 * normal32(rng, *shape) for shape in shapes)
