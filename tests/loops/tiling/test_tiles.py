"""What is tiled, and what must not be, at the real thresholds."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.harness.standalone import BUILDS, assert_sound, build_named, run_standalone
from tests.support import assert_matches
from tests.targets.numpy.checks import normal

pytestmark = pytest.mark.usefixtures("x64")


def inside_tiles(fn, *args):
    """The C from the first loop over tiles on; empty if there is none."""
    return unjax.trace(fn, *args).source("c").partition("num_threads(uj_team(")[2]


def workspace_of(fn, *args):
    return int(re.search(r"WORKSPACE_SIZE (\d+)", unjax.trace(fn, *args).source("c"))[1])


def attention(q, k, v):
    return jax.nn.softmax(q @ k.T / 8) @ v


def test_attention_keeps_no_square_of_scores():
    long = jax.ShapeDtypeStruct((16384, 64), np.float32)
    assert workspace_of(attention, long, long, long) < 16384**2 * 4 / 10
    args = [normal(512, 64, seed=seed) for seed in range(3)]
    assert "uj_exp" in inside_tiles(attention, *args)
    assert_matches(attention, *args, target="c")


def network_gradient(rows):
    def loss(weights, x, labels):
        hidden = jnp.tanh(x @ weights[0] + weights[1]) @ weights[2]
        pooled = jax.ops.segment_sum(hidden, labels, 10)
        return (pooled**2).mean() + hidden.max(1).mean()

    weights = normal(24, 40) / 5, normal(40), normal(40, 16, seed=1) / 50
    labels = np.random.default_rng(0).integers(-1, 11, rows)
    return jax.value_and_grad(loss), (weights, normal(rows, 24, seed=2), labels)


@pytest.mark.parametrize("build", BUILDS)
def test_totals_over_a_prime_number_of_rows(build):
    fn, args = network_gradient(10007)
    assert "uj_product" in inside_tiles(fn, *args)
    assert_sound(fn, *args, tolerance=1e-4, **build_named(build))


def test_results_do_not_depend_on_the_threads(monkeypatch):
    fn, args = network_gradient(8000)
    program, results = unjax.trace(fn, *args), []
    for threads in "137":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found = run_standalone(program, args, flags=("-O1", "-fopenmp"))
        results.append([x.tobytes() for x in found])
    assert results[0] == results[1] == results[2]


def halvings(x):
    return lax.while_loop(lambda c: c[0] > 1, lambda c: (jnp.sqrt(c[0]) - 0.5, c[1] + 1), (x, 0))


def test_a_tile_of_a_batched_loop_stops_by_itself():
    x = np.exp(np.linspace(0, 600, 50_000))
    assert "for (;;)" in inside_tiles(jax.vmap(halvings), x)
    assert_matches(jax.vmap(halvings), x, target="c")


@pytest.mark.parametrize("held", ["none", "others", "one of two"])
def test_a_loop_that_waits_for_its_slowest_member_is_not_tiled(held):
    def step(carry):
        x, count = carry
        mask = {"none": True, "others": x > 0, "one of two": x > 1}[held]
        return jnp.where(mask, jnp.sqrt(x + 1) - 1, x), count + 1

    def fn(x):
        return lax.while_loop(lambda c: (c[0] > 1).any(), step, (x, jnp.zeros_like(x)))

    x = np.exp(np.linspace(0, 600, 50_000))
    assert "for (;;)" not in inside_tiles(fn, x)
    assert_matches(fn, x, target="c")


def test_a_scan_that_mixes_its_members_is_not_tiled():
    def fn(x):
        return lax.scan(lambda c, _: (jnp.sin(c) + c[::-1] / 2, None), x, length=100)[0]

    def apart(x):
        return lax.scan(lambda c, _: (jnp.sin(c) + c / 2, None), x, length=100)[0]

    assert "step" in inside_tiles(apart, normal(4096)) and not inside_tiles(fn, normal(4096))
    assert_matches(apart, normal(4096), target="c")


def test_routines_run_on_threads_across_a_batch():
    def fn(a, rows):
        solved = jnp.linalg.solve(a + 5 * jnp.eye(6), a[..., :1])
        return solved, jnp.sort(rows), lax.top_k(rows, 3), jnp.fft.rfft(rows)

    args = normal(4000, 6, 6, dtype=np.float64), normal(256, 300, dtype=np.float64)
    assert all(f"uj_{x}" in inside_tiles(fn, *args) for x in ("lu", "sort", "top_k", "fft"))
    assert_matches(fn, *args, target="c")


def test_tiles_do_not_cut_short_rows():
    def fn(table, at):
        return jnp.zeros_like(table).at[at].add(table[at] ** 2)

    shapes = ((20_000, 32), np.float32), ((50_000,), np.int32)
    assert not inside_tiles(fn, *(jax.ShapeDtypeStruct(*x) for x in shapes))


def test_independent_steps_do_not_hold_their_arrays_at_once():
    def histograms(x):
        return [jnp.bincount(x.astype(int) * k % 400, length=400) for k in range(1, 30)]

    def running_totals(x):
        return [jnp.cumsum(jnp.sin(x * k))[-1] for k in range(1, 30)]

    x = jax.ShapeDtypeStruct((10**7,), np.float32)
    assert workspace_of(histograms, x) < 4 * x.size
    assert workspace_of(running_totals, x) < 6 * 4 * x.size


def test_a_tiled_scatter_keeps_the_zeros_that_it_does_not_touch():
    def fn(x, at, values):
        return x.at[at].add(values)

    args = np.full(20, -0.0, np.float32), np.arange(10**6) % 10, np.ones(10**6, np.float32)
    assert inside_tiles(fn, *args)
    assert_sound(fn, *args, tolerance=0)
