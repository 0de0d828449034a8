"""A function that changes its arguments: compiled, it does too; saved, it returns the new state."""

import collections
import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import unjax
from tests.calling.ways import assert_refused, every_way, import_nnx, runner, when_saved
from tests.support import assert_lint_free, assert_same, every_target
from unjax.check import MismatchError
from unjax.check.subjects import Subject

X = np.random.default_rng(0).normal(size=(16, 4)).astype(np.float32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Counter:
    total: object
    step: object
    mode: str = dataclasses.field(default="train", metadata={"static": True})


def counter():
    return Counter(jnp.zeros(4), jnp.ones(4))


def accumulate(counter, x):
    counter.total = counter.total + counter.step * x.sum(0)
    return counter.total.max()


@every_target
def test_an_attribute_is_updated(target):
    function, ours, theirs = (
        unjax.trace(accumulate, counter(), X).compile(target),
        counter(),
        counter(),
    )
    step = ours.step
    for _ in range(3):
        assert_same(function(ours, X), accumulate(theirs, X))
    assert_same(ours, theirs)
    assert isinstance(ours.total, jax.Array) and ours.step is step
    with pytest.raises(unjax.UnjaxError, match="counter is changed in place"):
        function({"total": ours.total, "step": step}, X)


@when_saved
def test_saved_source_returns_the_new_state(way):
    program = unjax.trace(accumulate, counter(), X)
    function, state, theirs = runner(program, way), counter(), counter()
    for _ in range(3):
        result, state = function(state, X)
        assert_same(result, accumulate(theirs, X))
    assert_same(state, {"total": theirs.total, "step": theirs.step})
    assert "result, counter = accumulate(...)" in function.__doc__
    assert_lint_free(program.source(way.split()[1]))


def test_c_has_a_result_for_each_changed_array_alone():
    source = unjax.trace(accumulate, counter(), X).source("c")
    assert "float *out, float *new_counter_total," in " ".join(source.split())
    assert "new_counter_step" not in source


def test_check_compares_the_state_and_changes_nothing(monkeypatch):
    program, given = unjax.trace(accumulate, counter(), X), counter()
    assert "1 array of state" in str(program.check(given, X, target="numpy"))
    assert_same(given, counter())
    got = Subject.got
    monkeypatch.setattr(Subject, "got", lambda *x: [*got(*x)[:-1], got(*x)[-1] + 1])
    with pytest.raises(MismatchError, match=r"new counter\['total'\]"):
        program.check(given, X, target="numpy")


def rebind(state, x):
    state["previous"], state["mean"] = x, state["mean"] + x.mean()


def swap(state, x):
    state["mean"], state["previous"] = state["previous"], state["mean"]
    return x


def add_and_remove(state, x):
    state["loss"] = (state.pop("mean") * x).sum()


def shift(state, x):
    state["history"].append({"x": x * 2})
    return state["history"].pop(0)["x"]


def grow(state, x):
    state["history"] += [x + 1, "end"]


def deep(state, x):
    state["history"][1]["x"] = (x, state["mean"] + 1)


def plain_state():
    return {"mean": X[0], "previous": X[1], "history": [{"x": X[2]}, {"x": X[3]}]}


@every_target
@pytest.mark.parametrize("fn", [rebind, swap, add_and_remove, shift, grow, deep])
def test_dictionaries_and_lists_change_as_in_the_original(fn, target):
    ours, theirs = plain_state(), plain_state()
    history = ours["history"]
    assert_same(unjax.trace(fn, plain_state(), X[4]).compile(target)(ours, X[4]), fn(theirs, X[4]))
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    assert list(ours) == list(theirs) and ours["history"] is history
    assert_same(*(eqx.filter(x, lambda leaf: not isinstance(leaf, str)) for x in (ours, theirs)))


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
def test_a_dictionary_may_have_any_keys(kind):
    def fn(table):
        table[0, 1]["sum"] += table[0, 0]
        table[1, 1] = table.pop((0, 0)) * 2

    ours, theirs = (kind({(0, 1): {"sum": jnp.ones(4)}, (0, 0): X[0]}) for _ in range(2))
    unjax.trace(fn, ours).compile("numpy")(ours)
    fn(theirs)
    assert ours.keys() == theirs.keys()
    assert_same(ours, theirs)


@when_saved
@pytest.mark.parametrize("fn", [rebind, add_and_remove, deep])
def test_a_function_with_no_result_returns_only_its_state(fn, way):
    expected = plain_state()
    fn(expected, X[4])
    assert_same(runner(unjax.trace(fn, plain_state(), X[4]), way)(plain_state(), X[4]), expected)


@every_way
def test_a_function_that_returns_its_state_keeps_its_result(way):
    def fn(metrics, x):
        metrics["sum"] = x.sum()
        return metrics

    assert_same(runner(unjax.trace(fn, {"n": X}, X), way)({"n": X}, X), fn({"n": X}, X))


@every_way
def test_under_jit_a_dictionary_is_a_value(way):
    state = plain_state()
    assert_same(runner(unjax.trace(jax.jit(swap), state, X[4]), way)(state, X[4]), X[4])
    assert_same(state, plain_state())


def test_two_changed_objects_must_be_two():
    def both(first, second):
        return accumulate(first, X) + accumulate(second, X)

    one = counter()
    function = unjax.trace(both, counter(), counter()).compile("numpy")
    assert_refused(function, "numpy", "were two objects", one, one)
    function, theirs = unjax.trace(both, one, one).compile("numpy"), counter()
    assert_same([function(one, one), one], [both(theirs, theirs), theirs])
    assert_refused(function, "numpy", "second and first must be one object", one, counter())


@every_way
def test_one_object_may_be_the_example_of_two_arguments(way):
    one = counter()
    function = runner(unjax.trace(lambda a, b: a.step - b.step, one, one), way)
    assert_same(function(one, Counter(X[0], X[1])), 1 - X[1])


def test_a_change_of_static_data_is_refused():
    def fn(counter):
        counter.mode = "eval"

    with pytest.raises(unjax.UnjaxError, match=r"changes counter, a Counter, .* its static data"):
        unjax.trace(fn, counter())


def test_a_change_outside_of_the_arguments_is_refused():
    held, log, total = counter(), [], 0.0

    def rebinding(x):
        nonlocal total
        total += x.sum()

    for fn, place in [
        (lambda x: accumulate(held, x), "held.total"),
        (lambda x: log.append(x), "log.0"),
        (rebinding, "total"),
    ]:
        with pytest.raises(unjax.UnjaxError, match=f"changes {place}, which is not among its"):
            unjax.trace(fn, X)


@every_way
def test_an_array_that_only_passes_through_a_jit_is_no_state(way):
    def through(update):
        def fn(counter, x):
            inner = jax.jit(jax.checkpoint(lambda total, step: (update(total), step)))
            counter.total, counter.step = inner(counter.total, counter.step)
            return x

        return unjax.trace(fn, counter(), X)

    assert_same(runner(through(lambda total: total), way)(counter(), X), X)
    assert "1 array of state" in str(through(jnp.cos).check(target=way.split()[-1]))


@every_target
def test_equinox_state_is_a_value(target):
    norm = eqx.nn.make_with_state(eqx.nn.BatchNorm)(4, "batch", mode="batch")

    def fn(model, state, x):
        return jax.vmap(model, (0, None), (0, None), "batch")(x, state)

    function = unjax.trace(fn, *norm, X).compile(target)
    _, state = function(*norm, X)
    got = function(norm[0], state, X)
    assert_same(got, fn(norm[0], fn(*norm, X)[1], X), 1e-4)


def training(tied=False):
    nnx = import_nnx()

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.layers = nnx.List([nnx.Linear(4, 4, use_bias=False, rngs=rngs) for _ in range(2)])
            self.norm, self.drop = nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
            if tied:
                self.layers[1].kernel = self.layers[0].kernel

        def __call__(self, x):
            return self.layers[1](self.drop(self.norm(self.layers[0](x))))

    @nnx.jit
    def train_step(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda model: ((model(x) - 1) ** 2).mean())(model)
        optimizer.update(model, grads)
        return loss

    def create():
        model = Net(nnx.Rngs(0))
        return model, nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)

    return nnx, train_step, create


@every_way
@pytest.mark.parametrize("tied", [False, True])
def test_an_nnx_training_step_follows_the_original(way, tied):
    if tied and way == "saved torch":
        pytest.skip("a copy of the model with its keys as data has no tied weights")
    nnx, train_step, create = training(tied)
    function, ours, theirs = runner(unjax.trace(train_step, *create(), X), way), create(), create()
    state = ours
    for _ in range(4):
        if way.startswith("saved"):
            loss, *state = function(*state, X)
        else:
            loss = function(*ours, X)
        assert_same(loss, train_step(*theirs, X), 1e-4)
    if way.startswith("saved"):
        for node, new in zip(ours, state):
            nnx.update(node, new)
    assert_same(nnx.state(ours), nnx.state(theirs), 1e-4)
    if tied:
        ours[0].layers[1].kernel = nnx.Param(X[:4])
        assert_refused(function, way, "must be one object", *ours, X)


@every_target
def test_check_passes_on_a_gradient_that_is_all_rounding(target):
    nnx, train_step, _ = training()
    rngs, x = nnx.Rngs(0), np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32)
    model = nnx.Sequential(nnx.Linear(4, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), jnp.tanh)
    args = model, nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param), x
    assert "arrays of state" in str(unjax.trace(train_step, *args).check(*args, target=target))


@every_target
def test_a_new_key_is_typed_again(target):
    nnx = import_nnx()

    def advance(key):
        key[...] = jax.random.split(key[...])[0]

    ours, theirs = (nnx.Variable(jax.random.key(0)) for _ in range(2))
    unjax.trace(advance, ours).compile(target)(ours)
    advance(theirs)
    assert ours[...] == theirs[...]


def test_what_nnx_cannot_keep_is_refused():
    nnx, _, create = training()
    model, _ = create()
    with pytest.raises(unjax.UnjaxError, match=r"changes model, a Net, .*\['seen'\] is new"):
        unjax.trace(lambda model, x: setattr(model, "seen", nnx.Intermediate(x)), model, X)
    with pytest.raises(unjax.UnjaxError, match=r"a module that it holds.*model\.eval\(\)"):
        unjax.trace(model, X)
