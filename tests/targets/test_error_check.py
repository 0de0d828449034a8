"""Errors that `set_error_if` sets are raised afterwards, with JAX's choice of message."""

import subprocess
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src import error_check
from jax._src.error_check import raise_if_error, set_error_if
from jax._src.numpy.error import error_checking_behavior
from safetensors.numpy import load_file

import unjax
from tests.support import assert_lint_free, assert_same, every_target, saved_function
from unjax.check import MismatchError
from unjax.cli import cli

GOOD = np.float32([1, 2, 3])


def outcome(fn, *args):
    """The result, or else the message."""
    try:
        result = fn(*args)
        raise_if_error()
    except ValueError as error:
        return str(error)
    return result


@jax.jit
def guarded_log(x):
    set_error_if(x <= 0, 'not "positive" {x} */')
    return jnp.log(x) * x + jnp.sin(x)


def in_control_flow(x):
    def step(total, item):
        set_error_if(item == 7, "seven")
        set_error_if(item == 8, "eight")
        return total + guarded_log(item), total

    def square(y):
        set_error_if(y > 12, "overshot")
        return y * y

    total, totals = lax.scan(step, 0.0, x)
    lax.cond(x[0] > 4, lambda: set_error_if(x[1] > 4, "both large"), lambda: None)
    return totals, lax.while_loop(lambda y: y < 20, square, 2 + jnp.abs(total))


def transformed(x):
    def loss(y):
        total, _ = lax.scan(lambda total, item: (total + guarded_log(item + 1), None), 0.0, y)
        return total * guarded_log(y[2])

    return jax.grad(loss)(x)


def of_jax_numpy(x):
    with error_checking_behavior(all="raise"):
        return jnp.log(x) / (x - 5) + x[x[2:].astype(int) - 1]


# The later step's error has the lower code, and still loses.
INPUTS = [GOOD, *np.float32([[8, 7, 1], [1, -1, 7], [5, 5, 1], [1, 1, 400], [0, 1, 1], [-2, 1, 1]])]


@cache
def expected(fn):
    return [outcome(jax.jit(fn), x) for x in INPUTS]


@every_target
@pytest.mark.parametrize("fn", [in_control_flow, transformed, of_jax_numpy])
def test_the_first_error_is_raised(fn, target):
    saved = saved_function(unjax.trace(fn, GOOD), target)
    assert len({x if isinstance(x, str) else None for x in expected(fn)}) > 1
    for x, wanted in zip(INPUTS, expected(fn)):
        got = outcome(saved, x)
        if isinstance(wanted, str):
            assert got == wanted
        else:
            assert_same(got, wanted)


@every_target
def test_an_error_does_not_stop_the_function(target):
    calls = jax.new_ref(jnp.int32(0))

    def fn(x):
        set_error_if(x < 0, "negative")
        calls[...] += 1
        return x

    assert outcome(unjax.trace(fn, GOOD).compile(target), -GOOD) == "negative"
    assert calls[...] == 1


def test_saved_c_returns_a_status_with_its_results(tmp_path):
    unjax.trace(guarded_log, 1.0).save(tmp_path / "f.c", name="f")
    (tmp_path / "main.c").write_text(
        '#include "f.h"\nint main(void) { float y = 0; return f(-1, &y, 0) + 10 * (y != y); }'
    )
    assert subprocess.run("cc f.c main.c -lm && ./a.out", shell=True, cwd=tmp_path).returncode == 11
    assert 'Returns 1 for: not "positive"' in (tmp_path / "f.h").read_text()


def test_the_source_has_the_call_and_no_codes():
    sources = [unjax.trace(in_control_flow, GOOD).source(x) for x in ("jax", "numpy", "torch")]
    assert all('set_error_if(item == 7.0, "seven")' in x and "429496" not in x for x in sources)
    assert_lint_free(*sources)


def test_weights_are_found_although_a_second_trace_has_other_codes(tmp_path):
    scale = jnp.arange(3.0)
    program = unjax.trace(lambda x: transformed(x) * scale, GOOD)
    program.save(tmp_path / "f.py", "numpy", weights="f.safetensors")
    assert list(load_file(tmp_path / "f.safetensors")) == ["scale"]


def test_a_rule_may_set_an_error():
    @jax.custom_vjp
    def watched(x):
        return x

    def backward(_, g):
        set_error_if(g > 5, "steep")
        return (g,)

    watched.defvjp(lambda x: (x, None), backward)
    gradient = jax.grad(saved_function(unjax.trace(lambda x: (watched(x) ** 2).sum(), GOOD)))
    assert outcome(gradient, GOOD) == "steep"
    assert_same(outcome(gradient, GOOD / 2), GOOD)


@pytest.mark.filterwarnings("error::unjax.UnjaxWarning")
def test_so_may_a_function_that_jax_can_only_run_eagerly():
    @jax.custom_jvp
    def doubled(x):
        set_error_if(x < 0, "negative")
        return x * 2

    doubled.defjvp(lambda primals, tangents: (doubled(*primals), tangents[0] * 3))
    gradient = jax.grad(saved_function(unjax.trace(lambda x: doubled(x), 1.0)))
    assert [outcome(gradient, x) for x in (1.0, -1.0)] == [3, "negative"]


def test_checks_and_tools_leave_the_users_error_alone():
    program = unjax.trace(lambda x: guarded_log(x), GOOD)
    set_error_if(jnp.bool_(True), "earlier")
    program.check(-GOOD, gradients=True)
    program.check(-GOOD, target="numpy")
    assert outcome(lambda: None) == "earlier"
    program.check(-GOOD)
    assert "log" in str(unjax.find_nan(program, -GOOD))
    with pytest.raises(unjax.UnjaxError, match="cannot map `set_error_if`"):
        unjax.sparse_jacobian(guarded_log, GOOD)
    raise_if_error()


def test_the_command_line_reports_the_error_of_jax_output():
    with pytest.raises(unjax.UnjaxError, match='ValueError: not "positive"'):
        cli(["run", f"{__name__}:guarded_log", "--arg", "f32[9]"])


def test_check_notices_another_error(monkeypatch):
    monkeypatch.setattr("unjax.read.live.error_check._conditions", lambda *_: [])
    program = unjax.trace(lambda x: set_error_if(x < 0, "lost") or x, GOOD)
    program.source()
    monkeypatch.undo()
    with pytest.raises(MismatchError, match="sets the error None, and JAX sets 'lost'"):
        program.check(-GOOD)


def test_an_error_of_a_context_that_has_ended_is_still_known():
    with error_check.error_checking_context():
        program = unjax.trace(lambda x: set_error_if(x < 0, "negative") or x, GOOD)
    assert outcome(program.compile("numpy"), -GOOD) == "negative"


def test_the_errors_of_an_exported_function_are_kept():
    def fn(x):
        set_error_if(x > 5, "large")
        set_error_if(x < 0, "negative")
        return x + 1

    exported = jax.export.export(jax.jit(error_check.wrap_for_export(fn)))(GOOD)
    saved = saved_function(unjax.trace(error_check.unwrap_from_import(exported.call), GOOD))
    assert [outcome(saved, x) for x in (-GOOD, GOOD * 9)] == ["negative", "large"]
    assert_same(outcome(saved, GOOD), GOOD + 1)
