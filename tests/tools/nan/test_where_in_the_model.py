import os

import diffrax as dx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.ode import odeint

import unjax
from tests.tools.nan.test_find_nan import find, line_of
from unjax import progress


class Attention(nn.Module):
    def __call__(self, x, mask):
        return jax.nn.softmax(jnp.where(mask, x @ x.T, -jnp.inf)) @ x  # fault


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, mask):
        return x + Attention(name="attention")(x, mask)


class Model(nn.Module):
    @nn.compact
    def __call__(self, x, masks):
        for mask in masks:
            x = Block()(x, mask)
        return x


def test_gives_the_layer_and_the_stack_from_the_working_folder(monkeypatch):
    def loss(x, masks):
        return Model().apply({}, x, masks).sum()

    masks = np.ones((4, 2, 2), bool)
    masks[3, 1] = False
    monkeypatch.chdir(os.path.dirname(os.path.dirname(__file__)))
    found = find(jax.jit(jax.grad(loss)), jnp.ones((2, 3)), masks)
    assert found.layer == "Model / Block_3 / attention" and found.file == __file__
    calls = ["loss", "Model.__call__", "Block.__call__", "Attention.__call__"]
    assert [call.function for call in found.stack] == calls
    place = f" nan/test_where_in_the_model.py:{line_of(Attention)}"
    assert f"{place} in Attention.__call__" in str(found) and __file__ not in str(found)


def solution(field, k, **options):
    term = dx.ODETerm(field)
    return dx.diffeqsolve(term, dx.Heun(), 0.0, 3.0, 0.5, jnp.ones(2), args=k, **options).ys


def test_gives_the_line_and_the_arguments_under_a_backsolve_adjoint():
    def field(t, y, k):
        return -k * jnp.sqrt(jnp.maximum(y, 0.0))  # fault

    found = find(jax.grad(lambda k: solution(field, k, adjoint=dx.BacksolveAdjoint()).sum()), 2.0)
    assert (found.line, found.backward) == (line_of(field), True)
    assert found.called_with["t"] == 3 and (found.called_with["y"] <= 0).all()
    assert "field(t=3, y=[" in str(found) and "iteration" not in str(found)
    assert "where" not in found.cause + found.remedy


def test_gives_the_time_of_one_member_of_a_batch():
    def field(t, y, end):
        return jnp.log(end - t) * y

    found = find(jax.vmap(lambda end: solution(field, end)), jnp.array([9.0, 1.75, 9.0]))
    assert (found.called_with["t"], found.called_with["end"]) == (2, 1.75)
    assert "member 1 of the batch" in str(found)


def test_names_the_users_nan_that_has_only_misled_a_solver():
    def field(y, t, k):
        return -jnp.sqrt(k * k) * y  # fault

    found = find(jax.grad(lambda k: odeint(field, 1.0, jnp.array([0.0, 2.0]), k, mxstep=9)[1]), 0.0)
    assert f":{line_of(field)}, reaches no result" in dict(found.details)["note"]


def test_shows_how_far_it_is(monkeypatch):
    shown = []

    def look(x):
        shown.extend(step() for step in progress._work.steps if callable(step))
        return x

    def fn(x):
        return lax.map(lambda x: jax.pure_callback(look, x, jnp.sqrt(x)), x)

    assert find(fn, jnp.array([1.0, -1.0])).primitive == "sqrt"
    assert (
        shown[-1].startswith("4 equations run, now at ") and os.path.basename(__file__) in shown[0]
    )


def test_a_solver_that_gives_up_names_the_users_nan():
    def field(t, y, k):
        return jnp.log(k - t) * y  # fault

    controller = dx.PIDController(1e-2, 1e-2)
    with pytest.raises(unjax.UnjaxError, match=rf"came from log at .*:{line_of(field)}\."):
        find(lambda k: solution(field, k, stepsize_controller=controller, max_steps=9), 0.2)
