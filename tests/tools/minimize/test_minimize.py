import functools
import os
import re
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.cases import faults
from tests.cases.faults import calling, training_step
from tests.harness import callbacks
from tests.programs import PROGRAMS, normal
from tests.support import ROOT, eager_targets
from unjax.program import program_of
from unjax.tools.minimize.case import Case
from unjax.tools.minimize.chaos import amplified_rounding


def shrink(fn, *args, **options):
    return unjax.minimize(unjax.trace(fn, *args), *args, **options)


def run_saved(result, folder):
    """Runs the script where unjax cannot be imported."""
    result.save(folder / "repro.py")
    assert len((folder / "repro.py").read_text().splitlines()) <= 25
    (folder / "unjax.py").write_text("raise ImportError")
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [sys.executable, folder / "repro.py"], capture_output=True, text=True, env=env
    )


def assert_born_inside(result, primitive, most=3):
    assert result.equations <= most and result.runs <= 200
    assert not any(np.isnan(x).any() for x in result.args)
    assert unjax.find_nan(result.program, *result.args).primitive == primitive
    assert np.isnan(jax.tree.leaves(result.program.compile()(*result.args))[0]).any()


def test_a_nan_in_a_training_step(tmp_path):
    step, args = training_step(faults.norm_of_zero)
    result = shrink(step, *args)
    assert result.original_equations > 1000
    assert_born_inside(result, "mul")
    assert all(np.isfinite(x).all() and x.size == 1 for x in result.args)
    ran = run_saved(result, tmp_path)
    assert (ran.returncode, ran.stdout.strip()) == (0, "nan")
    assert f"jax {jax.__version__}" in result.source()


def test_a_mismatch_in_a_training_step(tmp_path):
    step, args = training_step(faults.lost_rounding, layers=1, width=2)
    result = shrink(step, *args, failure="mismatch")
    assert result.equations <= 3 and result.runs <= 200
    assert "Not equal to tolerance" in run_saved(result, tmp_path).stderr


def chaotic(x, _=None):
    return 1 - 1.9 * x * x, None


def chaotic_scan(x):
    return lax.scan(chaotic, x, length=60)[0]


def chaotic_while(x):
    return lax.while_loop(lambda s: s[0] < 60, lambda s: (s[0] + 1, chaotic(s[1])[0]), (0, x))[1]


def chaotic_steps(x):
    return functools.reduce(lambda x, _: chaotic(x)[0], range(40), x)


def chaotic_and_wrong(x):
    return lax.scan(
        lambda x, _: chaotic(x + (faults.lost_rounding(x) - x) / 100), x / 2, length=60
    )[0]


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (chaotic_scan, "loop at .*test_minimize.py"),
        (chaotic_while, "loop at"),
        (chaotic_steps, "steps up to"),
        (chaotic_and_wrong, None),
    ],
)
def test_tells_amplified_rounding_from_a_wrong_result(fn, words):
    x = np.linspace(0.1, 0.9, 8, dtype=np.float32)
    block = unjax.trace(fn, x)._loaded.function().body

    def agree(case, tolerance):
        run = program_of(case.function()).compile()
        with jax.disable_jit():
            eager = jax.tree.leaves(run(*case.args))
        pairs = zip(jax.tree.leaves(run(*case.args)), eager)
        return all(np.allclose(*pair, tolerance, tolerance) for pair in pairs)

    said = amplified_rounding(Case(block, (x,)), 3e-4, 60, agree)
    assert re.search(words, said) if words else said == ""


def test_amplified_rounding_is_told_before_the_search():
    def fn(x):  # Each side has its own sine.
        return lax.scan(lambda x, _: (4 * jnp.sin(x), None), x, length=80)[0]

    with pytest.warns(unjax.UnjaxWarning, match="rounding that the loop at"):
        result = shrink(fn, normal(16), failure="mismatch:jit,numpy", max_runs=1)
    assert "that was amplified" in result.source()


def test_a_crash_in_a_training_step(tmp_path):
    step, args = training_step(calling(callbacks.fragile), layers=1, width=2)
    result = shrink(step, *args, failure="crash")
    assert result.equations == 1 and result.runs <= 200 and result.args[0].size == 1
    assert run_saved(result, tmp_path).returncode == -signal.SIGABRT


def test_an_exception_must_match_the_pattern():
    fault = calling(callbacks.picky)
    result = shrink(lambda x: jnp.sin(fault(x)), jnp.ones(()), failure="error:too large")
    assert result.equations == 1 and result.args == (100,)
    with pytest.raises(unjax.UnjaxError, match=r"nothing to minimize.* raises "):
        shrink(fault, jnp.ones(()), failure="error:something else")


def test_a_hang_is_cut_short():
    with pytest.raises(unjax.UnjaxError, match="does not end in time"):
        shrink(calling(callbacks.stuck), jnp.ones(()), failure="crash", timeout=0.5)


def in_while(x):
    return lax.while_loop(lambda s: s[0] < 40, lambda s: (s[0] + 1, jnp.sqrt(s[1]) - 0.3), (0, x))


def in_scan(x):
    rows = jnp.arange(30.0)[:, None] + x
    return lax.scan(lambda c, row: (c + 1, jnp.sqrt(row - c)), 0.0, rows, reverse=True)[1].sum()


def in_branch(x):
    return lax.cond(x[0] > 0, jax.checkpoint(lambda x: jnp.sqrt(x - 3) * 2), jnp.sin, x).sum()


@pytest.mark.parametrize("fn", [in_while, in_scan, in_branch])
def test_unwraps_loops_and_branches(fn):
    result = shrink(fn, jnp.arange(1.0, 7.0))
    assert_born_inside(result, "sqrt", most=1)
    assert result.args[0].shape == ()


@pytest.mark.parametrize(
    "name", ["sharded_collectives", "pallas_blocked_kernel", "mutable_reference", "spectral_filter"]
)
def test_a_nan_that_is_born_inside_a_construct(name):
    fn, (x, *rest) = PROGRAMS[name]()
    result = shrink(lambda x: fn(jnp.exp(100 + x * x), *(0 * y for y in rest)) * 0, x)
    assert result.equations <= 5 and all(np.isfinite(x).all() for x in result.args)
    assert unjax.find_nan(result.program, *result.args).argument is None


def test_keeps_the_same_nan_beside_a_harmless_one():
    def fn(x):
        return jnp.arccos(jnp.where(x > 0, jnp.log(x), 2.0))

    assert_born_inside(shrink(fn, jnp.array([1.0, -1.0])), "acos", most=1)


def test_a_nan_that_only_jit_makes():
    result = shrink(lambda x: 2 * jnp.sqrt(jnp.abs(x) / 1e38 - 0.5), jnp.float32(1e38))
    assert result.equations == 3 and "only under jax.jit" in result.source()


def test_a_nan_that_jit_hides_is_run_eagerly():
    result = shrink(lambda x: jnp.sqrt(0.5 - x / 1e38), 1e38, max_runs=1)
    namespace = {"print": (printed := []).append}
    exec(result.source(), namespace)
    assert np.isnan(printed[0])


def uses_tanh(program, *args):
    return "tanh" in program.source()


def test_a_predicate():
    step, args = training_step(abs, layers=2)
    result = shrink(step, *args, failure=uses_tanh)
    assert result.equations == 1 and result.args == (0,)


@pytest.mark.parametrize("command", ["grep -q tanh", "! grep -q tanh {}"])
def test_a_command_must_keep_its_exit_status(command):
    result = shrink(lambda x: jnp.tanh(x + 1).sum(), jnp.ones(3), failure=f"command:{command}")
    assert result.equations == 1 and "tanh" in result.source()


@eager_targets
def test_a_mismatch_between_targets(target):
    # XLA takes a subnormal number for zero, and these do not.
    result = shrink(
        lambda x: 2 * jnp.sin(x * 1e38), jnp.float32(1e-38), failure=f"mismatch:jit,{target}"
    )
    assert result.equations == 1 and f'.compile("{target}")' in result.source()


def test_keys_and_wide_types_reach_the_script(tmp_path, x64):
    result = shrink(
        lambda key: jnp.log(jax.random.normal(key, (9,))), jax.random.key(0), max_runs=1
    )
    result.save(tmp_path / "repro.py")
    shown = subprocess.check_output([sys.executable, tmp_path / "repro.py"], text=True)
    assert shown.strip() == str(jnp.log(jax.random.normal(jax.random.key(0), (9,))))


def test_ctrl_c_keeps_the_best_so_far(capsys):
    answers = []

    def interrupted(program, *args):
        if sum(answers) == 2:
            raise KeyboardInterrupt
        answers.append(uses_tanh(program))
        return answers[-1]

    step, args = training_step(lambda x: x, layers=2)
    result = shrink(step, *args, failure=interrupted, progress=True)
    assert result.stopped == "interrupted" and uses_tanh(result.program)
    assert f"{result.equations} equations" in capsys.readouterr().err
    assert result.equations < result.original_equations


def test_large_arrays_go_beside_the_script(tmp_path):
    result = shrink(jnp.sqrt, normal(64, 64), max_runs=1)
    assert result.stopped == "out of runs"
    assert "nan" in run_saved(result, tmp_path).stdout and (tmp_path / "repro.npz").exists()


@pytest.mark.parametrize(
    ("x", "failure", "message"),
    [
        (1.0, "nan", "no result holds a NaN"),
        (np.nan, "nan", "not born in the program"),
        (1.0, "typo", "not a kind of failure"),
        (1.0, "error:(", "not a regular expression"),
        (1.0, "mismatch:jit", "does not name two"),
        (1.0, "command:true", "just as it does for an empty program"),
        (1.0, lambda *_: False, "predicate is false"),
    ],
)
def test_refuses_what_does_not_fail(x, failure, message):
    with pytest.raises(unjax.UnjaxError, match=message):
        shrink(jnp.sqrt, x, failure=failure)
