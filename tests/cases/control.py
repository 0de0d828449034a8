import jax
import jax.numpy as jnp
from jax import lax

from tests.cases import Case, normal


def scans(xs):
    swap = lax.scan(lambda c, x: ((c[1], c[0] + x), c[0]), (xs[0], xs[1]), xs, reverse=True)
    unused = lax.scan(lambda c, x: ((c[0] + x, c[1] * 2), x), (xs[0], xs[1]), xs, unroll=2)[0][0]
    none = lax.scan(lambda c, x: (c + x, c), xs[0], xs[:0])
    counted = lax.fori_loop(1, 4, lambda i, x: x.at[i].add(x[i - 1]), xs)
    gradient = jax.grad(lambda xs: lax.scan(lambda c, x: (jnp.sin(c * x), c), xs[0], xs)[0].sum())
    return swap, unused, none, counted, gradient(xs)


def branches(x, n):
    cases = [jnp.sin, lambda x: x, lambda x: jnp.zeros(3)]
    switched = [lax.switch(n + offset, cases, x) for offset in (-5, 0, 5)]
    by_platform = lax.platform_dependent(x, cpu=jnp.cos, default=jnp.exp)
    return switched, lax.cond(n > 0, lambda: (x, 1), lambda: (-x, 2)), by_platform


def batched_while(limits):
    def count(limit):
        return lax.while_loop(
            lambda s: s[0] < limit, lambda s: (s[0] + 1, s[1] * 2), (0.0, jnp.ones(2))
        )

    return jax.vmap(count)(limits)


def deep(x):
    def level(depth, x):
        if depth == 0:
            return x + 1
        if depth % 2:
            return lax.fori_loop(0, 1, lambda _, x: level(depth - 1, x * 0.5), x)
        return lax.while_loop(
            lambda s: s[0] < 1, lambda s: (s[0] + 1, level(depth - 1, s[1])), (0, x)
        )[1]

    return level(24, x)


@jax.jit
def layer(x, w):
    return jnp.tanh(x @ w + 1) * 2


CASES = {
    "scans": Case(scans, (normal(4, 2),)),
    "branches": Case(branches, (normal(3), 1)),
    "batched_while": Case(batched_while, (normal(4) * 3,)),
    "deep": Case(deep, (normal(2),)),
    "repeated_call": Case(lambda x, w: layer(layer(x, w), w.T), (normal(2, 3), normal(3, 3))),
}
