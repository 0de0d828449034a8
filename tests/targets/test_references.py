"""References and kernels, where JAX on a CPU is no oracle or the output must refuse."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import unjax
from tests.cases.state import CASES, like
from tests.cases.transformed import X, quietly_saved
from tests.support import assert_same, every_target, on_targets

without_jax = on_targets("numpy", "c", "torch")


@every_target
def test_reference_that_is_an_argument_is_written(target):
    def fn(ref, x):
        before = ref[...]
        ref[1:] += x[1:]
        return before

    generated = quietly_saved(fn, jax.new_ref(jnp.zeros(4)), X, target=target)
    ref = jax.new_ref(jnp.ones(4)) if target == "jax" else np.ones(4, np.float32)
    ref = pytest.importorskip("torch").from_numpy(ref) if target == "torch" else ref
    assert_same(generated(ref, X), np.ones(4, np.float32))
    assert_same(ref[...], 1 + X)


@every_target
def test_reference_that_is_an_argument_is_read_again_after_a_write(target):
    def fn(ref):
        ref[...] += 1
        return ref[...] * 2

    assert unjax.trace(fn, jax.new_ref(jnp.int32(0))).compile(target)(np.array(3, np.int32)) == 8


@without_jax
def test_loop_condition_sees_and_makes_writes(target):
    def fn(x):
        ref, tests = jax.new_ref(x[1]), jax.new_ref(0)

        def keep_going(_):
            tests[...] += 1
            return ref[...] < 5

        def body(steps):
            ref[...] *= 2
            return steps + 1

        return lax.while_loop(keep_going, body, 0), tests[...], ref[...]

    assert_same(quietly_saved(fn, X, target=target)(X), (np.int32(3), np.int32(4), X[1] * 8))


@without_jax
def test_kernel_for_an_accelerator_runs_as_loops(target):
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...]

        @pl.when(pl.program_id(0) > 1)
        def _():
            def body(scratch_ref):
                scratch_ref[...] = x_ref[...] * pl.program_id(0)
                out_ref[...] += scratch_ref[...]

            pl.run_scoped(body, pltpu.VMEM((1,), jnp.float32))

    spec = pl.BlockSpec((1,), lambda i: (i,))
    fn = pl.pallas_call(kernel, like(X), grid=(4,), in_specs=[spec], out_specs=spec)
    assert_same(quietly_saved(fn, X, target=target)(X), X * np.float32([1, 1, 3, 4]))


def test_printed_kernel_call_is_refused():
    text = str(jax.make_jaxpr(CASES["kernel_with_blocks"].fn)(X))
    with pytest.raises(unjax.UnjaxError, match="index maps"):
        unjax.parse(text).source("numpy")


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="this JAX has no `reread`")
def test_the_kind_of_a_reference_is_kept():
    def fn(x):
        return jax.jit(lambda ref: ref[...] * x)(jax.new_ref(x, grad=False, reread=True))

    printed = unjax.parse(str(jax.make_jaxpr(fn)(X)))
    for program in (unjax.trace(fn, X), printed):
        assert "grad=False, reread=True" in program.source()
        assert_same(jax.jacobian(program.compile())(X), jax.jacobian(fn)(X))
