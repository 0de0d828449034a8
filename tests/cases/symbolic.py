"""Everyday functions of arrays with symbolic sizes.

`CASES[name]` is a function, the types of its arguments, and the constraints on their sizes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl

CASES = {}
_DTYPES = {"f32": np.float32, "i32": np.int32, "u8": np.uint8, "bf16": jnp.bfloat16}
_DTYPES |= {"c64": np.complex64, "bool": np.bool_}


class Case(NamedTuple):
    fn: object
    types: tuple[str, ...]
    constraints: tuple[str, ...] = ()

    def specs(self):
        return specs(*self.types, constraints=self.constraints)


def specs(*types, constraints=()):
    scope = jax.export.SymbolicScope(constraints)

    def struct(name, sizes):
        dtype = jax.random.key(0).dtype if name == "key" else _DTYPES[name]
        return jax.ShapeDtypeStruct(jax.export.symbolic_shape(sizes, scope=scope), dtype)

    return [struct(*type[:-1].split("[")) for type in types]


def case(*types, constraints=()):
    def register(fn):
        CASES[fn.__name__] = Case(fn, types, constraints)
        return fn

    return register


@case("f32[batch,length]")
def slices(x):
    return x[:, 1:], x[:, :-1], x[:, -1], x[:, :3], x[::2], x[::-1], x[:, 1:-1]


@case("f32[batch,length,6]")
def reshapes(x):
    batch, length, _ = x.shape
    return x.reshape(batch, -1), x.reshape(-1, 6), x.reshape(batch, length, 2, 3).swapaxes(1, 2)


@case("f32[m,n]")
def statistics(x):
    return x.mean(), x.var(0), x.max(1), x.argmin(1), jax.nn.logsumexp(x), jnp.cumsum(x, 1)


@case("f32[m,n]")
def sizes_as_values(x):
    m, n = x.shape
    return x * m / n, jnp.array(m * n), jnp.full(n, (m - 5) // 2), jnp.array((1 - n) % 3)


@case("f32[m,k]", "f32[k,n]")
def products(x, y):
    return x @ y, jnp.einsum("ik,jk->ij", x, x), x[0] @ y, jnp.outer(x[0], y[0])


@case("f32[m,3]", "f32[n,3]")
def joins(x, y):
    both = jnp.concatenate([x, y])
    return both, both[x.shape[0] :], jnp.stack([x, -x]), jnp.tile(y, (2, 1)), jnp.roll(x, 1, 0)


@case("f32[2*n]", "f32[n+m]")
def derived_sizes(x, y):
    first, second = jnp.split(x, 2)
    return x.reshape(-1, 2).sum(1) + y[: first.shape[0]], first * second, y[first.shape[0] :]


@case("f32[n]")
def padding(x):
    whole = jnp.pad(x, (0, -x.shape[0] % 4))
    blocks = jnp.pad(x, (0, (x.shape[0] + 7) // 8 * 8 - x.shape[0])).reshape(-1, 8)
    return whole, blocks, jnp.pad(x, 2, "edge"), jnp.diff(x)


@case("i32[batch,length]", "f32[50,8]", "f32[64,8]", constraints=("length <= 64",))
def position_table(tokens, words, positions):
    return words[tokens] + positions[: tokens.shape[1]]


@case("f32[batch,n]", constraints=("n >= 3",))
def ranking(x):
    return lax.top_k(x, 3), jnp.sort(x), jnp.argsort(x, 0)


if jax.__version_info__ >= (0, 12):

    @case("f32[n]", "f32[m]")
    def searches(table, x):
        found = jnp.searchsorted(jnp.sort(table), x), jnp.searchsorted(table, x, "right")
        return found, jnp.nonzero(table > 0, size=x.shape[0])


@case("f32[batch,length,2,4]")
def causal_attention(x):
    return jax.nn.dot_product_attention(x, x * 2, -x, is_causal=True)


@case("f32[n,n]")
def triangles(x):
    return jnp.tril(x), jnp.trace(x), x + jnp.eye(x.shape[0]), jnp.diagonal(x)


@case("f32[n,n]", "f32[n]")
def solves(x, y):
    matrix = x @ x.T / x.shape[0] + jnp.eye(x.shape[0])
    factor = jnp.linalg.cholesky(matrix)
    return jax.scipy.linalg.solve_triangular(factor, y, lower=True), jnp.linalg.solve(matrix, y)


@case("f32[batch,3,3]")
def small_matrices(x):
    matrix = x @ x.mT + jnp.eye(3)
    return jnp.linalg.inv(matrix), jnp.linalg.det(matrix), jnp.linalg.eigvalsh(matrix)


@case("f32[batch,8]")
def spectra(x):
    return jnp.fft.rfft(x), jnp.fft.ifft(x)


@case("f32[batch,n]")
def spectra_of_any_length(x):
    return jnp.fft.rfft(x), jnp.fft.ifft2(x), jnp.fft.irfft(jnp.fft.rfft(jnp.tile(x, 2)))


@case("f32[batch,h,w,2]", "f32[3,3,2,4]", constraints=("h >= 3", "w >= 3"))
def pooled_convolution(x, kernel):
    layout = ("NHWC", "HWIO", "NHWC")
    y = lax.conv_general_dilated(x, kernel, (2, 1), "SAME", dimension_numbers=layout)
    return lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


@case("f32[n,4]", "i32[edges]")
def segments(x, ends):
    return jax.ops.segment_sum(x[ends], ends[::-1], x.shape[0]), x.at[0].set(1).at[ends].add(2)


@case("f32[length,batch]", "f32[batch]")
def scan_of_any_length(xs, start):
    def step(state, x):
        return jnp.tanh(state + x), state * x

    return lax.scan(step, start, xs), lax.scan(step, start, xs, reverse=True)


@case("f32[length,batch]")
def scan_that_may_have_no_steps(xs):
    def run(xs):
        return lax.scan(lambda state, x: (jnp.tanh(state + x), state * x), xs[0], xs[1:])

    return run(xs), jax.grad(lambda xs: sum(x.sum() for x in run(xs)))(xs)


@case("f32[length,3]")
def gradient_of_a_scan(xs):
    def loss(xs):
        return lax.scan(lambda state, x: (jnp.sin(state * x + 1), None), xs[0], xs)[0].sum()

    return jax.grad(loss)(xs)


@case("f32[n]")
def loops_over_a_size(x):
    n = x.shape[0]
    total = lax.fori_loop(0, n, lambda i, total: total * 0.5 + x[i], 0.0)
    return total, lax.while_loop(lambda count: count < n, lambda count: count + 2, 0)


@case("f32[n]", "f32[]")
def blocks_without_the_array(x, y):
    n = x.shape[0]
    branch = lax.cond(y > 0, lambda: jnp.ones(n), lambda: jnp.arange(n, dtype=np.float32))
    return branch, jax.jit(lambda y: y * n)(y), jax.checkpoint(lambda y: jnp.full(n, y))(y)


@jax.custom_vjp
def _averaging(x):
    return x * 2


_averaging.defvjp(lambda x: (x * 2, None), lambda _, g: (g / g.shape[0],))


@case("f32[n,2]")
def custom_rules(x):
    return jax.nn.relu(_averaging(x)), jax.grad(lambda x: (_averaging(x) ** 2).sum())(x)


@case("f32[n]")
def jacobian(x):
    return jax.jacfwd(lambda x: jnp.sin(x) * x.sum())(x)


@case("key[]", "f32[batch,n]")
def random_bits(key, x):
    keys = jax.random.split(key, x.shape[0])
    dropped = jnp.where(jax.random.bernoulli(key, 0.5, x.shape), x, 0)
    return dropped, jax.vmap(jax.random.normal)(keys), jax.random.categorical(key, x)


@case("key[n]")
def keys_of_any_count(keys):
    return jax.vmap(lambda key: jax.random.uniform(jax.random.fold_in(key, 1), (2,)))(keys)


@case("u8[n,4]", "bf16[n]", "c64[n]", "bool[n]")
def other_dtypes(pixels, narrow, waves, flags):
    words = lax.bitcast_convert_type(pixels, np.int32)
    return words, narrow * 2, waves.conj() * flags, flags.sum(), flags.any()


@case("f32[n]")
def references(x):
    cell = jax.new_ref(jnp.zeros_like(x))
    cell[...] += x
    cell[0] = 5.0
    return cell[...]


@case("f32[n,3]", constraints=("n >= 2",))
def slices_of_a_reference(x):
    cell = jax.new_ref(x)
    cell[:, 1] += 2
    cell[1:] = cell[:-1]
    cell[-1] = x[0]
    return cell[...]


@case("f32[batch,8]")
def kernel_over_a_batch(x):
    def double(x, out):
        out[...] = x[...] * 2 + pl.program_id(0)

    block, row = pl.BlockSpec((4,), lambda i: i), jax.ShapeDtypeStruct((8,), x.dtype)
    options = {"grid": (2,), "in_specs": [block], "out_specs": block, "interpret": True}
    return jax.vmap(pl.pallas_call(double, row, **options))(x)
