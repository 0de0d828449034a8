"""Modules and other values that are no arrays, as arguments, as results and as the function."""

import dataclasses
import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import unjax
from tests.calling.ways import assert_refused, every_way, import_nnx, runner, when_saved
from tests.support import assert_lint_free, assert_same, every_target

X = np.float32([1, -2, 3, 0.5])
KEY = jax.random.key(0)


def apply(model, x):
    return model(x)


def arrays(tree):
    return eqx.filter(tree, eqx.is_array)


class Net(eqx.Module):
    mlp: eqx.nn.MLP
    drop: eqx.nn.Dropout
    gain: float = 2.0
    label: str = "net"

    def __call__(self, x, key):
        return self.drop(self.mlp(x), key=key) * self.gain


def net(seed=0, activation=jax.nn.relu):
    mlp = eqx.nn.MLP(4, 6, 8, 1, activation, key=jax.random.key(seed))
    return Net(mlp, eqx.nn.Dropout(0.5))


@every_way
@pytest.mark.parametrize("wrap", [lambda fn: fn, eqx.filter_jit], ids=["plain", "filter_jit"])
def test_an_equinox_module_is_an_argument(way, wrap):
    program = unjax.trace(wrap(lambda model, x, key: model(x, key)), net(), X, KEY)
    function = runner(program, way)
    assert_same(function(net(1), X, KEY), net(1)(X, KEY))
    assert_refused(function, way, r"model\.mlp\.activation is baked", net(0, jnp.tanh), X, KEY)
    inference = eqx.nn.inference_mode(net())
    assert_refused(function, way, r"model\.drop\.inference is baked in as False", inference, X, KEY)
    assert_refused(
        function, way, "gain is baked in as 2.0", dataclasses.replace(net(), gain=3), X, KEY
    )


@every_way
def test_an_equinox_training_step_can_be_fed_back(way):
    optimizer = optax.adam(0.1)

    @eqx.filter_jit
    def step(model, state, x, key):
        loss, grads = eqx.filter_value_and_grad(lambda m: (m(x, key) ** 2).sum())(model)
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state, loss

    ours = theirs = net(), optimizer.init(arrays(net()))
    program = unjax.trace(step, *ours, X, KEY)
    function = runner(program, way)
    for _ in range(3):
        (*ours, loss), (*theirs, expected) = function(*ours, X, KEY), step(*theirs, X, KEY)
        assert_same(loss, expected, 1e-4)
    assert_same(ours[0].mlp.layers[0].weight, theirs[0].mlp.layers[0].weight, 1e-4)
    if way.startswith("saved"):
        assert_lint_free(program.source(way.split()[1]))
    else:
        assert (ours[0].gain, ours[0].label, ours[0].mlp.activation) == (2.0, "net", jax.nn.relu)


class Spring(eqx.Module):
    stiffness: jax.Array
    damping: float


@every_way
def test_a_number_in_a_module_is_traced_where_that_means_the_same(way):
    def force(spring, x):
        return -spring.stiffness * x - (1 - spring.damping) * x

    function = runner(unjax.trace(force, Spring(X, 0.1), X), way)
    assert_same(function(Spring(X, 0.5), X), force(Spring(X, 0.5), X))


@every_target
def test_a_number_in_a_module_may_be_used_as_an_array(target):
    function = unjax.trace(lambda spring: spring.damping.astype(int), Spring(X, 0.1)).compile(
        target
    )
    assert function(Spring(X, 2.5)) == 2


@every_way
def test_a_number_that_a_filter_leaves_alone_is_baked_in(way):
    def decay(spring):
        return sum((x**2).sum() for x in jax.tree.leaves(arrays(spring)))

    function = runner(unjax.trace(decay, Spring(jnp.asarray(X), 10.0)), way)
    assert_same(function(Spring(jnp.asarray(X), 10.0)), (X**2).sum())


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Settings:
    rate: float
    steps: int


@every_way
def test_only_the_count_of_another_node_is_baked_in(way):
    def fn(settings, x):
        return jnp.tile(x, settings.steps) * settings.rate

    function = runner(unjax.trace(fn, Settings(0.5, 2), X), way)
    assert_same(function(Settings(3.0, 2), X), np.tile(X, 2) * 3)
    assert_refused(function, way, r"settings\.steps is baked in as 2", Settings(0.5, 3), X)


class Config:
    def __init__(self, power):
        self.power = power


@every_way
def test_strings_and_other_objects_are_baked_in(way):
    def fn(x, how, options, config, dtype):
        y = getattr(jnp, how)(x**config.power) * options["scale"]
        return options["then"](y).astype(dtype)

    config, options = Config(2), {"scale": 2.0, "then": jnp.sqrt}
    program = unjax.trace(fn, X, "max", options, config, jnp.float16)
    function, other = runner(program, way), options | {"scale": 4.0}
    assert_same(function(X, "max", other, Config(2), jnp.float16), np.float16(6))
    assert_same(function(X, options=other), np.float16(6))
    assert_refused(function, way, "how is baked in as 'max'", X, "min", options, config)
    assert_refused(function, way, r"options\['then'\] is baked", X, options=other | {"then": None})
    config.power = 3
    assert_refused(function, way, "config is baked in", X, "max", options, config)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (
            (2, {"flag": X[0], "rate": 1}),
            r"n = 2 must be static.*test_modules.py.*partial\(fn, n=2",
        ),
        ((None, {"flag": True, "rate": 1}), r"options\['flag'\] = True must be static"),
    ],
)
def test_a_number_that_must_be_static_is_named(args, message):
    def fn(unused, n, options):
        x = jnp.ones(n or 1) * options["rate"] + unused
        return -x if n is None and options["flag"] else x

    with pytest.raises(unjax.UnjaxError, match=message):
        unjax.trace(fn, 7, *args)


@every_target
def test_a_number_that_the_function_declares_static_is_baked_in(target):
    def repeat(x, n):
        return jnp.tile(x, n)

    jits = [eqx.filter_jit, lambda fn: functools.partial(jax.jit(fn, static_argnums=1))]
    for jit in jits:
        program = unjax.trace(jit(repeat), X, 2)
        assert "agrees" in str(program.check(X, 2, target=target))
        assert_refused(program.compile(target), target, "n is baked in as 2", X, 3)


@every_target
def test_example_arguments_have_the_static_parts(target):
    program = unjax.trace(lambda model, x, key: model(x, key), net(), X, KEY)
    model, x, key = program.example_args()
    assert_same(program.compile(target)(model, x, key), model(x, key))


@every_way
def test_a_module_is_the_function(way):
    assert_same(runner(unjax.trace(net(), X, KEY), way)(X, key=KEY), net()(X, KEY))


def nnx_model(seed):
    nnx = import_nnx()
    rngs = nnx.Rngs(seed)
    layers = nnx.Linear(4, 3, rngs=rngs), nnx.relu, nnx.Dropout(0.5, rngs=rngs)
    model = nnx.Sequential(*layers, nnx.Linear(3, 2, use_bias=False, rngs=rngs))
    model.eval()
    return nnx, model


@every_way
def test_an_nnx_module_is_taken_in_each_form_that_people_have(way):
    nnx, model = nnx_model(1)
    function, state = runner(unjax.trace(apply, nnx_model(0)[1], X), way), nnx.state(model)
    pure = nnx.to_pure_dict(state)
    restored = {"layers": {str(key): x for key, x in pure["layers"].items()}}
    for given in (model, state, pure, restored, tuple(jax.tree.leaves(model))):
        assert_same(function(given, X), model(X))
    assert_same(runner(unjax.trace(model, X), way)(X), model(X))
    del pure["layers"][0]["bias"]
    assert_refused(function, way, r"keys \['bias', 'kernel'\], not dict with the keys", pure, X)
    model.train()
    assert_refused(function, way, "is not the Dropout that was traced", model, X)


@every_way
def test_tokens_may_be_a_list(way):
    function = runner(unjax.trace(lambda tokens: tokens + 1, np.zeros((2, 2), np.int32)), way)
    assert_same(function([[1, 2], [3, 4]]), np.int32([[2, 3], [4, 5]]))


class Output(NamedTuple):
    logits: object
    count: object


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Encoded:
    output: object
    _private: object


@when_saved
def test_results_keep_their_fields_and_are_tuples(way):
    program = unjax.trace(lambda x: Encoded(Output(x * 2, x.sum()), x), X)
    result = runner(program, way)(X)
    (logits, count), private = result
    assert_same([result.output.logits, result.output.count], [X * 2, X.sum()])
    assert_same([logits, count, private], [X * 2, X.sum(), X])
    assert_lint_free(program.source(way.split()[1]))


@every_way
def test_a_string_is_a_result(way):
    result = runner(unjax.trace(lambda x: {"unit": "m", "value": x + 1}, X), way)(X)
    assert result["unit"] == "m"
    assert_same(result["value"], X + 1)


def test_a_result_that_source_cannot_hold_warns():
    program = unjax.trace(lambda x: (x, jnp.sin), X)
    assert program.compile("numpy")(X)[1] is jnp.sin
    with pytest.warns(unjax.UnjaxWarning, match=r"result\.1 is a \w+, which source cannot hold"):
        program.source("numpy")


@pytest.mark.parametrize("hide", [Config, lambda x: lambda: x, lambda x: Config({"a": [x]})])
def test_a_result_that_hides_arrays_is_refused(hide):
    with pytest.raises(unjax.UnjaxError, match="holds computed arrays, where JAX cannot see"):
        unjax.trace(lambda x: hide(x + 1), X)
