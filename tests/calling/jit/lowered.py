"""What XLA is given."""

import re

import jax

ARITHMETIC = {"add", "multiply", "divide", "sine", "exponential", "dot_general", "convolution"}


def calls_of_c(lowered):
    return lowered.as_text().count("custom_call @unjax_call")


def operations(lowered):
    return set(re.findall(r"= \"?(?:stablehlo|chlo)\.(\w+)", lowered.as_text()))


def run_as_c(fn, *args):
    """The results of `jax.jit(fn)`, in which XLA has no arithmetic to do."""
    lowered = jax.jit(fn).lower(*args)
    assert calls_of_c(lowered)
    assert not operations(lowered) & ARITHMETIC
    return lowered.compile()(*args)
