import jax.numpy as jnp
import pytest
from jax import lax

from unjax.analysis.counters import loop_counters
from unjax.passes import simplify
from unjax.read.live import trace_function

START = (jnp.int32(0), jnp.int32(5), jnp.zeros(3, jnp.int32), jnp.float32(0), jnp.int32(1))


def step(carry):
    up, down, vector, real, doubled = carry
    return 1 + up, down + -2, vector + 3, real + 1, doubled + doubled


@pytest.mark.parametrize(
    "loop",
    [
        lambda start: lax.scan(lambda carry, _: (step(carry), carry[0] + 1), start, length=4),
        lambda start: lax.while_loop(lambda carry: carry[0] < 4, step, start),
    ],
)
def test_only_integers_that_gain_a_constant_count(loop):
    eqn = simplify(trace_function(loop, [START]).body).eqns[-1]
    assert {at: x.step for at, x in loop_counters(eqn).items()} == {0: 1, 1: -2}
    assert loop_counters(eqn, arrays=True)[2].step == 3
