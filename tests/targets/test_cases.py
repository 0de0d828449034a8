import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases import control, elementwise, indexing, linalg, random, reduce, shape
from tests.support import TARGETS, assert_lint_free, assert_same, for_target, saved_function
from unjax.ops.checker import check_block
from unjax.passes import simplify
from unjax.program import loaded_of

CASES = {
    f"{family.__name__.rpartition('.')[2]}.{name}": case
    for family in (elementwise, shape, indexing, reduce, linalg, random, control)
    for name, case in family.CASES.items()
}


@pytest.mark.parametrize("name", CASES)
def test_every_target_matches_jax(name):
    fn, args, targets, x64 = CASES[name]
    with jax.enable_x64(x64):
        program, expected = unjax.trace(fn, *args), jax.jit(fn)(*args)
    check_block(simplify(loaded_of(program).function().body))
    for target in targets:
        assert_same(saved_function(program, target)(*for_target(args, target)), expected)
    for target in set(TARGETS) - set(targets):
        with pytest.raises(unjax.UnsupportedPrimitiveError):
            program.source(target)
    assert_lint_free(*(program.source(x) for x in targets if x != "c"))


@pytest.mark.parametrize("name", CASES)
def test_jax_output_has_the_same_types_in_either_mode(name):
    fn, args, _, x64 = CASES[name]
    with jax.enable_x64(x64):
        program, expected = unjax.trace(fn, *args), jax.eval_shape(fn, *args)
    for optimize, mode in [(True, x64), (False, x64), (True, True)]:
        with jax.enable_x64(mode):
            got = jax.eval_shape(saved_function(program, optimize=optimize), *args)
        for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
            assert (x.shape, x.weak_type) == (y.shape, y.weak_type)
            assert x.dtype == y.dtype or (y.weak_type and mode != x64)


@pytest.mark.parametrize("name", ["indexing.reads", "indexing.scalar_reads", "shape.moves"])
def test_idioms_keep_gradients_out_of_bounds_too(name):
    fn, args, *_ = CASES[name]

    def gradient(f):
        def total(x):
            results = jax.tree.leaves(f(x, *args[1:]))
            return sum(jnp.nansum(y * np.arange(y.size).reshape(y.shape)) for y in results)

        return jax.jit(jax.grad(total))(args[0])

    assert_same(gradient(saved_function(unjax.trace(fn, *args))), gradient(fn))


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_a_complex_convolution_is_as_accurate_as_its_result_type(target, x64):
    def convolve(x, k):
        return jax.lax.conv(x, k, (1,), "VALID", preferred_element_type=np.complex128)

    x = np.exp(1j * np.arange(24.0)).reshape(2, 2, 6).astype(np.complex64)
    exact = convolve(x.astype(np.complex128), x[..., :3].astype(np.complex128))
    assert_same(saved_function(unjax.trace(convolve, x, x[..., :3]), target)(x, x[..., :3]), exact)
