"""Calls of JAX's own functions, each with the text that it should come back as."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import random

_rng = np.random.default_rng(0)
ARGUMENTS = {
    "x": _rng.normal(size=(3, 4)).astype(np.float32),
    "y": _rng.normal(size=(3, 4)).astype(np.float32),
    "v": np.array([0.25, 0.5, 0.75, 0.875], np.float32),
    "a": (np.eye(4) * 4 + _rng.uniform(size=(4, 4))).astype(np.float32),
    "i": np.array([2, -7, 0, 1], np.int32),
    "j": np.array([3, 2, 0, -2], np.int32),
    "half": np.array([-1.5, 0.3, 2], jnp.bfloat16),
    "key": random.key(1),
    "keys": random.split(random.key(2), 3),
}
NAMES = {"jax": jax, "jnp": jnp}

# Each is both the program and what the output must say.
SAME = """
jax.nn.relu(x)
jax.nn.relu(half)
jax.nn.softplus(x)
jax.nn.silu(x)
jax.nn.elu(x)
jax.nn.leaky_relu(x, 0.2)
jax.nn.gelu(x)
jax.nn.gelu(x, approximate=False)
jax.nn.softmax(x)
jax.nn.softmax(x, axis=0)
jax.nn.log_softmax(x)
jax.nn.logsumexp(x)
jax.nn.logsumexp(x, axis=1)
jax.nn.logsumexp(x, axis=0, keepdims=True)
jax.nn.standardize(x)
jax.nn.glu(x)
jax.nn.one_hot(i, 5, dtype=jnp.float32)
jax.random.normal(key, (2, 3), dtype=jnp.float32)
jax.random.normal(key, dtype=jnp.bfloat16)
jax.random.uniform(key, (5,), dtype=jnp.float32)
jax.random.uniform(key, (4,), dtype=jnp.float32, minval=-0.1, maxval=v)
jax.random.randint(key, (5,), 0, 10, dtype=jnp.int32)
jax.random.bernoulli(key, v)
jax.random.bernoulli(key, jnp.float32(0.3), (5,))
jax.random.categorical(key, x).astype(jnp.int32)
jax.random.permutation(key, 7).astype(jnp.int32)
jax.random.categorical(key, v, shape=(5,)).astype(jnp.int32)
jax.random.permutation(key, v)
jax.random.permutation(key, x)
jax.random.gumbel(key, (5,), dtype=jnp.float32)
jax.random.truncated_normal(key, -2, 2, (5,), dtype=jnp.float32)
jax.random.gamma(key, v, dtype=jnp.float32)
jax.vmap(lambda key: jax.random.normal(key, (2,), dtype=jnp.float32))(keys)
i // j
i % j
i // 2
7 % j
x % 1.5
jnp.clip(x, 0, 1)
jnp.clip(x, min=y)
jnp.clip(x, max=-0.0)
jnp.round(x, 2)
jnp.var(x)
jnp.var(x, axis=1, ddof=1)
jnp.std(x, axis=0, keepdims=True)
jnp.median(x, axis=1)
jnp.argsort(x, dtype=jnp.int32)
jnp.argsort(x, axis=0, descending=True, dtype=jnp.int32)
jnp.take(x, i, axis=1)
jnp.take(v, i, mode="clip")
jnp.take_along_axis(v, i, axis=0)
jnp.roll(v, 1)
jnp.roll(x, -1, axis=1)
jnp.roll(x, (1, 1), axis=(0, 1))
jnp.pad(x, 1, mode="wrap")
jnp.diff(x, axis=0)
jnp.tril(x)
jnp.triu(x, 1)
jnp.diag(a)
jnp.diag(v)
jnp.diag(v, -1)
jnp.trace(a)
jnp.cross(x[:, :3], y[:, 1:])
jnp.logaddexp(x, y)
jnp.hypot(x, y)
jnp.isinf(x)
jnp.nan_to_num(x)
jnp.searchsorted(v, x, side="right")
jnp.interp(x, v, v)
jnp.convolve(v, v, mode="same")
jnp.linspace(v[0], v[1], 5, dtype=jnp.float32)
jax.vmap(jnp.diag)(x)
jax.scipy.special.logit(v)
jax.scipy.special.xlogy(x, v)
jnp.linalg.solve(a, v)
jnp.linalg.inv(a)
jnp.linalg.det(a)
jnp.linalg.slogdet(a)
jnp.linalg.cholesky(a)
jnp.linalg.eigh(a)
jnp.linalg.qr(a)
jnp.linalg.svd(x, full_matrices=False)
jnp.linalg.norm(x)
jnp.linalg.norm(x, axis=1, keepdims=True)
jnp.linalg.norm(v, ord=1)
jax.scipy.linalg.cholesky(a, lower=True)
jax.scipy.linalg.cho_solve((a, True), v)
jax.scipy.linalg.solve_triangular(a, v, trans=1, lower=True)
jax.scipy.linalg.lu_factor(a)
""".strip().splitlines()


def program(text):
    """The function that computes an expression, and its arguments."""
    used = compile(text, "<case>", "eval").co_names
    names = [name for name in ARGUMENTS if name in used]
    function = eval(f"lambda {', '.join(names)}: {text}", dict(NAMES))
    return function, [jnp.asarray(ARGUMENTS[name]) for name in names]
