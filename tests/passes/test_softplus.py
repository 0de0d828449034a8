import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.support import assert_matches


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_softplus_and_a_logistic_share_one_exponential(dtype, x64):
    def fn(x):
        return jnp.log1p(jnp.exp(-abs(x))), jax.nn.sigmoid(x)

    x = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e-9, -800, 800, *range(-60, 60)], dtype)
    body = unjax.trace(fn, x).source("c").rpartition("int fn(")[2]
    assert body.count("uj_exp_") == 1 and "logistic" not in body
    assert_matches(fn, x, target="c")
