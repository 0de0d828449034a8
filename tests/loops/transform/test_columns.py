import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.cases import normal
from tests.harness.standalone import assert_sound


def heavy(x):
    return jnp.sin(x) * jnp.exp(jnp.cos(x)) + jnp.tanh(x) * jnp.arctan(x)


def rows_apart(x, gains):
    total = sum(heavy(x[:, at]) * x[:, at - 1] for at in range(0, 6, 2))
    return jnp.stack([total * x[:, at] for at in range(6)], 1), jnp.sin(gains[:, None] * sum(x.T))


@pytest.mark.parametrize("count", [30, 700, 40_000])
def test_a_heavy_loop_takes_long_rows_by_columns(count):
    args = normal(count, 6), normal(9)
    source = unjax.trace(rows_apart, *args).source("c").partition("int rows_apart(")[2]
    (long_loop,) = [x for x in source.split("for (int") if "uj_exp_" in x]
    assert "column" in long_loop and "* 6" not in long_loop
    assert_sound(rows_apart, *args)


@pytest.mark.parametrize(("count", "overlaps"), [(17, False), (30, True), (32, False), (61, True)])
def test_the_last_vector_overlaps_and_nothing_is_then_updated_in_place(count, overlaps):
    def steps(x):
        return lax.fori_loop(0, 3, lambda _, y: heavy(y), x)

    x = normal(count)
    assert ("vector <" in unjax.trace(steps, x).source("c")) == overlaps
    np.testing.assert_allclose(unjax.trace(steps, x).compile("c")(x), jax.jit(steps)(x), 1e-4, 1e-5)
    assert_sound(steps, x, tolerance=1e-4)
