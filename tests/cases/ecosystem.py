"""Programs that hold primitives of other libraries, and of this file."""

import equinox as eqx
import equinox.internal as eqxi
import jax.numpy as jnp
import lineax
from jax import lax
from jax.experimental import sparse
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tests.cases.derivative import MATRIX
from tests.cases.transformed import ALL, collector

CASES = {}
case = collector(CASES)


def primitive(name, impl=None, lowering=None):
    made = Primitive(name)
    made.def_abstract_eval(lambda x, *_, **params: x)
    made.def_impl(impl)
    if lowering:
        mlir.register_lowering(made, mlir.lower_fun(lowering, multiple_results=False))
    batching.defvectorized(made)
    return made


# Its derivative passes straight through the rounding.
rounded_p = primitive(
    "rounded", lambda x, step: x.item(), lambda x, step: jnp.round(x / step) * step
)
ad.defjvp(rounded_p, lambda t, x, step: t * rounded_p.bind(x + 1, step=step))
# Its transpose is not that of its implementation.
reversal_p = primitive("reversal", lambda x: x, lambda x: x * 1.5)
ad.deflinear(reversal_p, lambda g: [-reversal_p.bind(g)])


@case()
def primitive_with_its_own_derivative(x):
    return rounded_p.bind(x, step=0.5) * x


@case(*ALL, "vmap of grad")
def primitive_with_its_own_transpose(x):
    return reversal_p.bind(jnp.sin(x))


@case("grad")
def sparse_products(x):
    matrix = sparse.BCOO.fromdense(jnp.triu(MATRIX) * x, nse=10)
    return matrix @ x, (matrix.T * 2).todense(), sparse.BCSR.from_bcoo(matrix) @ x


@case()
def lineax_solve(x):
    return lineax.linear_solve(lineax.MatrixLinearOperator(MATRIX + jnp.diag(x * x)), x).value


@case()
def lineax_solve_by_a_loop(x):
    matrix = MATRIX @ MATRIX.T + jnp.diag(x * x)
    operator = lineax.MatrixLinearOperator(matrix, lineax.positive_semidefinite_tag)
    return lineax.linear_solve(operator, x, lineax.CG(1e-5, 1e-5)).value


@case("vmap")
def reductions_over_the_batch(x):
    return eqxi.unvmap_max(jnp.argmax(x)), eqxi.unvmap_any(x < -2), eqxi.unvmap_all(x > -2)


@case()
def guarded_value(x):
    return eqx.error_if(jnp.sin(x), x > 100, "too large")


@case("vmap of grad")
def loop_with_a_buffer(x):
    def body(state):
        count, value, log = state
        return count + 1, value * x[1] + 1, log.at[count].set(value)

    steps = lax.stop_gradient(x[1]) + 1
    return eqxi.while_loop(
        lambda state: state[0] < steps,
        body,
        (0, x[2], jnp.zeros(4)),
        max_steps=4,
        buffers=lambda state: state[2],
        kind="bounded",
        base=4,
    )
