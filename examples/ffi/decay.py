"""Decompiles a function that calls C++ through `jax.ffi`, and differentiates the output.

Run it as `python examples/ffi/decay.py`. It needs a C++ compiler.
"""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import unjax

RATE = 0.75


def register_target():
    """The output names the target, so whoever runs it must register the target too."""
    source = Path(__file__).with_suffix(".cc")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libdecay.so")
        flags = ["-std=c++17", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", path], check=True)
        library = ctypes.CDLL(path)
    jax.ffi.register_ffi_target("decaying_sum", jax.ffi.pycapsule(library.decaying_sum))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def decaying_sum(x, backward):
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    call = jax.ffi.ffi_call("decaying_sum", result, vmap_method="expand_dims")
    return call(x, rate=np.float32(RATE), backward=backward)


# The sum is linear, and its transpose is the same sum from the other end.
decaying_sum.defvjp(
    lambda x, backward: (decaying_sum(x, backward), None),
    lambda backward, _, g: (decaying_sum(g, not backward),),
)


def loudness(signal):
    envelope = decaying_sum(signal**2, False)
    return jnp.log1p(envelope).mean()


def main():
    register_target()
    signal = np.random.default_rng(0).standard_normal((2, 16), np.float32)
    program = unjax.trace(loudness, signal)
    print(program.source())
    value, gradient = jax.value_and_grad(program.compile())(signal)
    print(f"loudness {value:.4f}, gradient norm {jnp.linalg.norm(gradient):.4f}")
    return signal, value, gradient


if __name__ == "__main__":
    main()
