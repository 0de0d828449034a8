import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

import unjax
from tests.cases import normal
from tests.support import every_target

# Its registered meaning is wrong above 4.
double_p = Primitive("miscopied_double")
double_p.def_abstract_eval(lambda x: x)
mlir.register_lowering(double_p, mlir.lower_fun(lambda x: 2 * x, multiple_results=False))


@pytest.fixture(autouse=True)
def _registered():
    unjax.register(double_p.name, lambda x: jnp.where(x > 4, 2.01, 2) * x)


@jax.jit
def doubled(x):
    return double_p.bind(x) + 1


def in_scan(x):
    return lax.scan(lambda c, _: (lax.cond(c > 0, doubled, jnp.sin, c), c), jnp.abs(x), length=4)


def in_while(x):
    return lax.while_loop(lambda c: c < 20, doubled, x)


@every_target
def test_names_the_first_equation_that_differs(target):
    with pytest.raises(unjax.UnjaxError) as caught:
        unjax.trace(in_scan, 1.0).check(1.0, target=target)
    line = doubled.__wrapped__.__code__.co_firstlineno + 2
    assert f"miscopied_double at {__file__}:{line}" in str(caught.value)
    assert "in branch 1 of the cond, in iteration 2 of the scan" in str(caught.value)
    assert "return double_p.bind(x) + 1" in str(caught.value)


def test_looks_inside_while_loops():
    with pytest.raises(unjax.UnjaxError, match="iteration 2 of the while loop"):
        unjax.trace(in_while, 1.0).check(1.0, target="numpy")


def test_passes_where_the_output_is_right():
    report = unjax.trace(in_scan, 0.0).check(0.0, target="numpy")
    assert str(report).startswith("in_scan: the numpy target agrees with JAX")


def test_cancellation_and_nan_are_no_false_alarm():
    def fn(x):
        return (x - x.mean()).sum(), jnp.log(x)

    assert unjax.trace(fn, normal(5000)).check(normal(5000) + np.float32(1), target="numpy")


def test_a_text_is_compared_with_another_target():
    program = unjax.parse(str(jax.make_jaxpr(jnp.tanh)(normal(3))))
    assert "the numpy target, since a text has no original" in str(program.check())
    assert "with the jax target" in str(program.check(target="c"))


def test_gradients_are_compared_on_request():
    program = unjax.trace(lambda x: jax.nn.relu(x) * x, normal(3))
    assert "gradients" in str(program.check(gradients=True))
    with pytest.raises(unjax.UnjaxError, match="jax target"):
        program.check(target="c", gradients=True)
