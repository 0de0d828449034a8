"""Runs one of JAX's own primitive test cases through unjax."""

import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import unjax
from tests.harness.tolerances import tolerance_for
from tests.harness.uniqueness import assert_equivalent, property_group
from tests.support import as_numpy, assert_same, for_target, saved_function


class Verdict(NamedTuple):
    # "match", "refused", "incomplete" (a text that lacks values), "untraceable" (by JAX) or "wrong"
    status: str
    detail: str = ""


def judge(case, target, text=False, rows=None):
    """With `rows` of arguments, the case is mapped over a batch of symbolic size."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _judge(case, target, text) if rows is None else _mapped(case, target, text, rows)
    except unjax.UnsupportedPrimitiveError as error:
        causes = {f"{problem.primitive}: {problem.cause}" for problem in error.problems}
        return Verdict("refused", "; ".join(sorted(causes)))
    except Exception as error:
        return Verdict("wrong", f"{type(error).__name__}: {' '.join(str(error).split())[:600]}")


def _read(fn, specs, text):
    """The program, or None for a text that lacks something, and its leading arguments."""
    if not text:
        return unjax.trace(fn, *specs), []
    closed = jax.make_jaxpr(fn)(*specs)
    try:
        printed = str(closed)
    except KeyError:
        return None, []
    program = unjax.parse(printed, jax_version=jax.__version__)
    is_whole = len(program.example_args()) <= len(closed.consts) + len(jax.tree.leaves(specs))
    return program if is_whole else None, list(closed.consts)


def _judge(case, target, text):
    program, consts = _read(case.fn, case.args, text)
    if program is None:
        return Verdict("incomplete")
    args = [*consts, *jax.tree.leaves(case.args)] if text else case.args
    got = saved_function(program, target)(*for_target(args, target))
    _compare(case, target, got, jax.jit(case.fn)(*case.args))
    return Verdict("match")


def _mapped(case, target, text, rows):
    (batch,) = jax.export.symbolic_shape("batch")
    mapped = jax.vmap(case.fn)
    try:
        stacked = jax.tree.map(lambda *xs: jnp.stack(xs), *rows)
        specs = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype), stacked
        )
        jax.make_jaxpr(mapped)(*specs)
        batches = [jax.tree.map(lambda x, n=n: x[:n], stacked) for n in (len(rows), 1)]
        expectations = [jax.jit(mapped)(*args) for args in batches]
    except Exception:
        return Verdict("untraceable")
    program, consts = _read(mapped, specs, text)
    if program is None:
        return Verdict("incomplete")
    function = saved_function(program, target)
    for args, expected in zip(batches, expectations):
        got = function(*for_target([*consts, *jax.tree.leaves(args)] if text else args, target))
        flat = [list(map(as_numpy, jax.tree.leaves(x))) for x in (args, got, expected)]
        assert [x.shape for x in flat[1]] == [x.shape for x in flat[2]]
        for row in range(len(flat[0][0])):
            one, *results = ([x[row] for x in arrays] for arrays in flat)
            _compare(case._replace(args=one), target, *results)
    return Verdict("match")


def _compare(case, target, got, expected):
    if target != "jax" and (group := property_group(case)):
        flat = [list(map(as_numpy, jax.tree.leaves(x))) for x in (case.args, got, expected)]
        return assert_equivalent(group, *flat)
    got, expected = jax.tree.leaves(got), jax.tree.leaves(expected)
    assert len(got) == len(expected)
    for x, y in zip(got, expected):
        assert_same(x, y, tolerance_for(case, np.dtype(as_numpy(y).dtype), target))
