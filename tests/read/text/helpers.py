"""Reading and running printed jaxprs in tests."""

import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

import unjax
from tests.support import assert_same
from unjax.ir.printer import format_block
from unjax.read.text import read_text

PRINTED = Path(__file__).parent / "printed"


def quietly(function, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.UnjaxWarning)
        return function(*args, **options)


def run(text, *args, target="numpy", **options):
    program = quietly(unjax.parse, text, inputs=args, **options)
    return quietly(program.compile, target)(*args)


def assert_round_trip(fn, *args, missing=(), target="numpy"):
    """The text of `fn` gives what `fn` gives, once the values that it lacks are passed."""
    text = str(jax.make_jaxpr(fn)(*args))
    got = run(text, *missing, *args, target=target, jax_version=jax.__version__)
    assert_same(got, jax.jit(fn)(*args))


def meaning(text, **options):
    """What a text computes, without its names and places."""
    return format_block(read_text(text, **options).body)


def refusal(text, **options):
    with pytest.raises(unjax.UnjaxError) as raised:
        quietly(lambda: unjax.parse(text, **options).source("numpy"))
    return str(raised.value)


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)
