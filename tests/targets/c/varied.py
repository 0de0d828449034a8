"""Single-precision programs that between them reach every header of the runtime."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import linalg

from tests.cases import normal

VARIED = {}


def varied(*args):
    return lambda fn: VARIED.setdefault(fn.__name__, (fn, args))


@varied(normal(37, 150) / 8, normal(150, 45) / 8, normal(1, 12, 12, 8), normal(3, 3, 8, 9) / 8)
def products(a, b, image, kernel):
    square = b[:45] / 2
    stepped = lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ square.T), a[:, :45])
    layout = ("NHWC", "HWIO", "NHWC")
    return (
        a @ b,
        stepped,
        lax.conv_general_dilated(image, kernel, (1, 1), "SAME", None, None, layout),
    )


@varied(normal(700), normal(3, 100))
def ordering(x, rows):
    return jnp.sort(x), jnp.argsort(rows.astype(jnp.bfloat16)), *lax.top_k(rows, 5)


@varied(normal(3, 56), normal(37))
def spectra(rows, prime):
    z = jnp.fft.fft(prime) / 8
    return (
        jnp.fft.irfft(jnp.fft.rfft(rows) * 0.5),
        z,
        jnp.log1p(z / 4) + jnp.sqrt(z + 4) / jnp.cos(z),
    )


@varied(normal(7, 6), normal(32, 32) / 8)
def factorisations(a, large):
    values = jnp.linalg.eigvalsh(large + large.T)
    return jnp.linalg.qr(a)[1], jnp.linalg.pinv(a), values


@varied(normal(50, 50) / 16)
def solves(a):
    spd = a @ a.T + jnp.eye(50)
    return linalg.cho_solve((jnp.linalg.cholesky(spd), True), a), jnp.linalg.inv(spd)


@varied(normal(100), np.float32(0.3))
def functions(x, y):
    size, small = abs(x) + 0.1, x.astype(jnp.float8_e4m3fn).astype(jnp.float16)
    smooth = jax.nn.gelu(x, False) + jax.nn.softplus(x) + size**1.5 + jnp.sin(x) * jnp.tan(x / 4)
    return smooth, jnp.arctan2(x, y) + jnp.tanh(y), lax.lgamma(size), small, x.astype(int) // 2


@varied(normal(20, 12), normal(12, 12) / 4, normal(100))
def recurrent(xs, w, wide):
    def loss(w):
        def step(h, x):
            h = jnp.tanh(w @ h + x)
            return h, jax.nn.logsumexp(h)

        return lax.scan(step, xs[0], xs)[1].sum()

    pairs = jax.nn.softmax(wide[:, None] * wide) @ wide
    return jax.grad(loss)(w), jnp.cumsum(pairs)[::-1] * pairs


@varied(normal(40, 3, 3) / 4, normal(40, 3), jax.random.key(0))
def bodies(turns, points, key):
    def one(turn, point):
        inertia = turn @ turn.T + jnp.eye(3)
        spin = jnp.linalg.solve(inertia, jnp.cross(point, inertia @ point))
        return jnp.stack([point, spin, jnp.cos(spin)]) @ turn

    moved = jax.vmap(jax.jacfwd(one, 1))(turns, points)
    return moved, one(turns[0], points[0]), jax.random.normal(key, (9,))
