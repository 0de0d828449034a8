"""Whole programs from the JAX ecosystem, on every target."""

import ast
import functools
import warnings

import jax
import pytest

import unjax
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


def statement_count(source):
    """Those of the program's own functions, without docstrings and the embedded helpers."""
    from unjax.source.link import runtime

    tree = ast.parse(source)
    functions = [
        x for x in tree.body if isinstance(x, ast.FunctionDef) and x.name not in runtime("jax")
    ]
    nodes = [node for function in functions for node in ast.walk(function)]
    return sum(isinstance(x, ast.stmt) for x in nodes) - len(functions) - 1


def equation_count(jaxpr):
    inner = (x for eqn in jaxpr.eqns for x in jax.extend.core.jaxprs_in_params(eqn.params))
    return len(jaxpr.eqns) + sum(map(equation_count, inner))


def test_jax_output_is_short_lint_free_and_repeatable():
    statements = equations = 0
    for name in PROGRAMS:
        fn, args, program = traced(name)
        source = program.source()
        assert source == unjax.trace(fn, *args).source()
        assert_lint_free(source, program.source("numpy"))
        assert "unjax" not in source.partition('"""\n')[2] and "._src" not in source
        statements += statement_count(source)
        equations += equation_count(jax.make_jaxpr(fn)(*args).jaxpr)
    assert statements <= 0.5 * equations
