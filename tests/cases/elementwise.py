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
    return (
        small * 0.1 + 1,
        jnp.maximum(tiny, tiny[::-1]),
        x.astype(jnp.int4) + np.array(1, jnp.int4),
    )


def complex_numbers(z):
    return z * (1 - 2j) + 1j, abs(z), z.real, jnp.conj(z), lax.complex(z.imag, -0.0), z == 0


def selections(which, x):
    cases = lax.select_n(which, x, -x, jnp.ones_like(x))
    return cases, lax.clamp(-0.5, x, x[::-1]), jnp.where(x > 0, 1.0, 0.0), jnp.where(x != x, 1, 2)


def wide(x, n):
    return x + 1e-12, n * 2**40, jnp.arange(3) + n, x.astype(np.float32), jnp.zeros(2)


CASES = {
    "literals": Case(literals, (normal(3),)),
    "integer_literals": Case(integer_literals, (ints(1, -5), ints(1, 2**32 - 1, dtype=np.uint32))),
    "casts": Case(casts, (EDGES,)),
    "narrow": Case(narrow, (normal(5),)),
    "complex": Case(complex_numbers, (normal(3) + 1j * normal(3)[::-1],)),
    "selections": Case(selections, (ints(0, 1, 2, 1), normal(4))),
    "rounding": Case(
        lambda x: (lax.round(x), jnp.round(x), jnp.sign(x), x % 2, x // 2), (EDGES[:7],)
    ),
    "wide": Case(wide, (normal(3, dtype=np.float64), np.int64(3)), x64=True),
}
