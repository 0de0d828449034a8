import jax
import jax.numpy as jnp
import pytest
from jax import lax

import unjax
from tests.cases.derivative import CASES, grows
from tests.cases.transformed import X
from unjax.check.gradients import compare_gradients


@pytest.mark.parametrize("name", ["reverse_rule_with_integers", "solve_without_transpose"])
def test_check_compares_in_the_modes_that_the_original_allows(name):
    assert "and their gradients" in str(unjax.trace(CASES[name].fn, X).check(X, gradients=True))


def test_lost_rule_is_found():
    args = 3, X
    detail = compare_gradients(lambda n, x: [grows(x)], lambda n, x: [jnp.tanh(x)], args, 1e-4)
    assert detail.startswith("in the gradient for argument 1, element [1] is")


def test_difference_in_forward_mode_alone_is_found():
    def loop(x):
        return lax.while_loop(lambda x: x[1] < 3, lambda x: x * 2, x)

    detail = compare_gradients(
        lambda x: [loop(x)], lambda x: [loop(lax.stop_gradient(x))], [X], 1e-4
    )
    assert detail.startswith("in the tangent of result 0")


def test_original_without_derivatives_is_not_passed():
    program = unjax.trace(lambda x: jax.pure_callback(abs, jax.typeof(x), x), X)
    with pytest.raises(unjax.UnjaxError, match="cannot differentiate the original"):
        program.check(X, gradients=True)
