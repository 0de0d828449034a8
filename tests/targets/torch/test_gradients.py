"""Autograd gives JAX's gradients: at kinks and ties, out of bounds, and through custom rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax

import unjax
from tests.cases import (
    control,
    derivative,
    ecosystem,
    indexing,
    linalg,
    reduce,
    shape,
    state,
)
from tests.cases.sharding import CASES as SHARDED
from tests.cases.transformed import WEIGHTS, X, quietly_saved, transformed
from tests.support import assert_lint_free, assert_same, lowers, saved_function

TIES = np.float32([[0, 1, 1, -1, 0.5, 6], [1, 1, 1, -0.0, 2, 2]])
FAR = np.int32([0, 7, -1, -9, 0, 5])


def pooled(x, init, op, padding="SAME"):
    images = jnp.stack([x, x.T[:2, :1] * x], -1)[None]
    return lax.reduce_window(images, init, op, (1, 2, 3, 1), (1, 1, 2, 1), padding)


def symmetric(x):
    """Its changes are not, so it shows the whole of a gradient."""
    half = x[:, :3].T @ x[:, 3:] * 0.1
    return half + lax.stop_gradient(half.T) + np.diag(np.float32([3, 5, 8]))


KINKS = {
    "abs": jnp.abs,
    "clip": lambda x: jnp.clip(x, 0, 1),
    "clamp": lambda x: lax.clamp(0.0, x, 1.0),
    "clamp to arrays": lambda x: lax.clamp(x[0], x[1], x[0, ::-1]),
    "maximum": lambda x: (jnp.maximum(x, 1), jnp.minimum(x[0], x[1])),
    "activations": lambda x: [
        getattr(jax.nn, name)(x)
        for names in (
            "relu relu6 leaky_relu elu celu selu silu mish softplus log_sigmoid gelu glu hard_tanh",
            "hard_sigmoid hard_silu soft_sign softmax log_softmax logsumexp standardize",
        )
        for name in names.split()
    ],
    "exact gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "max": lambda x: (x.max(1), x.min(0), x.max()),
    "cummax": lambda x: (lax.cummax(x, 1), lax.cummin(x, 1, reverse=True)),
    "products": lambda x: (x.prod(1), x.prod(), jnp.cumprod(x, 1)),
    "sort": lambda x: (jnp.sort(x), lax.top_k(x, 3)[0], jnp.median(x, 1)),
    "norm": lambda x: jnp.linalg.norm(x * 0),
    "spread": lambda x: (x.var(0), x.std(1), jnp.logaddexp(x[0], x[1])),
    "steps": lambda x: x * (jnp.sign(x) + jnp.floor(x) + lax.round(x) + jnp.trunc(x)),
    "remainder": lambda x: (x % 0.5, lax.rem(x, x[1, 4]), x[0] % (x[1] + 1)),
    "roots": lambda x: (jnp.cbrt(x), jnp.sqrt(x * x + 1), (x + 2) ** x, x**3, x**0),
    "max pool": lambda x: pooled(x, -jnp.inf, lax.max),
    "min pool": lambda x: pooled(x, jnp.inf, lax.min, "VALID"),
    "sum pool": lambda x: pooled(x, 0.0, lax.add),
    "window": lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 1), "SAME"),
    "gather": lambda x: [x.at[:, FAR].get(mode=m, fill_value=2) for m in (None, "clip", "fill")],
    "scalar index": lambda x: (
        x[0, jnp.argmax(x)],
        lax.dynamic_slice(x, (1, jnp.argmax(x)), (1, 2)),
    ),
    "repeated set": lambda x: x[0].at[FAR].set(x[1]),
    "scatters": lambda x: [
        getattr(x[0].at[FAR], op)(x[1]) for op in ("add", "subtract", "max", "min")
    ],
    "window update": lambda x: lax.dynamic_update_slice(x, x[:1, :2], (1, jnp.argmin(x))),
    "masks": lambda x: jnp.where(x > 0, jnp.log(x), 0.0) + x * (x > 0),
    "complex": lambda x: jnp.fft.irfft(jnp.exp(jnp.fft.rfft(x) * 0.1j)) + jnp.abs(x + 1j),
    "precision": lambda x: (lax.reduce_precision(x * 1.1, 5, 3), x.astype(jnp.bfloat16) * 3),
    "gamma": lambda x: [f(x + 2, x * x + 1) for f in (lax.igamma, lax.igammac)],
    "special": lambda x: (
        lax.betainc(2.0, 3.0, x / 9 + 0.2),
        lax.digamma(x + 2),
        lax.bessel_i1e(x),
    ),
    "samples": lambda x: [
        f(jax.random.key(0), x[0] + 2) for f in (jax.random.gamma, jax.random.loggamma)
    ],
    "cholesky": lambda x: (
        jax.scipy.linalg.cholesky(symmetric(x)),
        jnp.linalg.cholesky(symmetric(x)),
    ),
    "eigh": lambda x: [
        (w, v * v) for v, w in [lax.linalg.eigh(symmetric(x), symmetrize_input=False)]
    ],
    "solves": lambda x: [f(symmetric(x)) for f in (jnp.linalg.inv, jnp.linalg.det, jnp.linalg.qr)],
    "svd": lambda x: (jnp.linalg.svd(x, compute_uv=False), jnp.linalg.pinv(x)),
    "lu": lambda x: jax.scipy.linalg.lu(symmetric(x)[::-1]),
}


def weighed(y, scale):
    """A sum in which each element counts differently."""
    return (y * scale(np.cos(np.arange(np.prod(y.shape), dtype="f")).reshape(y.shape))).sum()


@pytest.mark.parametrize("name", KINKS)
def test_each_result_has_the_gradient_of_jax(name):
    def leaves(x):
        return jax.tree.leaves(KINKS[name](x))

    program, x = unjax.trace(leaves, TIES), torch.tensor(TIES, requires_grad=True)
    results = saved_function(program, "torch")(x)
    assert_same(results, jax.jit(leaves)(TIES), 1e-4)
    totals = [weighed(y, torch.tensor) + 0 * x.sum() for y in results]
    got = [torch.autograd.grad(total, x, retain_graph=True)[0] for total in totals]
    each = [
        jax.grad(lambda x, at=at: weighed(leaves(x)[at], jnp.asarray)) for at in range(len(got))
    ]
    assert_same(got, jax.jit(lambda x: [f(x) for f in each])(TIES), 1e-4)
    assert_lint_free(program.source("torch"))


RULED = {**derivative.CASES, **state.CASES, **ecosystem.CASES}
# Their rules are no derivatives of their values. At second order JAX then follows the values in
# places, where autograd has only the rule.
FIRST_ORDER_ONLY = ("rule_in_scan", "reverse_rule_with_symbolic_zeros", "transposed_call")
FIRST_ORDER_ONLY += ("primitive_with_its_own_transpose",)


@pytest.mark.parametrize("name", [x for x in RULED if "grad" in RULED[x].transforms])
def test_custom_rules_hold_at_first_and_second_order(name):
    fn, x = RULED[name].fn, torch.tensor(X, requires_grad=True)
    has_second = name not in FIRST_ORDER_ONLY and lowers(transformed(fn, ["second"]), X)
    orders = ["grad", "second"] if has_second else ["grad"]
    results = jax.tree.leaves(quietly_saved(fn, X, target="torch")(x))
    total = sum(((y + 1) ** 2).sum() for y in results if y.is_floating_point()) + 0 * (x**2).sum()
    got = {"grad": torch.autograd.grad(total, x, create_graph=True)[0]}
    if "second" in orders:
        got["second"] = torch.autograd.grad(got["grad"] @ torch.tensor(WEIGHTS), x)[0]
    assert_same(got, transformed(fn, orders)(X)[1], 1e-4)


FAMILIES = {
    f"{family.__name__.rpartition('.')[2]}.{name}": case
    for family in (shape, indexing, reduce, linalg, control)
    for name, case in family.CASES.items()
    if "torch" in case.targets and not case.x64
}


@pytest.mark.parametrize("name", FAMILIES)
def test_check_compares_autograd_with_jax(name):
    fn, args, *_ = FAMILIES[name]
    try:
        report = unjax.trace(fn, *args).check(*args, target="torch", gradients=True)
    except unjax.UnjaxError as error:
        if "JAX cannot differentiate" not in str(error):
            raise
        pytest.skip("JAX has no gradient for it")
    assert "and their gradients" in str(report)


@pytest.mark.parametrize("name", [x for x in SHARDED if "grad" in SHARDED[x].transforms])
def test_gradients_pass_through_collectives(name):
    case = SHARDED[name]
    with case.context():
        x = case.argument()
        assert unjax.trace(case.fn, x).check(x, target="torch", gradients=True).gradients


def test_check_finds_a_lost_rule_in_the_gradient_of_a_weight(monkeypatch):
    monkeypatch.setattr("unjax.passes.reverse_mode._is_idle", lambda eqn: "custom_" in eqn.op)
    params = {"w": X}
    program = unjax.trace(lambda i: derivative.clipped(0.1, params["w"])[i] * 5, 1)
    with pytest.raises(AssertionError, match=r"the gradients differ.*weights\['w'\]"):
        program.check(1, target="torch", gradients=True)


def test_a_complex_gradient_is_the_conjugate_of_that_of_jax():
    @jax.custom_vjp
    def turned(z):
        return z * z

    turned.defvjp(lambda z: (z * z, z), lambda z, g: (g * z * 3j,))
    z = X + 1j * WEIGHTS

    def fn(z):
        return jnp.abs(turned(z) + jnp.linalg.solve(jnp.diag(z) + 0.5j, z)).sum()

    tensor = torch.tensor(z, requires_grad=True)
    saved_function(unjax.trace(fn, z), "torch")(tensor).backward()
    assert_same(tensor.grad, jax.grad(fn)(z).conj(), 1e-4)


def test_a_loop_on_data_has_the_gradient_of_the_steps_it_took():
    def fn(w):
        return lax.while_loop(lambda y: y > 0.1, lambda y: y * w, 1.0)

    w = torch.tensor(0.5, requires_grad=True)
    saved_function(unjax.trace(fn, 0.5), "torch")(w).backward()
    assert_same(w.grad, jax.jvp(fn, (0.5,), (1.0,))[1])


def test_rules_are_spelled_as_pytorch_has_them():
    def fn(x):
        return jax.checkpoint(lambda x: jnp.sin(derivative.clipped(0.1, x)))(x) * lax.stop_gradient(
            x
        )

    source = unjax.trace(fn, X).source("torch")
    assert all(x in source for x in ("(torch.autograd.Function)", "x.detach()", "checkpoint("))


def test_only_a_value_with_a_gradient_pays_for_its_kink():
    assert "absolute(" in unjax.trace(jnp.abs, X).source("torch")
    assert "absolute(" not in unjax.trace(lambda x: x * (jnp.abs(x) < 1), X).source("torch")
