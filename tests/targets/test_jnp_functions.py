"""The functions that recent releases keep whole, live and printed, at their edge values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases.transformed import REVERSE, Case, X, assert_transforms_alike, quietly_saved
from tests.support import assert_same, every_target

EDGES = np.float32([0.0, -0.0, 1.0, -0.3, 3e38, 2e-38, np.inf, -np.inf, np.nan])
TABLE = np.float32([-np.inf, -1, -0.0, 0.0, 1, 1, np.inf, np.nan])
pytestmark = [
    pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="these were plain primitives then"),
    pytest.mark.filterwarnings("ignore:.*is not in the text:unjax.UnjaxWarning"),
]


def at_the_edges(x, table, shifts):
    grid = jnp.stack([x, x * 0, -x]).reshape(3, 3, 3)
    return (
        jax.vmap(jnp.ldexp, (None, 0))(x, shifts),
        jnp.ldexp(x.astype(jnp.bfloat16), shifts[1].astype(jnp.int8)),
        jnp.frexp(x),
        [jnp.searchsorted(table, x, side=side) for side in ("left", "right")],
        jax.vmap(jnp.searchsorted, (1, None))(jnp.stack([table, table + 1], 1), x),
        jax.vmap(jnp.searchsorted)(jnp.stack([table, table + 1]), jnp.stack([x, -x])),
        jnp.nonzero(grid, size=30, fill_value=(7, 8, 9)),
        jax.vmap(lambda rows: jnp.nonzero(rows > 0, size=2))(grid),
    )


@every_target
@pytest.mark.parametrize("from_text", [False, True])
def test_edge_values(target, from_text):
    args = EDGES, TABLE, np.int32([0, 3, -3, 200, -200, 2**31 - 1, -(2**31)])
    jaxpr = jax.make_jaxpr(at_the_edges)(*args)
    program = unjax.parse(str(jaxpr)) if from_text else unjax.from_jaxpr(jaxpr)
    got = program.compile(target)(*(jaxpr.consts if from_text else ()), *args)
    assert_same(got, jax.jit(at_the_edges)(*args), 0)


@pytest.mark.parametrize(
    ("flag", "name", "transforms"),
    [
        ("jax_custom_vjp3", "one_body_with_two_rules", REVERSE),
        ("jax_custom_jvp3", "rule_that_calls_itself", ("grad", "second", "jvp")),
        ("jax_remat3", "gradient_of_checkpoint", ("grad", "jvp")),
    ],
)
def test_rules_as_high_level_primitives(flag, name, transforms):
    from tests.cases.derivative import CASES

    def fn(x):
        return CASES[name].fn(x)

    jax.config.update(flag, True)
    try:
        assert "call_hi_primitive" in {eqn.primitive.name for eqn in jax.make_jaxpr(fn)(X).eqns}
        generated = quietly_saved(fn, X)
    finally:
        jax.config.update(flag, False)
    assert_transforms_alike(generated, Case(fn, transforms))
