"""Compares a sparse derivative with JAX's dense one."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy.sparse import csc_array


def as_dense(program, nonzeros=None):
    """The matrix; without `nonzeros`, its pattern."""
    pattern = program.sparsity
    values = np.ones(len(pattern.indices), bool) if nonzeros is None else np.asarray(nonzeros)
    return csc_array((values, pattern.indices, pattern.indptr), pattern.shape).toarray()


def dense_jacobian(fn, first, differentiate=jax.jacfwd, compile=jax.jit):
    """A function of the arguments, with a row for each element of the result."""
    _, unravel = ravel_pytree(first)

    def flat(vector, *rest):
        leaves = jax.tree.leaves(fn(unravel(vector), *rest))
        return jnp.concatenate([jnp.ravel(x).astype(vector.dtype) for x in leaves])

    jacobian = compile(differentiate(flat))
    return lambda first, *rest: np.asarray(jacobian(ravel_pytree(first)[0], *rest))


def redrawn(args, rng):
    """Other floats, and the integers from 0 to the largest among those given."""

    def draw(x):
        x = np.asarray(x)
        if x.dtype.kind == "f":
            return rng.normal(size=x.shape).astype(x.dtype)
        return rng.integers(0, int(x.max(initial=0)) + 1, x.shape).astype(x.dtype)

    return jax.tree.map(draw, args)
