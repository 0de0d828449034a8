"""Devices, meshes and the settings of jit."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout, with_layout_constraint
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import unjax
from tests.cases.sharding import CASES, DEVICES, EXPLICIT, GRID, LINE, on_line
from tests.support import assert_matches, assert_same, saved_function
from unjax.errors import UnjaxWarning

X = np.arange(32, dtype=np.float32).reshape(8, 4)


def test_too_few_devices_says_how_to_get_more():
    mesh = AbstractMesh((8,), ("i",), axis_types=(AxisType.Auto,))
    fn = jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
    program = unjax.trace(fn, X)
    with pytest.raises(
        RuntimeError, match=r"needs 8 devices, but JAX has 4.*JAX_NUM_CPU_DEVICES=8"
    ):
        saved_function(program)
    assert_same(saved_function(program, "numpy")(X), X.sum(0, keepdims=True))


@pytest.mark.parametrize("read", ["trace", "from_jaxpr"])
def test_donated_arguments_are_donated_and_others_are_not(read):
    def step(state, x):
        return {"sum": state["sum"] + x}

    fn, state = jax.jit(step, donate_argnums=0), {"sum": X}
    program = unjax.trace(fn, state, X) if read == "trace" else unjax.from_jaxpr(fn.trace(state, X))
    state, x = {"sum": jnp.array(X)}, jnp.array(X)
    assert_same(saved_function(program)(state, x), {"sum": 2 * X})
    assert (state["sum"].is_deleted(), x.is_deleted()) == (True, False)


def test_a_jit_with_static_arguments_and_options_keeps_its_settings():
    columns = NamedSharding(LINE, P(None, "i"))
    options = {"xla_embed_ir_in_executable": True}
    fn = jax.jit(
        lambda x, how: getattr(jnp, how)(x),
        static_argnums=1,
        out_shardings=columns,
        compiler_options=options,
    )
    program = unjax.trace(fn, X, "sin")
    assert 'compiler_options={"xla_embed_ir_in_executable": True}' in program.source()
    got = saved_function(program)(X)
    assert got.sharding == columns
    assert_same(got, np.sin(X))


def test_the_order_of_the_mesh_that_was_set_is_kept():
    mesh = Mesh(DEVICES[[3, 1, 0, 2]], ("i",), axis_types=(AxisType.Explicit,))
    with jax.set_mesh(mesh):
        x = jax.device_put(X, P("i"))
        program = unjax.trace(jax.shard_map(lambda x: x + lax.axis_index("i"), out_specs=P("i")), x)
    output = saved_function(program)
    with jax.set_mesh(mesh):
        assert output(x).sharding.mesh == mesh
    assert output(X).sharding.mesh == mesh


def test_source_does_not_depend_on_the_mesh_that_is_set_when_it_is_written():
    case = CASES["automatic_region"]
    with case.context():
        jaxpr = jax.make_jaxpr(case.fn)(case.argument())
        inside = unjax.from_jaxpr(jaxpr).source()
    assert unjax.from_jaxpr(jaxpr).source() == inside
    assert inside.count("use_abstract_mesh(mesh2") == 1


def test_a_sharded_constant_keeps_its_type():
    weights = jax.device_put(X[:4], NamedSharding(EXPLICIT, P(None, "y")))
    with jax.set_mesh(EXPLICIT):
        program = unjax.trace(lambda x: x @ weights, jax.device_put(X, P("x")))
    got = saved_function(program)(X)
    assert got.sharding.spec == P("x", "y")
    assert_same(got, X @ X[:4])


@pytest.mark.parametrize("ambient", [EXPLICIT, GRID], ids=["explicit", "auto"])
def test_check_sets_the_mesh_again(ambient):
    fn = jax.shard_map(lambda x: lax.psum(x, "y") * x, in_specs=P("x", "y"), out_specs=P("x", "y"))
    with jax.set_mesh(ambient):
        program = unjax.trace(fn, jax.device_put(X, P("x", "y")))
    assert program.check(X, gradients=True).gradients


def test_memory_spaces_and_layouts():
    def fn(x):
        away = jax.device_put(jnp.sin(x), jax.memory.Space.Host)
        return with_layout_constraint(jax.device_put(away, jax.memory.Space.Device), Layout((1, 0)))

    source = assert_matches(fn, X).source()
    assert all(part in source for part in ("Space.Host", "Space.Device", "Layout((1, 0))"))


def test_a_hint_that_cannot_be_kept_is_named():
    def fn(x):
        columns_first = Format(Layout((1, 0)), NamedSharding(LINE, P()))
        return lax.with_sharding_constraint(x * 2, columns_first)

    with pytest.warns(UnjaxWarning, match=r"test_placement.py:\d+: the memory layout of sharding_"):
        unjax.trace(fn, X).source()
    with warnings.catch_warnings(action="error"):
        assert_same(unjax.trace(fn, X).compile("numpy")(X), X * 2)


@pytest.mark.parametrize("name", ["jit_shardings", "constraints", "metadata_tags", "vmap"])
def test_c_needs_no_devices_where_nothing_communicates(name):
    assert_matches(CASES[name].fn, CASES[name].argument(), target="c")


def test_c_refuses_a_shard_map_by_name():
    with pytest.raises(unjax.UnjaxError, match=r"shard_map, at .*test_placement.py"):
        unjax.trace(lambda x: on_line(lambda v: lax.psum(v, "i"))(x), X).source("c")
