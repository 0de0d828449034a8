"""`custom_partitioning` and asynchronous collectives."""

import contextlib
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax
from jax._src.lax import parallel
from jax.experimental.custom_partitioning import custom_partitioning

import unjax
from tests.support import (
    assert_lint_free,
    assert_same,
    import_file,
    on_targets,
    saved_function,
)

MESH = jax.make_mesh((4,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))
BY_ROWS = jax.NamedSharding(MESH, P("i"))
X = np.arange(64, dtype=np.float32).reshape(16, 4) / 7


def on_rows(x, power):
    return jnp.sort(-(x**power)) * jax.jit(lambda: jnp.asarray(np.arange(4.0) ** 2))()


def by_rows(power, mesh, arguments, result):
    return mesh, lambda x: on_rows(x, power), BY_ROWS, (BY_ROWS,)


rows = custom_partitioning(on_rows, static_argnums=(1,))
rows.def_partition(by_rows, sharding_rule="... j -> ... j", need_replication_factors=("j",))


@custom_partitioning
def nested(parts):
    return {"sum": jnp.sort(parts["a"] + parts["b"])}


nested.def_partition(
    lambda mesh, given, _: (mesh, nested.fun, {"sum": BY_ROWS}, ({"a": BY_ROWS, "b": BY_ROWS},)),
    sharding_rule=lambda *_: "i j, i j -> i j",
)


def squares(x):
    return rows(x, 2) + 1


def both(x):
    return nested({"a": squares(x), "b": x})


def gathers(fn):
    """Its result on four devices, and whether it brings the shards together."""
    x = jax.device_put(X, BY_ROWS)
    compiled = jax.jit(fn).lower(x).compile()
    return compiled(x), "all-gather" in compiled.as_text()


def test_the_rules_are_kept():
    assert_same(gathers(unjax.trace(both, X).compile()), (both(X), False))


def test_a_rule_that_cannot_be_imported_is_a_hook(tmp_path, monkeypatch):
    monkeypatch.setattr(by_rows, "__module__", "__main__")
    with pytest.warns(unjax.UnjaxWarning, match="assign it to `by_rows`"):
        unjax.trace(squares, X).save(tmp_path / "squares.py")
    assert_same(gathers(import_file(tmp_path / "squares.py").squares), (squares(X), True))
    module = import_file(tmp_path / "squares.py")
    module.by_rows = by_rows
    assert_same(gathers(module.squares), (squares(X), False))
    text = (tmp_path / "squares.py").read_text()
    assert 'sharding_rule="... j -> ... j"' in text and 'need_replication_factors=("j",)' in text
    assert_lint_free(text)


def test_saved_source_is_right_without_any_of_its_rules():
    with pytest.warns(unjax.UnjaxWarning, match="assign it to `flat_"):
        saved = saved_function(unjax.trace(lambda x: nested({"a": x, "b": x}), X))
    assert_same(gathers(saved)[0], jnp.sort(X + X))


@on_targets("numpy", "c", "torch")
def test_other_targets_compute_the_function(target):
    assert_same(saved_function(unjax.trace(both, X), target)(X), both(X))


def sharded(body):
    return jax.shard_map(body, mesh=MESH, in_specs=P("i"), out_specs=P("i"))


@sharded
def overlapped(x):
    pending = parallel.psum_scatter_start(x, "i", tiled=True)
    return jnp.sin(x) + pending.done()


@sharded
def others(x):
    total, whole = parallel.psum_start(x, "i"), parallel.all_gather_start(x, "i", tiled=True)
    moved = parallel.ppermute_start(x, "i", [(0, 1), (1, 2)])
    swapped = parallel.all_to_all_start(x, "i", 0, 0, tiled=True)
    return total.done() + whole.done()[:4] + moved.done() + swapped.done()


@sharded
def ordinary(x):
    moved = lax.ppermute(x, "i", [(0, 1), (1, 2)]) + lax.all_to_all(x, "i", 0, 0, tiled=True)
    rest = lax.psum(x, "i") + lax.all_gather(x, "i", tiled=True)[:4] + moved
    return jnp.sin(x) + lax.psum_scatter(x, "i", tiled=True) + rest


@pytest.mark.skipif(not hasattr(lax, "psum_scatter_start"), reason="it is private in this JAX")
def test_a_public_start_stays_ahead_of_the_work():
    with warnings.catch_warnings(action="error", category=unjax.UnjaxWarning):
        saved = saved_function(unjax.trace(overlapped, X))
    text = str(jax.make_jaxpr(saved)(X))
    assert text.index("reduce_scatter_start") < text.index("sin") < text.index("scatter_done")
    assert_same(saved(X), jax.jit(overlapped)(X))


@on_targets("jax", "numpy", "torch")
def test_elsewhere_it_is_the_ordinary_collective(target):
    program = unjax.trace(lambda x: overlapped(x) + others(x), X)
    warns = pytest.warns(unjax.UnjaxWarning, match="no public way to write")
    with contextlib.nullcontext() if target == "numpy" else warns:
        saved = saved_function(program, target)
    assert_same(saved(X), jax.jit(ordinary)(X))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_sending_and_receiving_lower_for_a_gpu_as_before():
    @sharded
    def ring(x):
        token = lax.psend(x, "i", [(0, 1)])
        got = lax.precv(token, jax.ShapeDtypeStruct(x.shape, x.dtype), "i", [(0, 1)])
        return x + got

    def transfers(fn):
        text = jax.jit(fn).trace(X).lower(lowering_platforms=("cuda",)).as_text()
        return [x.split("<{")[1] for x in text.splitlines() if "channel_handle" in x]

    program = unjax.trace(ring, X)
    assert transfers(saved_function(program)) == transfers(ring) != []
    with pytest.raises(unjax.UnsupportedPrimitiveError, match=r"Use `lax\.ppermute`"):
        program.source("numpy")
