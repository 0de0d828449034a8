"""Values that a text lacks become leading parameters, however deep they are used."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import unjax
from tests.read.text.helpers import assert_round_trip, f32, run
from tests.support import assert_same
from unjax.read.text import read_text

X, TABLE, OTHER = f32(0.5, -1, 2, 3), f32(1, 2, 3, 4), f32(5, 6, 7, 8)


@jax.jit
def scaled(x):
    return x * TABLE


def sharded(x):
    mesh = Mesh(np.array(jax.devices()[:2]), ("i",))
    return jax.shard_map(scaled, mesh=mesh, in_specs=P("i"), out_specs=P("i"))(jnp.tile(x, 2))


def with_rule(x):
    function = jax.custom_jvp(scaled)
    function.defjvp(lambda primals, tangents: (scaled(*primals), *tangents))
    return function(x)


AROUND = {
    "twice": lambda x: scaled(scaled(x)),
    "jit": jax.jit(lambda x: scaled(x) + 1, donate_argnums=0),
    "scan": lambda x: lax.scan(lambda c, y: (scaled(c) + y * x, c), x, x),
    "while": lambda x: lax.while_loop(lambda c: scaled(c).sum() < 999, lambda c: scaled(c) + x, x),
    "cond": lambda x: [lax.cond(p, scaled, jnp.negative, x) for p in (x[0] > 0, x[1] > 0)],
    "checkpoint": jax.checkpoint(scaled),
    "custom_jvp": with_rule,
    "shard_map": sharded,
}


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize("name", AROUND)
def test_a_nested_constant_is_passed_down(name):
    assert_round_trip(AROUND[name], X, missing=[TABLE])


def test_each_function_of_a_linear_solve_has_its_own():
    def fn(x):
        return lax.custom_linear_solve(jnp.sin, x, lambda _, b: scaled(b))

    assert_round_trip(fn, X, missing=[TABLE])


def test_top_level_constants_come_first():
    assert_round_trip(lambda x: scaled(x) - OTHER, X, missing=[OTHER, TABLE])


def test_array_literals():
    text = """{ lambda ; a:f32[4]. let
        b:f32[4] = mul a [...]:f32[4]
        c:f32[4] = jit[name=g jaxpr={ lambda ; d:f32[4]. let
            e:f32[4] = sub d [...]:f32[4]
          in (e,) }] b
      in (c,) }"""
    assert_same(run(text, TABLE, OTHER, X), X * TABLE - OTHER)


def test_they_are_asked_for_and_never_invented():
    text = str(jax.make_jaxpr(scaled)(X))
    with pytest.warns(unjax.UnjaxWarning, match="leading parameters"):
        function = unjax.parse(text).compile("numpy")
    with pytest.raises(TypeError):
        function(X)
    assert len(read_text(text, inputs=[X]).parameters) == 2
