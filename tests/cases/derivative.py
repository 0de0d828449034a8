"""Functions with rules. Each rule differs from the derivative of its body, so losing it shows."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.custom_derivatives import SymbolicZero, linear_call

from tests.cases.transformed import REVERSE, collector

CASES = {}
case = collector(CASES)
MATRIX = np.eye(4, dtype=np.float32) * 3 + np.arange(16, dtype=np.float32).reshape(4, 4) / 16
POLICIES = jax.checkpoint_policies


@jax.custom_jvp
def grows(x):
    return jnp.tanh(x)


@grows.defjvp
def grows_jvp(primals, tangents):
    y = grows(*primals)
    return y, 3 * y * tangents[0] + tangents[0]


@jax.custom_jvp
def ping(x):
    return jnp.sin(x)


@jax.custom_jvp
def pong(x):
    return jnp.cos(x)


ping.defjvps(lambda t, y, x: 2 * pong(x) * t)
pong.defjvps(lambda t, y, x: -3 * ping(x) * t)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def clipped(limit, x):
    return x


clipped.defvjp(
    lambda limit, x: (clipped(limit, x), None), lambda limit, _, g: (jnp.clip(g, -limit, limit),)
)


@jax.custom_vjp
def product(x, y, count):
    return x * y, count + 1


product.defvjp(
    lambda x, y, count: (product(x, y, count), (y, jnp.cos(x), count)),
    lambda saved, g: (saved[0] * g[0] * saved[2], saved[1] * g[0], None),
)


@jax.custom_jvp
def choosy(x, y):
    return x * y, x - y


@partial(choosy.defjvp, symbolic_zeros=True)
def choosy_jvp(primals, tangents):
    given = [t for t in tangents if not isinstance(t, SymbolicZero)]
    scale = 5.0 if isinstance(tangents[0], SymbolicZero) else len(given)
    zero = SymbolicZero(jax.typeof(primals[0]))
    return choosy(*primals), (sum(given) * primals[0] * scale, zero)


@jax.custom_vjp
def picky(x, y):
    return x * y, x + y


def picky_fwd(x, y):
    saved = x.value * 2 if y.perturbed else (x.value, y.value)
    return (x.value * y.value, x.value + y.value), saved


def picky_bwd(saved, cotangents):
    given = [g for g in cotangents if not isinstance(g, SymbolicZero)]
    total = sum(given) * len(given)
    return (total * saved[1], None) if isinstance(saved, tuple) else (total, total * saved)


picky.defvjp(picky_fwd, picky_bwd, symbolic_zeros=True)


@case()
def library_rules_at_their_kinks(x):
    return (
        jax.nn.relu(x),
        jax.nn.softplus(x),
        jax.nn.softmax(x),
        jax.scipy.special.xlogy(x, x * x + 1),
    )


@case()
def rule_that_calls_itself(x):
    return grows(x) + grows(x[:2]).sum()


@case()
def rules_that_call_each_other(x):
    return ping(x) * pong(x)


@case()
def rule_in_scan(x):
    return lax.scan(lambda carry, item: (grows(carry + item), jax.nn.relu(item)), 0.1, x)


@case()
def rule_with_integers_and_constants(x):
    table = np.arange(4, dtype=np.float32)

    @jax.custom_jvp
    def lookup(x, index):
        return (x * table)[index], index + 1

    @lookup.defjvp
    def lookup_jvp(primals, tangents):
        results = lookup(*primals)
        return results, (tangents[0].sum() * table[2] * results[0], tangents[1])

    return lookup(x, jnp.argmax(x))


@case()
def rule_with_symbolic_zeros(x):
    fixed = jnp.floor(lax.stop_gradient(x)) + 2
    return choosy(x, fixed), choosy(fixed, x), choosy(x, x * 2)


@case(*REVERSE)
def one_body_with_two_rules(x):
    return clipped(0.25, x) * 3 + clipped(0.5, x * x)


@case(*REVERSE)
def reverse_rule_with_integers(x):
    return product(x, jnp.exp(x), jnp.argmax(x))


@case(*REVERSE)
def reverse_rule_in_scan(x):
    return lax.scan(lambda carry, item: (clipped(0.1, carry * item + 1), carry), 0.5, x)


@case(*REVERSE, "vmap of grad")
def reverse_rule_with_symbolic_zeros(x):
    fixed = jnp.floor(lax.stop_gradient(x)) + 2
    return picky(x, fixed)[0], picky(x, x * 2), picky(fixed, x)[1]


@case(*REVERSE)
def reverse_rule_already_batched(x):
    return jax.vmap(product, (0, None, None))(x, x[1], 2)


@case("grad", "vmap")
def reverse_rule_optimised_for_remat(x):
    function = jax.custom_vjp(jnp.sin)
    function.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * x * x,), optimize_remat=True)
    return function(x)


@case()
def stopped_gradient(x):
    return x * lax.stop_gradient(x) + (x - lax.stop_gradient(x))


@case()
def linear_solve(x):
    return jnp.linalg.solve(MATRIX + jnp.diag(x * x), x)


@case()
def iterative_solve_with_extras(x):
    def solve(matvec, b):
        step = lambda state: (state[0] + 1, state[1] + (b - matvec(state[1])) / 5)  # noqa: E731
        count, y = lax.while_loop(lambda state: state[0] < 3, step, (0, b))
        return y, count

    return lax.custom_linear_solve(
        lambda v: v * (x * x + 2), jnp.cos(x), solve, symmetric=True, has_aux=True
    )


@case("jvp", "vmap")
def solve_without_transpose(x):
    return lax.custom_linear_solve(lambda v: v * (x + 3), x, lambda _, b: b / 3)


@case()
def root(x):
    def solve(f, y):
        return lax.stop_gradient(jnp.sqrt(x * x + 1))

    return lax.custom_root(lambda y: y * y - x * x - 1, x, solve, lambda g, y: y / g(jnp.ones(4)))


@case("grad", "jvp")
def transposed_call(x):
    weights = jnp.cos(lax.stop_gradient(x))
    return linear_call(lambda w, v: w * v, lambda w, g: w * g * 7, weights, x)


@case()
def checkpoints_with_policies(x):
    def layer(x):
        return jnp.sin(checkpoint_name(MATRIX @ jnp.tanh(x), "hidden"))

    named = POLICIES.save_only_these_names("hidden")
    both = POLICIES.save_from_both_policies(
        POLICIES.dots_saveable, POLICIES.save_any_names_but_these("a")
    )
    for policy in (named, both):
        x = jax.checkpoint(layer, policy=policy, prevent_cse=policy is not both)(x)
    return x


@case()
def gradient_of_checkpoint(x):
    return jax.grad(lambda x: jax.checkpoint(lambda x: jnp.sin(jnp.sin(x)) * x)(x).sum())(x)


@case()
def barrier(x):
    y, z = lax.optimization_barrier((x * 2, jnp.ones(4)))
    return y * z + lax.optimization_barrier(x)


@case("jvp", "vmap")
def batching_rule(x):
    function = jax.custom_batching.custom_vmap(lambda x: jnp.sin(x))
    function.def_vmap(
        lambda size, batched, xs: (jnp.cos(xs) + xs.mean(0) + jnp.ones((size, 1)), True)
    )
    return function(x)


@case("jvp", "vmap")
def batching_rule_for_each_pattern(x):
    function = jax.custom_batching.custom_vmap(lambda x, y: (x * y, y))
    function.def_vmap(lambda size, batched, x, y: ((x * y * sum(batched), y), (True, batched[1])))
    return function(x, jnp.arange(4.0)), function(x, x)


@case("jvp", "vmap")
def sequential_batching(x):
    return jax.custom_batching.sequential_vmap(lambda x: jnp.cumsum(x) * 2)(x)


@case()
def exponents(x):
    fraction, exponent = jnp.frexp(x + 0.125)
    return jnp.ldexp(x + 0.5, jnp.array([3, -2, 0, 1])), fraction, exponent


@case("jvp")
def searches(x):
    table = jnp.array([-1.0, 0.0, 0.0, 1.5])
    found = jnp.searchsorted(table, x), jnp.searchsorted(table, x, "right", method="compare_all")
    return jnp.interp(x, table + jnp.arange(4), x), found, jnp.nonzero(x > 0, size=3, fill_value=9)
