import jax.numpy as jnp
import numpy as np

import unjax
from tests.harness.standalone import assert_sound
from tests.targets.numpy.checks import normal


def test_a_long_loop_takes_its_masks_and_bytes_in_a_wide_type(x64):
    def fn(x, mask, small):
        y = jnp.where(mask, jnp.sin(x), jnp.cos(x) * small) + jnp.exp(jnp.arctan(x))
        return y, y > 1, (y > 3).any(), (4 * y).astype(np.int8)

    x = normal(1001, dtype=np.float64)
    args = x, x[::-1] > 0, (x * 50).astype(np.int8)
    source = unjax.trace(fn, *args).source("c")
    (long_loop,) = [x for x in source.split("for (int") if "uj_sin_f64(t" in x]
    assert "wide[" in long_loop and "int8_t *" not in long_loop and "small[" not in long_loop
    assert_sound(fn, *args)
