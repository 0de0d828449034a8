"""References that a function closes over are state of its output."""

import pickle
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import (
    assert_lint_free,
    assert_same,
    every_target,
    import_file,
    needs_torch,
    python_targets,
    saved_function,
)

X = np.float32([1, -2, 3, 0.5])


def model():
    """A step with a counter, running statistics, a random stream and a weight; and its state."""
    state = {"steps": jax.new_ref(jnp.int32(2)), "mean": jax.new_ref(jnp.zeros(4))}
    stream, scale = jax.new_ref(jax.random.key(1)), jnp.arange(4.0)

    @jax.jit
    def observe(x):
        state["mean"][...] = 0.5 * state["mean"][...] + lax.stop_gradient(x)

    def count(i, _):
        state["steps"][...] += i

    def step(x, gain=2.0):
        stream[...], key = jax.random.split(stream[...])
        lax.cond(x[0] > 0, observe, lambda _: None, x * scale)
        lax.fori_loop(0, 3, count, None)
        return (x - state["mean"][...]) * gain * state["steps"][...] + jax.random.uniform(key)

    return step, lambda: [x[...] for x in (*state.values(), stream)]


@pytest.fixture(scope="module")
def history():
    step, contents = model()
    return [(step(x), contents()) for x in (X, -X, X)]


@every_target
def test_a_compiled_call_changes_the_users_references(target, history):
    step, contents = model()
    compiled = unjax.trace(step, X).compile(target)
    for call, x, (result, state) in zip((compiled, step, compiled), (X, -X, X), history):
        assert_same((call(x), contents()), (result, state))


@python_targets
def test_saved_source_has_references_of_its_own(target, history, tmp_path):
    step, contents = model()
    program, before = unjax.trace(step, X), contents()
    program.save(tmp_path / "step.py", target, weights="step.safetensors")
    module = import_file(tmp_path / "step.py")
    for x, (result, state) in zip((X, -X, X), history):
        assert_same((module.step(x), module.STATE_MEAN[...]), (result, state[1]))
    assert_same(contents(), before)
    assert_lint_free(program.source(target))


def test_saved_c_takes_them_and_has_their_first_contents(history, tmp_path):
    unjax.trace(model()[0], X).save(tmp_path / "step.c")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "step.h"
        int main(void) {
            uint32_t stream[] = STEP_STREAM_FIRST;
            float mean[STEP_STATE_MEAN_SIZE] = STEP_STATE_MEAN_FIRST, out[4];
            int32_t steps[] = STEP_STATE_STEPS_FIRST;
            static _Alignas(64) char workspace[STEP_WORKSPACE_SIZE + 1];
            for (float s = 1, n = 0; n < 3; n++, s = -s) {
                step((float[]){s, -2 * s, 3 * s, s / 2}, stream, mean, steps, out, workspace);
            }
            printf("%.9g %.9g %.9g %.9g", out[0], out[1], out[2], out[3]);
        }""")
    printed = subprocess.check_output("cc step.c main.c -lm && ./a.out", shell=True, cwd=tmp_path)
    assert_same(np.float32(printed.split()), history[2][0])


def test_checks_and_tools_work_on_copies():
    step, contents = model()
    program, before = unjax.trace(step, X), contents()
    program.check(X, gradients=True)
    program.check(target="numpy")
    assert unjax.find_nan(program, *program.example_args()) is None
    copy = pickle.loads(pickle.dumps(program.compile("numpy")))
    assert not np.array_equal(copy(X), copy(X))
    assert_same(contents(), before)


def test_tools_see_what_a_reference_holds_now():
    floor = jax.new_ref(jnp.float32(9))

    def lowered(x):
        floor[...] -= 1
        return jnp.log(x + floor[...])

    program = unjax.trace(lowered, X)
    assert unjax.find_nan(program, X) is None
    floor[...] = 2.5
    assert "log" in str(unjax.find_nan(program, X))
    with pytest.raises(unjax.UnjaxError, match="closes over the mutable reference floor"):
        unjax.sparse_jacobian(lambda x: x * floor[...], X)


def test_they_go_with_changed_arguments_sizes_and_jaxprs():
    total = jax.new_ref(jnp.float32(1))

    def add(log, x):
        total[...] += x.sum()
        log["last"] = total[...]

    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    log = {"last": np.float32(0)}
    unjax.trace(add, log, rows).compile("numpy")(log, X[:2])
    assert log["last"] == total[...] == 0
    traced = jax.jit(lambda x: add({}, x) or x, donate_argnums=0).trace(X)
    for source in (traced, traced.jaxpr):
        unjax.from_jaxpr(source).compile("numpy")(X)
    assert total[...] == 5


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Explicit, jax.sharding.AxisType.Auto])
def test_a_reference_may_be_sharded(kind):
    mesh = jax.make_mesh((4,), ("i",), axis_types=(kind,))
    with jax.set_mesh(mesh):
        x = jax.device_put(X, jax.P("i"))
        total = jax.new_ref(x)
        program = unjax.trace(lambda x: jax.ref.swap(total, ..., total[...] + x), x)
    saved = saved_function(program)
    assert_same([saved(x), saved(X)], [X, 2 * X])


def test_a_wide_reference_stays_wide():
    with jax.enable_x64(True):
        total = jax.new_ref(jnp.float64(1 + 1e-12))
        program = unjax.trace(lambda: jax.ref.swap(total, ..., total[...] * 2))
    for call in (saved_function(program), program.compile("numpy")):
        assert [float(call()), float(call())] == [1 + 1e-12, 2 + 2e-12]


@needs_torch
def test_pytorch_differentiates_each_call_by_itself():
    import torch

    total = jax.new_ref(jnp.zeros(4))

    def fn(x):
        total[...] += x
        return (total[...] * x).sum()

    saved = saved_function(unjax.trace(fn, X), "torch")
    for calls in (1, 2):
        x = torch.tensor(X, requires_grad=True)
        assert_same(torch.autograd.grad(saved(x), x), (calls + 1) * X)
