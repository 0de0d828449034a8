import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.cases import Case, ints, normal


def reductions(x, n):
    return (
        x.mean(),
        x.mean(1, keepdims=True),
        x.sum(0) / 4,
        x.max((0, 1)),
        x.argmin(1),
        (x > 0).any(0),
        lax.reduce_sum(n, (0,)),
        lax.reduce_xor(n, (0,)),
        lax.reduce(
            (x, x), (-jnp.inf, 0.0), lambda a, b: (jnp.maximum(a[0], b[0]), a[1] + b[1]), [1]
        ),
    )


def pooling(x):
    def pool(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME")

    sums = lax.reduce_window(x, 0.0, lax.add, (2, 1), (1, 1), [(1, 0), (0, 0)], (1, 2), (2, 1))
    return pool(x), jax.grad(lambda x: pool(x).sum())(x), jax.jvp(pool, (x,), (x * x,))[1], sums


def ordering(x):
    cumulative = jnp.cumsum(x, 0), lax.cummax(x, 1, reverse=True), lax.cumlogsumexp(x, 1)
    return cumulative, jnp.sort(x, 0), jnp.argsort(-x), lax.top_k(x, 2), jnp.median(x)


CASES = {
    "reductions": Case(reductions, (normal(3, 4), ints(100, 100, 7, dtype=np.int8))),
    "pooling": Case(pooling, (normal(3, 4),)),
    "ordering": Case(ordering, (normal(3, 4),)),
}
