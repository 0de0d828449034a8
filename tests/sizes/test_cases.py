import warnings

import jax
import pytest

import unjax
from tests.cases.symbolic import CASES
from tests.harness.standalone import run_standalone_calls
from tests.support import (
    assert_lint_free,
    assert_same,
    every_target,
    for_target,
    runnable,
    saved_function,
)
from unjax.calling.samples import sample_leaves, sample_sizes
from unjax.program import loaded_of
from unjax.read.live.values import read_type
from unjax.targets.arguments import for_jax

every_case = pytest.mark.parametrize("name", CASES)


def calls_of(program):
    """Arguments at the sizes of all ones, of small ones, and of one that is long."""
    function = loaded_of(program).function()
    types, sizes = function.body.param_types, sample_sizes(function.named_sizes())
    return [
        list(map(for_jax, sample_leaves(types, 0, values), types))
        for values in (*sizes[:2], sizes[-1])
    ]


@every_case
@every_target
def test_one_source_serves_every_size(name, target):
    case = CASES[name]
    program = unjax.trace(case.fn, *case.specs())
    function = saved_function(program, target)
    for args in calls_of(program):
        assert_same(function(*for_target(args, target)), jax.jit(case.fn)(*args))
    if target != "c":
        assert_lint_free(program.source(target))


@every_case
def test_c_stays_in_bounds(name):
    case = CASES[name]
    program = unjax.trace(case.fn, *case.specs())
    calls = calls_of(program)
    assert_same(run_standalone_calls(program, calls), [jax.jit(case.fn)(*x) for x in calls])


@every_case
def test_jax_output_is_traced_with_symbolic_sizes(name):
    case = CASES[name]
    specs = case.specs()
    program = unjax.trace(case.fn, *specs)
    function = saved_function(program)
    got, expected = (jax.make_jaxpr(x)(*specs).out_avals for x in (function, case.fn))
    assert list(map(read_type, got)) == list(map(read_type, expected))


# A text lacks a kernel's index maps, and cannot tell a size from a variable in a reference's slice.
@pytest.mark.parametrize(
    "name", sorted({*CASES} - {"kernel_over_a_batch", "slices_of_a_reference"})
)
def test_printed_jaxpr_serves_every_size(name):
    case = CASES[name]
    closed = jax.make_jaxpr(case.fn)(*case.specs())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.UnjaxWarning)
        program = unjax.parse(str(closed), jax_version=jax.__version__)
        functions = {
            target: saved_function(program, target) for target in runnable("jax", "numpy", "torch")
        }
    for args in calls_of(unjax.trace(case.fn, *case.specs())):
        for target, function in functions.items():
            got = function(*for_target([*closed.consts, *args], target))
            assert_same(got, jax.jit(case.fn)(*args))
