"""Casts, free axes, refusals, and shards as threads."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import unjax
from tests.cases.sharding import CASES, LINE, RING, on_grid, on_line
from tests.support import assert_matches, assert_same, saved_function
from unjax.runtime.numpy import collective

X = np.arange(32, dtype=np.float32).reshape(8, 4) / 8


def test_casts_that_jax_makes_by_itself_are_not_written():
    def block(x):
        return lax.pmean(jnp.where(x > 0, x * 2 + 1, 0) @ np.eye(4, dtype=np.float32), "i")

    source = assert_matches(on_line(block, P()), X).source()
    assert "pcast" not in source
    assert "lax.pmean(" in source


def test_a_cast_before_a_loop_keeps_its_psum_out_of_the_loop():
    def block(rows, weights):
        weights = lax.pcast(weights, "i", to="varying")
        return lax.scan(lambda _, row: (None, jnp.sin(row * weights)), None, rows)[1]

    fn = jax.shard_map(block, mesh=LINE, in_specs=(P("i"), P()), out_specs=P("i"))
    output = saved_function(unjax.trace(fn, X, X[0]))
    text = str(jax.make_jaxpr(jax.grad(lambda weights: output(X, weights).sum()))(X[0]))
    (total,) = [line for line in text.splitlines() if "psum" in line]
    loop = [line for line in text.splitlines() if "scan[" in line][-1]
    assert len(total) - len(total.lstrip()) == len(loop) - len(loop.lstrip())


@pytest.mark.parametrize("name", ["ring_in_scan", "casts_in_control_flow", "metadata_tags"])
def test_unoptimized_output(name):
    assert_matches(CASES[name].fn, X, optimize=False)


def test_a_custom_rule_may_communicate():
    @jax.custom_vjp
    def scaled(x):
        return lax.psum(x, "i") * x

    scaled.defvjp(lambda x: (scaled(x), x), lambda x, g: (3 * lax.pmean(g, "i") * x,))
    fn = on_line(lambda x: jax.nn.relu(scaled(x) - 1))
    got, expected = (
        jax.jit(jax.grad(lambda x, f=f: f(x).sum()))(X)
        for f in (saved_function(unjax.trace(fn, X)), fn)
    )
    assert_same(got, expected)


def test_ppermute_counts_shards_as_the_installed_jax_does(request):
    fn = on_grid(lambda x: lax.ppermute(x, ("y", "x"), RING))
    guard = "jax_raise_on_ppermute_sort_diff"  # Later releases refuse this order by default.
    if getattr(jax.config, guard, False):
        jax.config.update(guard, False)
        request.addfinalizer(lambda: jax.config.update(guard, True))
    assert_matches(fn, X, target="numpy")


def test_free_axes_are_bound_by_the_caller():
    def fn(x):
        return lax.all_to_all(x, "i", 0, 1, tiled=True) * lax.psum(x[0, 0], "i")

    slices = X.reshape(4, 4, 2)
    program = unjax.from_jaxpr(jax.make_jaxpr(fn, axis_env=[("i", 4)])(slices[0]))
    got, expected = (jax.vmap(f, axis_name="i")(slices) for f in (saved_function(program), fn))
    assert_same(got, expected)
    with pytest.raises(unjax.UnjaxError, match=r"(?s)all_to_all.*binds the axis 'i'.*psum"):
        program.source("numpy")


def test_pbroadcast_which_jax_runs_only_on_gpus():
    program = unjax.trace(on_line(lambda x: lax.pbroadcast(x, "i", 2)), X)
    assert 'lax.pbroadcast(x2, "i", 2)' in program.source()
    assert_same(saved_function(program, "numpy")(X), np.tile(X[4:6], (4, 1)))


def test_numpy_shards_do_not_see_each_others_later_updates():
    def block(x):
        def step(_, rows):
            received = lax.ppermute(rows, "i", RING)
            return rows.at[0].add(received[1]).at[1].add(received[0])

        return lax.fori_loop(0, 20, step, jnp.round(x * 8).astype(jnp.int32))

    assert_matches(on_line(block), X, target="numpy")


def test_an_error_in_one_thread_is_raised_and_leaves_none_waiting():
    @collective.shard_map(collective.Mesh({"i": 4}), (collective.P("i"),), collective.P())
    def total(x):
        if collective.axis_index("i") == 2 and x[0, 0] < 0:
            raise ZeroDivisionError("in one shard")
        return collective.psum(x, "i")

    before = threading.active_count()
    with pytest.raises(ZeroDivisionError, match="in one shard"):
        total(-X)
    assert threading.active_count() == before
    assert_same(total(X), X.reshape(4, 2, 4).sum(0))


def test_numpy_shards_are_as_silent_as_jax():
    with np.errstate(all="raise"):
        assert_matches(on_line(lambda x: lax.psum(jnp.log(x - 1) / 0, "i")), X, target="numpy")


COLLECTIVE = """{{ lambda ; a:f32[8]. let b:f32[8] = shard_map[check_vma=False in_specs=(P({spec}),)
  jaxpr={{ lambda ; c:f32[2]. let d:f32[2] = {equation} c in (d,) }}
  mesh=Mesh('i': 4, axis_types=(Auto,)) newly_manual_axes=frozenset({{'i'}}) out_specs=(P('i',),)
  ] a in (b,) }}"""


@pytest.mark.parametrize(
    ("spec", "equation", "message"),
    [
        ("'j'", "neg", "has no axis 'j'"),
        ("'i', 'i'", "neg", "names a mesh axis twice"),
        ("'i'", "ppermute[axis_name=i perm=((0, 1), (2, 1))]", "must each be distinct"),
        ("'i'", "psum[axes=('i',) axis_index_groups=((0, 1), (1, 2))]", "each index of the axis"),
        ("'i'", "pbroadcast[axis_name=i source=4]", "no shard is the source"),
        ("'i'", "all_to_all[axis_name=i concat_axis=0 split_axis=0]", "does not split into 4"),
        ("'i'", "all_gather[all_gather_dimension=0 axis_name=i axis_size=1 tiled=True]", "agree"),
        ("'i'", "ppermute_start[axis_name=i perm=()]", "asynchronous"),
    ],
)
def test_a_faulty_collective_is_refused(spec, equation, message):
    with pytest.raises(unjax.UnjaxError, match=message):
        unjax.parse(COLLECTIVE.format(spec=spec, equation=equation)).source("numpy")
