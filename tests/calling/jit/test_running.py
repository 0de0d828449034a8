"""Errors, threads and memory at run time, and when XLA takes over."""

import resource
from concurrent.futures import ThreadPoolExecutor

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import unjax
from tests.calling.jit.lowered import calls_of_c, run_as_c
from tests.support import assert_same

X = jnp.linspace(1, 2, 8)


def checked(x):
    checkify.check(jnp.all(x > 0), "it is négative")
    return jnp.log(x)


@pytest.mark.parametrize(
    "fn", [checked, lambda x: jnp.log(eqx.error_if(x, x <= 0, "it is négative"))]
)
def test_a_failed_check_is_an_error_of_jax(fn):
    fast = unjax.jit(fn)
    assert calls_of_c(fast.lower(X)) == 1
    with pytest.raises(jax.errors.JaxRuntimeError, match="it is négative"):
        fast(-X).block_until_ready()
    assert_same(fast(X), jnp.log(X))


def test_checkify_collects_the_check_as_usual():
    error, _ = jax.jit(checkify.checkify(unjax.jit(checked)))(-X)
    assert "it is négative" in error.get()


def test_calls_from_many_threads_have_their_own_workspace():
    fn = lambda x: jnp.sort(jnp.sin(x), axis=0).T @ jnp.cos(x)  # noqa: E731
    inputs = [
        jnp.asarray(np.random.default_rng(x).normal(size=(300, 200 + x % 2))) for x in range(8)
    ]
    fast = unjax.jit(fn)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda x: np.asarray(fast(x)), inputs * 8))
    for got, x in zip(found, inputs * 8):
        np.testing.assert_array_equal(got, fast(x))
    assert_same(found[0], fn(inputs[0]), 1e-4)


def test_every_thread_flushes_subnormals():
    x = jnp.full(1 << 20, 1e-30)
    assert not run_as_c(unjax.jit(lambda x: jnp.sin(x) * 1e-10), x).any()


def test_a_large_workspace_is_not_faulted_in_again():
    def fn(x):
        table = lax.scan(lambda row, _: (jnp.sin(row), row), x, length=4000)[1]
        return table[jnp.argmax(x)]

    fast, x = unjax.jit(fn), jnp.linspace(0, 1, 4096)
    assert unjax.trace(fn, x).compile("c").workspace_size > 60e6
    fast(x).block_until_ready()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        fast(x).block_until_ready()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 300


def assert_warns_once(reason, run):
    with pytest.warns(unjax.UnjaxWarning, match=reason) as caught:
        results = run()
    assert [x.filename for x in caught] == [__file__]
    return results


def test_prints_and_callbacks_run_under_xla(capsys):
    @unjax.jit
    def talks(x):
        jax.debug.print("first {}", x[0])
        return jnp.sum(x * x)

    got = assert_warns_once("debug.print", lambda: [talks(X), talks(X[:2]), jax.grad(talks)(X)])
    jax.effects_barrier()
    assert capsys.readouterr().out == "first 1.0\n" * 3
    assert_same(got, [X @ X, X[:2] @ X[:2], 2 * X])
    fast = unjax.jit(lambda x: jax.pure_callback(np.cbrt, jax.typeof(x), x))
    assert_same(assert_warns_once("callback cbrt", lambda: fast(X)), jnp.cbrt(X))


def test_what_c_refuses_runs_under_xla():
    mesh = Mesh(np.array(jax.devices()), ("i",))
    fast = unjax.jit(lambda x: lax.map(lambda y: lax.psum(y, "i"), x))
    total = jax.jit(jax.shard_map(fast, mesh=mesh, in_specs=P("i"), out_specs=P()))
    assert_same(assert_warns_once("scan .* collective", lambda: total(X)), X.reshape(4, 2).sum(0))
    roots = unjax.jit(lambda x: jnp.sort(jnp.linalg.eigvals(jnp.diag(x)).real))
    assert_same(assert_warns_once("eig", lambda: roots(X)), X)
    narrow = unjax.jit(lambda x: (x * 3).astype(jnp.int4))
    assert_same(assert_warns_once("i4", lambda: narrow(X)), (X * 3).astype(jnp.int4))


def test_a_sharded_array_stays_sharded():
    x = jax.device_put(X, NamedSharding(Mesh(np.array(jax.devices()), ("i",)), P("i")))
    got = assert_warns_once("shard_map", lambda: unjax.jit(jnp.sin)(x))
    assert got.sharding == x.sharding
    assert_same(got, jnp.sin(X))


def test_without_a_compiler_it_runs_under_xla(monkeypatch):
    monkeypatch.setenv("UNJAX_CC", "no-such-compiler")
    fast = unjax.jit(lambda x: jnp.sum(x * x))
    got = assert_warns_once("no-such-compiler", lambda: [fast(X), jax.grad(fast)(X)])
    assert_same(got, [X @ X, 2 * X])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_another_platform_gets_the_equations(platform):
    lowered = jax.jit(jax.grad(lambda x: unjax.jit(jnp.sin)(x).sum())).trace(X)
    text = lowered.lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.cosine" in text and "unjax_call" not in text


def test_an_exported_function_needs_no_c():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32)
    exported = jax.export.export(jax.jit(unjax.jit(jnp.sin)))(spec)
    assert "unjax_call" not in exported.mlir_module()
    assert_same(exported.call(X), jnp.sin(X))
