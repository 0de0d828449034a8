"""Compiled C as function pointers, for other native code."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import LowLevelCallable
from scipy.integrate import quad

import unjax
from tests.support import assert_same

W = np.random.default_rng(0).normal(size=(300, 300)) / 20


def test_scipy_integrates_a_function_of_scalars(x64):
    def density(x, width):
        return jnp.tanh(W @ jnp.cos(W @ jnp.sin(W[0] * x))).sum() * jnp.exp(-((x / width) ** 2))

    compiled = unjax.trace(density, 0.0, 1.0).compile("c")
    native = LowLevelCallable(compiled.scalar_pointer)
    assert quad(native, -1, 2, args=(0.5,))[0] == pytest.approx(quad(density, -1, 2, (0.5,))[0])
    assert np.isnan(
        compiled.scalar_pointer(1, np.zeros(1).ctypes.data_as(compiled.scalar_pointer.argtypes[1]))
    )


def test_the_pointer_has_the_signature_of_the_header():
    def fn(x, gain, shift):
        return jnp.sort(x @ W.astype(np.float32)) * gain + shift

    x, out = np.ones(300, np.float32), np.empty(300, np.float32)
    compiled = unjax.trace(fn, x, 1.0, np.int8(0)).compile("c")
    workspace = np.empty(compiled.workspace_size, np.uint8)
    assert compiled.pointer(x.ctypes.data, 2.0, -3, out.ctypes.data, workspace.ctypes.data) == 0
    assert_same(out, fn(x, 2.0, -3), 1e-4)
    with pytest.raises(unjax.UnjaxError, match=r"from floats to one float.*f32\[300\]"):
        _ = compiled.scalar_pointer
