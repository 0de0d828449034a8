import jax.numpy as jnp
from jax import lax

from tests.cases import Case, normal


def broadcasts(x, v):
    return (
        x + v,
        v[:, None] * v,
        jnp.broadcast_to(v[:, None], (2, 4, 3)),
        lax.broadcast_in_dim(x, (4, 2, 3), (2, 0)),
        jnp.tril(x) + jnp.eye(3, 4),
    )


def moves(x):
    return (
        x.transpose(2, 0, 1).reshape(4, -1),
        lax.reshape(x, (6, 4), (1, 0, 2)),
        x[1, ::2, 1:3],
        x[..., -1],
        x[:, ::-1],
        jnp.swapaxes(x, 1, 2),
        lax.pad(x, 0.5, [(0, 1, 0), (-1, 0, 2), (1, -2, 0)]),
        jnp.pad(x, 1),
    )


def joins(x):
    parts = [*jnp.split(x, 2, axis=1), *jnp.split(x, [1]), *jnp.split(x, 1), *jnp.unstack(x[:1])]
    return parts, jnp.array([x[0, 0], 1.0, x[1, 1]]), jnp.stack([x, x], -1), jnp.tile(x, (2, 1))


def empty(x, e):
    return e + 1, e.sum(0), jnp.concatenate([x, e]), x[:0], e.T @ e, jnp.zeros((0, 2)), x[2:2, 1]


CASES = {
    "broadcasts": Case(broadcasts, (normal(3, 4), normal(4))),
    "moves": Case(moves, (normal(2, 3, 4),)),
    "joins": Case(joins, (normal(3, 4),)),
    "empty": Case(empty, (normal(3, 4), normal(0, 4))),
}
