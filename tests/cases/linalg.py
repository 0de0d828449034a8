import jax
import jax.numpy as jnp
from jax import lax

from tests.cases import Case, normal


def products(a, b, v):
    return (
        a @ b,
        a[0].T @ a[1],
        (a[0] @ b[0]).T,
        v @ b[0],
        a @ v,
        jnp.einsum("bij,bkj->bki", a, a),
        jnp.einsum("bij,bjk->", a, b),
        jnp.outer(v, v),
        jnp.dot(a, b, precision="highest"),
    )


def convolutions(x, k):
    def convolve(x, k):
        return lax.conv_general_dilated(
            x, k, (2, 1), "SAME", None, (1, 2), ("NHWC", "HWIO", "NHWC")
        )

    return convolve(x, k), jax.grad(lambda *a: (convolve(*a) ** 2).sum(), (0, 1))(x, k)


def factorisations(a):
    gram = a @ a.T + 3 * jnp.eye(3)
    solved = jnp.linalg.solve(gram, a), jnp.linalg.cholesky(gram), jnp.linalg.slogdet(gram)
    return solved, jnp.linalg.eigvalsh(gram), jnp.fft.irfft(jnp.fft.rfft(a) * 2j), jnp.fft.fft2(a)


def rare(a):
    ragged = lax.ragged_dot(a, jnp.stack([a.T, 2 * a.T]), jnp.array([1, 2]))
    square = a[:, :3]
    values = jnp.linalg.svd(a, compute_uv=False), abs(jnp.linalg.eigvals(square)).sum()
    products = ragged, lax.scaled_dot(a[None], a.T[None])
    return products, values, jnp.linalg.qr(a, mode="raw"), jax.scipy.linalg.hessenberg(square)


CASES = {
    "products": Case(products, (normal(2, 3, 4), normal(2, 4, 5), normal(4))),
    "convolutions": Case(convolutions, (normal(2, 5, 5, 2), normal(2, 3, 2, 3))),
    "factorisations": Case(factorisations, (normal(3, 4),)),
    "rare": Case(rare, (normal(3, 4),), ("jax", "numpy")),
}
