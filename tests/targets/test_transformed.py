"""Every case, through saved source: its values on each target, its transformations on JAX."""

import functools
import warnings

import jax
import pytest

import unjax
from tests.cases import derivative, ecosystem, state
from tests.cases.transformed import X, assert_transforms_alike, quietly_saved
from tests.support import assert_same, eager_targets

CASES = {**derivative.CASES, **state.CASES, **ecosystem.CASES}
every_case = pytest.mark.parametrize("name", CASES)


@functools.cache
def values_of(name):
    return jax.jit(CASES[name].fn)(X)


@every_case
def test_jax_output_transforms_as_the_original(name):
    assert_transforms_alike(quietly_saved(CASES[name].fn, X), CASES[name])


@every_case
@eager_targets
def test_eager_output_has_the_values(name, target):
    assert_same(quietly_saved(CASES[name].fn, X, target=target)(X), values_of(name))


@pytest.mark.parametrize("cases", [derivative, state, ecosystem])
def test_c_output_has_the_values(cases):
    def together(x):
        return [case.fn(x) for case in cases.CASES.values()]

    assert_same(quietly_saved(together, X, target="c")(X), list(map(values_of, cases.CASES)))


@pytest.mark.parametrize("name", derivative.CASES)
def test_printed_text_has_the_values(name):
    fn = CASES[name].fn
    jaxpr = jax.make_jaxpr(fn)(X)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.UnjaxWarning)
        program = unjax.parse(str(jaxpr))
    assert_same(program.compile("numpy")(*jaxpr.consts, X), values_of(name))
