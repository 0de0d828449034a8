import os

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import unjax
from unjax.analysis.places import Layers, call_stack, shown_path

X = jnp.ones(3)


def routes(block, around=()):
    for eqn in block.eqns:
        yield (*around, eqn)
        for inner in eqn.blocks():
            yield from routes(inner, (*around, eqn))


def layers(function, op):
    """Those of the equations of one operation, in order."""
    body = unjax.trace(function, X)._loaded.function().body
    known = Layers(body)
    return [" / ".join(known.of(route)) for route in routes(body) if route[-1].op == op]


def attention(x):
    return jnp.sin(x)


def block(x):
    with jax.named_scope("mix"):
        x = attention(x) + x
    return x * x


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint])
def test_functions_and_scopes_have_the_same_numbers_in_both_passes(wrap):
    wrapped = wrap(block)

    def loss(x):
        for _ in range(3):
            x = wrapped(x)
        return x.sum()

    expected = [f"block_{n} / mix / attention" for n in range(3)]
    assert layers(loss, "sin") == expected
    backward = [x for x in layers(jax.grad(loss), "mul") if x.endswith("attention")]
    assert backward == expected[::-1]


def test_linen_modules_have_the_names_of_their_scopes():
    class Block(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(3, name="up")(x)

    class Model(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = Block()(x)
            return Block()(x)

    params = Model().init(jax.random.key(0), X)
    found = layers(lambda x: Model().apply(params, x), "dot_general")
    assert found == ["Model / Block_0 / up", "Model / Block_1 / up"]


def test_other_modules_have_the_names_of_their_attributes_or_classes():
    class Block(eqx.Module):
        up: eqx.nn.Linear

        def __call__(self, x):
            return self.up(x)

    blocks = [Block(eqx.nn.Linear(3, 3, key=jax.random.key(n))) for n in range(2)]

    def model(x):
        for each in blocks:
            x = eqx.filter_jit(each)(x)
        return x

    assert layers(model, "dot_general") == ["Block_0 / up", "Block_1 / up"]


def test_the_stack_has_the_users_calls_through_a_loop(monkeypatch):
    def step(x, _):
        return block(x), None

    def model(x):
        return jax.lax.scan(step, x, length=2)[0]

    body = unjax.trace(model, X)._loaded.function().body
    stack = call_stack(next(route for route in routes(body) if route[-1].op == "sin"))
    assert [call.function for call in stack] == ["model", "step", "block", "attention"]
    monkeypatch.chdir(os.path.dirname(__file__))
    assert stack[-1].place == f"test_places.py:{attention.__code__.co_firstlineno + 1}"
    assert shown_path(nn.__file__) == os.path.join("flax", "linen", "__init__.py")
