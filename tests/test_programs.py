"""Whole programs from the JAX ecosystem, on every target."""

import functools
import warnings

import jax
import pytest

import unjax
from tests.measures import equation_count, statement_count
from tests.programs import PROGRAMS
from tests.support import assert_lint_free, assert_same, every_target, for_target, saved_function


@functools.cache
def traced(name):
    fn, args = PROGRAMS[name]()
    return fn, args, unjax.trace(fn, *args)


@functools.cache
def expected(name):
    fn, args, _ = traced(name)
    return jax.jit(fn)(*args)


@pytest.fixture(autouse=True)
def _no_warnings_about_error_hooks():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.UnjaxWarning)
        yield


@every_target
@pytest.mark.parametrize("name", PROGRAMS)
def test_matches_jax(name, target):
    _, args, program = traced(name)
    if (name, target) == ("sharded_collectives", "c"):
        with pytest.raises(unjax.UnsupportedPrimitiveError, match="shard_map"):
            program.source("c")
        return
    # Adam divides a gradient by its own size, which magnifies the rounding of one that is near 0.
    tolerance = 1e-3 if name in ("flax_mlp_adam_step", "diffrax_adaptive_solve") else None
    got = saved_function(program, target)(*for_target(args, target))
    assert_same(got, expected(name), tolerance if target != "jax" else None)


def test_jax_output_is_short_lint_free_and_repeatable():
    # Names come from tracebacks, and JAX's caches hold those of other tests' calls of a library.
    jax.clear_caches()
    statements = equations = 0
    for name in PROGRAMS:
        fn, args, _ = traced(name)
        program = unjax.trace(fn, *args)
        source = program.source()
        assert source == unjax.trace(fn, *args).source()
        assert_lint_free(source, program.source("numpy"), program.source("torch"))
        assert "unjax" not in source.partition('"""\n')[2] and "._src" not in source
        statements += statement_count(source)
        equations += equation_count(jax.make_jaxpr(fn)(*args).jaxpr)
    assert statements <= 0.5 * equations
