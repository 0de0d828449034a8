"""`unjax.jit` is called as `jax.jit` is, and composes as it does."""

import functools
import pickle

import cloudpickle
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import unjax
from tests.calling.jit.lowered import calls_of_c, operations, run_as_c
from tests.support import assert_same
from unjax.calling.jit import lowering

X = jnp.linspace(-1, 2, 6)


@pytest.fixture
def compiled(monkeypatch):
    """The functions that are compiled meanwhile."""
    functions, build = [], lowering.build_function
    monkeypatch.setattr(lowering, "build_function", lambda x: functions.append(x) or build(x))
    return functions


def energy(x):
    return jnp.sum(jnp.sin(x[:, None] - x) ** 2 * x)


def test_pytrees_keywords_and_static_arguments():
    traces = []

    @unjax.jit(static_argnums=1, static_argnames=["mode"])
    def fn(tree, count, *, shift=0.0, mode="up"):
        """Its docstring."""
        traces.append(count)
        return {"y": jnp.tile(tree["x"], count) + (shift if mode == "up" else -shift), "no": None}

    got = fn({"x": X}, 2, shift=1.0, mode="down")
    assert isinstance(got["y"], jax.Array) and fn.__doc__ == "Its docstring."
    assert_same(got, jnp.tile(X, 2) - 1)
    assert_same(fn({"x": np.asarray(X)}, 2, shift=3.0, mode="down"), jnp.tile(X, 2) - 3)
    assert_same(fn({"x": X[:2]}, 3), jnp.tile(X[:2], 3))
    assert traces == [2, 3]
    assert calls_of_c(fn.lower({"x": X}, 2, shift=1.0)) == 1
    assert fn.eval_shape({"x": X}, 2)["y"].shape == (12,)
    fn.clear_cache()
    fn({"x": X[:2]}, 3)
    assert traces[-1] == 3 and traces.count(3) == 2


def test_types_are_those_of_jax_jit():
    def fn(key, half, flags, z):
        return jax.random.split(key), half * 2, ~flags, z * z, 1.0 + 2.0, jnp.zeros((0, 3)), flags

    args = jax.random.key(1), X.astype(jnp.bfloat16), X > 0, X + 1j
    got, expected = run_as_c(unjax.jit(fn), *args), jax.jit(fn)(*args)
    assert list(map(jax.typeof, got)) == list(map(jax.typeof, expected))
    assert_same(got, expected)


def test_64_bits_and_large_constants(x64):
    table = np.random.default_rng(0).normal(size=(50, 40))
    fn = lambda x: jnp.tanh(table @ x)  # noqa: E731
    assert_same(run_as_c(unjax.jit(fn), table[0]), fn(table[0]))


def test_a_module_with_functions_and_flags_goes_in_and_comes_out():
    key = jax.random.key(0)
    model = eqx.nn.Sequential([eqx.nn.MLP(6, 2, 8, 2, key=key), eqx.nn.Dropout(0.5)])

    def step(model, x):
        loss, gradient = eqx.filter_value_and_grad(lambda m: m(x, key=key).sum())(model)
        return eqx.apply_updates(model, gradient), loss

    fast = unjax.jit(step)
    for given in (model, eqx.nn.inference_mode(model)):
        got, expected = fast(given, X), step(given, X)
        assert_same(eqx.filter(got, eqx.is_array), eqx.filter(expected, eqx.is_array))
        assert got[0][0].activation is model[0].activation
        assert got[0][1].inference is given[1].inference
    assert calls_of_c(fast.lower(model, X)) == 1
    assert_same(run_as_c(unjax.jit(model[0]), X), model[0](X))


def test_it_decorates_a_method():
    class Scale(eqx.Module):
        factor: jax.Array

        @unjax.jit
        def __call__(self, x):
            return self.factor * x

    assert_same(run_as_c(lambda module, x: module(x), Scale(X), X), X * X)


def test_the_functions_own_errors_come_through():
    with pytest.raises(TypeError, match="incompatible shapes"):
        unjax.jit(lambda x: x + x[:2])(X)
    with pytest.raises(unjax.UnjaxError, match="takes a function, not a str"):
        unjax.jit("f")


@pytest.mark.parametrize(
    "transform",
    [
        jax.grad,
        jax.value_and_grad,
        lambda f: lambda x: jax.jvp(jax.grad(f), (x,), (x,)),
        lambda f: lambda x: jax.vmap(jax.value_and_grad(f))(jnp.stack([x, x[::-1]])),
        lambda f: jax.jacfwd(jax.jacfwd(jax.grad(f))),
        lambda f: unjax.jit(jax.hessian(unjax.jit(lambda x: f(x) * f(x * x)))),
    ],
)
def test_the_halves_of_a_derivative_are_one_call(transform):
    expected = jax.jit(transform(energy))(X)
    lowered = jax.jit(transform(unjax.jit(energy))).lower(X)
    assert calls_of_c(lowered) == 1 and "sine" not in operations(lowered)
    assert_same(lowered.compile()(X), expected)


def test_reverse_mode_to_the_third_order():
    def third(f):
        return jax.jit(jax.grad(lambda x: jax.grad(lambda x: jax.grad(f)(x)[0])(x)[1]))

    assert not operations(third(unjax.jit(energy)).lower(X)) & {"sine", "cosine"}
    assert_same(third(unjax.jit(energy))(X), third(energy)(X))


def test_without_an_outer_jit_a_gradient_still_runs_as_c(compiled):
    fast = unjax.jit(lambda x: jnp.sum(jnp.exp(x) * x))
    for _ in range(2):
        assert_same(jax.grad(fast)(X), jnp.exp(X) * (1 + X))
    assert len(compiled) == 2


def test_the_forward_pass_runs_once_where_the_loss_is_outside(compiled):
    fn = lambda x: jnp.tanh(x) * x  # noqa: E731
    loss = lambda f: jax.value_and_grad(lambda x: jnp.sum(jnp.cos(f(x))))  # noqa: E731
    assert_same(jax.jit(loss(unjax.jit(fn)))(X), loss(fn)(X))
    assert [sum(x.op == "tanh" for x in y.body.walk()) for y in compiled] == [1, 0]


def test_a_python_loop_of_calls_builds_each_function_once(compiled):
    def chain(step):
        return jax.grad(lambda x: functools.reduce(step, np.arange(20.0), x).sum())

    step = lambda x, shift: jnp.sin(x + shift)  # noqa: E731
    assert_same(jax.jit(chain(unjax.jit(step)))(X), chain(step)(X))
    assert len(compiled) <= 3


def test_a_refused_function_is_not_tried_again_at_each_call(compiled):
    step = unjax.jit(lambda a, _: a * jnp.linalg.eigvals(a).real)
    with pytest.warns(unjax.UnjaxWarning, match="eig"):
        jax.jit(lambda a: functools.reduce(step, range(20), a)).lower(jnp.eye(3))
    assert len(compiled) <= 2


def test_results_used_between_the_halves_and_twice():
    def uses(f, x):
        y, pull_back = jax.vjp(f, x)
        z = jnp.cos(y)
        return z, pull_back(x), y, pull_back(z), f(z)

    fn = lambda x: jnp.exp(x) * jnp.sin(x)  # noqa: E731
    assert_same(jax.jit(functools.partial(uses, unjax.jit(fn)))(X), uses(fn, X))


def test_custom_rules_hold():
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))
    rounded = jax.custom_jvp(lambda x: jnp.round(x))
    rounded.defjvp(lambda x, t: (jnp.round(*x), 3 * t[0]))
    fn = lambda x: jnp.sum(clipped(x) * x + rounded(x))  # noqa: E731
    assert_same(run_as_c(jax.grad(unjax.jit(fn)), X), jnp.clip(X, -0.5, 0.5) + X + 3)


def test_it_closes_over_tracers():
    def outer(jit, scale):
        step = jit(lambda carry, x: (jnp.sin(carry * scale + x), carry))
        return lax.scan(step, 0.5, X)[0]

    transformed = lambda jit: jax.vmap(jax.value_and_grad(functools.partial(outer, jit)))  # noqa: E731
    lowered = jax.jit(transformed(unjax.jit)).lower(X)
    assert not operations(lowered) & {"sine", "cosine"}
    assert_same(lowered.compile()(X), transformed(jax.jit)(X))


def test_xla_keeps_only_the_collectives_of_a_sharded_gradient():
    mesh, rows = Mesh(np.array(jax.devices()), ("i",)), jnp.arange(24.0).reshape(4, 6) / 9

    def total(jit, w):
        @jit
        def local(w, x):
            mixed = jnp.where(x > 1, jnp.cos(w), x) * lax.pmean(jnp.sin(x), "i")
            return jnp.sum(jnp.sin(mixed * w + np.arange(6.0)))

        shard = lambda w, x: lax.psum(local(w, x), "i")  # noqa: E731
        return jax.shard_map(shard, mesh=mesh, in_specs=(P(), P("i")), out_specs=P())(w, rows)

    lowered = jax.jit(jax.grad(functools.partial(total, unjax.jit))).lower(X)
    assert not operations(lowered) & {"sine", "cosine", "multiply", "select"}
    assert_same(lowered.compile()(X), jax.grad(functools.partial(total, jax.jit))(X))


def test_a_reference_is_changed():
    @unjax.jit
    def bump(total, x):
        total[...] += jnp.sin(x)

    total = jax.new_ref(X)
    bump(total, X)
    assert_same(total[...], X + jnp.sin(X))
    assert calls_of_c(bump.lower(total, X)) == 1


def test_unjax_reads_it_and_it_is_pickled():
    fast = unjax.jit(energy)
    assert "def energy(" in unjax.trace(fast, X).source("numpy")
    assert_same(run_as_c(pickle.loads(cloudpickle.dumps(fast)), X), energy(X))
