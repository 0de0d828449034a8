"""Runs one of JAX's own primitive test cases through unjax."""

import warnings
from typing import NamedTuple

import jax
import numpy as np

import unjax
from tests.harness.tolerances import tolerance_for
from tests.harness.uniqueness import assert_equivalent, property_group
from tests.support import as_numpy, assert_same, for_target, saved_function


class Verdict(NamedTuple):
    status: str  # "match", "refused", "incomplete" (a text that lacks values), or "wrong"
    detail: str = ""


def judge(case, target, text=False):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _judge(case, target, text)
    except unjax.UnsupportedPrimitiveError as error:
        causes = {f"{problem.primitive}: {problem.cause}" for problem in error.problems}
        return Verdict("refused", "; ".join(sorted(causes)))
    except Exception as error:
        return Verdict("wrong", f"{type(error).__name__}: {' '.join(str(error).split())[:600]}")


def _judge(case, target, text):
    args = case.args
    if text:
        closed = jax.make_jaxpr(case.fn)(*args)
        args = [*closed.consts, *jax.tree.leaves(args)]
        try:
            printed = str(closed)
        except KeyError:
            return Verdict("incomplete", "JAX cannot print it")
        program = unjax.parse(printed, jax_version=jax.__version__)
        if len(program.example_args()) > len(args):
            return Verdict("incomplete")
    else:
        program = unjax.trace(case.fn, *args)
    got = saved_function(program, target)(*for_target(args, target))
    expected = jax.jit(case.fn)(*case.args)
    if target != "jax" and (group := property_group(case)):
        flat = [list(map(as_numpy, jax.tree.leaves(x))) for x in (case.args, got, expected)]
        assert_equivalent(group, *flat)
        return Verdict("match")
    got, expected = jax.tree.leaves(got), jax.tree.leaves(expected)
    assert len(got) == len(expected)
    for x, y in zip(got, expected):
        assert_same(x, y, tolerance_for(case, np.dtype(as_numpy(y).dtype), target))
    return Verdict("match")
