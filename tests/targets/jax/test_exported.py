"""A call of an exported function stays one in JAX output."""

import pickle
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import unjax
from tests.support import assert_lint_free, assert_same, import_file, on_targets, saved_function

X = np.float32([0.5, -1, 2])
ROWS = jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32)


class Pair(NamedTuple):  # JAX could not serialise it.
    first: object
    second: object


@jax.jit
def layer(pair, *, count):
    return {"y": jnp.sin(pair.first) * pair.second, "count": count + 1}


LAYER = export.export(layer, platforms=("cpu", "cuda"))(Pair(ROWS, ROWS), count=1)


def twice(x):
    first = LAYER.call(Pair(x, x * 2), count=3)
    return LAYER.call(Pair(first["y"], x), count=first["count"])["y"].sum()


def test_it_is_saved_once_beside_the_source_with_its_derivatives(tmp_path):
    program = unjax.trace(twice, ROWS)
    program.save(tmp_path / "twice.py")
    module = import_file(tmp_path / "twice.py")
    assert list(np.load(tmp_path / "twice.npz")) == ["LAYER_DATA"]
    assert module.LAYER.platforms == ("cpu", "cuda")

    def measures(fn):
        second = jax.grad(lambda x: jax.grad(fn)(x).sum())
        return jax.jit(lambda x: (fn(x[:2]), jax.grad(fn)(x), second(x)))(X)

    assert_same(measures(module.twice), measures(twice))
    assert_lint_free((tmp_path / "twice.py").read_text())
    namespace = {}
    exec(program.source(), namespace)
    assert_same(namespace["twice"](X), twice(X))


def test_it_needs_no_serialising_in_memory(monkeypatch):
    monkeypatch.setitem(sys.modules, "flatbuffers", None)
    program = unjax.trace(jax.value_and_grad(twice), X)
    program.check(X)
    with pytest.raises(unjax.UnsupportedPrimitiveError, match="pip install flatbuffers"):
        program.source()


def test_one_without_derivatives_is_kept_too():
    looped = jax.jit(lambda x, unused: lax.while_loop(lambda y: y[0] < 9, lambda y: y * 2, x))
    exported = export.export(looped)(X, X)
    for each in (exported, export.deserialize(exported.serialize())):
        program = unjax.trace(lambda x, each=each: each.call(x, x), X)
        assert_same(saved_function(program)(X), looped(X, X))
    assert_same(pickle.loads(pickle.dumps(program)).compile()(X), looped(X, X))


@on_targets("numpy", "c", "torch")
def test_other_targets_refuse_it_with_its_place(target):
    message = r"(?s)call_exported, at \S*test_exported.py:\d+.*'layer'.*Trace the original"
    with pytest.raises(unjax.UnsupportedPrimitiveError, match=message):
        unjax.trace(twice, X).source(target)
