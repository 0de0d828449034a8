import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.cases import EDGES, Case, ints, normal


def literals(x):
    values = (np.nan, -np.inf, -0.0, 1 / 3, 1e-30, 16777216.0)
    return [x * 0 + value for value in values], jnp.full(2, -0.0), (-2.0) ** jnp.round(x)


def integer_literals(x, u):
    return x + np.int32(-(2**31)), u ^ np.uint32(2**32 - 1), u // np.uint32(2**31 + 1), -x >> 1


def casts(x):
    return [x.astype(dtype) for dtype in (np.int32, np.uint8, bool, np.float16, jnp.bfloat16)]


def narrow(x):
    small, tiny = x.astype(jnp.bfloat16), x.astype(jnp.float8_e4m3fn)
    return small * 0.1 + 1, jnp.maximum(tiny, tiny[::-1])


def eight_bits(x):
    names = ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
    return [x.astype(getattr(jnp, f"float8_{name}")) for name in names]


def complex_numbers(z):
    return z * (1 - 2j) + 1j, abs(z), z.real, jnp.conj(z), lax.complex(z.imag, -0.0), z == 0


def selections(which, x):
    cases = lax.select_n(which, x, -x, jnp.ones_like(x))
    return cases, lax.clamp(-0.5, x, x[::-1]), jnp.where(x > 0, 1.0, 0.0), jnp.where(x != x, 1, 2)


def complex_pairs(z, w):
    return lax.atan2(z, w), lax.atan2(z, np.complex64(1 + 2j)), lax.clamp(-abs(w) + 0j, z, w)


def masked(x, mask):
    """XLA makes each 0 where the mask is false, even for NaN."""
    floats, hot = mask.astype(x.dtype), jax.nn.one_hot(mask.sum(1), 3)
    plain = x * mask, x[0] * mask, -np.inf * mask, x.T * lax.stop_gradient(floats).T, x * hot
    typed = x.astype(np.float16) * mask, x.astype(np.complex64) * mask
    inner = x[0] @ floats[0], jnp.einsum("ji,ij->i", x.T, floats)
    nested = jax.checkpoint(lax.mul)(x, floats), lax.fori_loop(0, 2, lambda _, y: y * mask, x)
    return plain, typed, inner, nested, jax.grad(jnp.max)(x)


def not_masked(x, mask):
    """In these, XLA multiplies."""
    spread = x * mask[0], x * jnp.broadcast_to(mask[1], x.shape), x * np.eye(2, 3, dtype=bool)
    return spread, x * mask.astype(int), x.astype(jnp.bfloat16) * mask


def wide(x, n):
    return x + 1e-12, n * 2**40, jnp.arange(3) + n, x.astype(np.float32), jnp.zeros(2)


SPOILED = np.float32([[np.nan, 2, -np.inf], [-1, np.inf, np.nan]])
MASK = np.array([[False, True, False], [True, False, False]])

CASES = {
    "literals": Case(literals, (normal(3),)),
    "integer_literals": Case(integer_literals, (ints(1, -5), ints(1, 2**32 - 1, dtype=np.uint32))),
    "casts": Case(casts, (EDGES,)),
    "narrow": Case(narrow, (normal(5),)),
    "eight_bits": Case(eight_bits, (np.append(EDGES, np.float32([447, 464, 466, 6e4, 7e4])),)),
    "four_bits": Case(
        lambda x: x.astype(jnp.int4) + np.array(1, jnp.int4), (normal(5),), ("jax", "numpy", "c")
    ),
    "complex": Case(complex_numbers, (normal(3) + 1j * normal(3)[::-1],)),
    "complex_pairs": Case(complex_pairs, tuple(normal(2, 4) + 1j * normal(2, 4)[::-1, ::-1])),
    "masked": Case(masked, (SPOILED, MASK)),
    "not_masked": Case(not_masked, (SPOILED, MASK)),
    "selections": Case(selections, (ints(0, 1, 2, 1), normal(4))),
    "rounding": Case(
        lambda x: (lax.round(x), jnp.round(x), jnp.sign(x), x % 2, x // 2), (EDGES[:7],)
    ),
    "wide": Case(wide, (normal(3, dtype=np.float64), np.int64(3)), x64=True),
}
