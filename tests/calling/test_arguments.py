"""One argument policy: each case runs on every target, compiled, saved and through `check`."""

import collections
import dataclasses
import functools
import subprocess
import sys
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.core import FrozenDict
from flax.training.train_state import TrainState
from jax.tree_util import Partial

import unjax
from tests.calling.ways import (
    WAYS,
    assert_refused,
    every_way,
    import_nnx,
    runner,
    ways_for_any_value,
)
from tests.support import ROOT, assert_lint_free, assert_same, every_target, saved_function

X = np.float32([1, 2, 3])


def zeros(dtype, *shape):
    return np.zeros(shape, dtype)


def double(p):
    return p["w"] + p["w"]


# For each traced array: values that are taken, values of the wrong type, and values out of range.
LEAVES = {
    "float32[2]": (
        zeros("float32", 2),
        [[1.5, 2], (1, 2), np.float64([0.1, 1e30]), np.arange(2), np.float16([1, 2]), X[:2] > 1],
        [X, 1.0, zeros("float32", 2, 1), np.complex64([1, 2]), None, [[1.0], [1.0, 2.0]]],
        [],
    ),
    "float32[]": (zeros("float32"), [1.5, 2, True, np.float64(0.1), jnp.int32(3)], [1j, X], []),
    "complex64[]": (zeros("complex64"), [1j, 2.0, 3, np.complex128(0.1j)], [X], []),
    "bool[2]": (zeros(bool, 2), [[True, False]], [np.arange(2), X[:2]], []),
    "uint8[2]": (
        zeros("uint8", 2),
        [[1, 100], np.int64([0, 127]), jnp.int32([3, 4]), X[:2] > 1, np.array([1, 2], ">i4")],
        [X[:2], ["1", "2"], [1, 2.5]],
        [np.int64([300, 1]), [-1, 0], jnp.int32([256, 0]), np.uint16([1, 256])],
    ),
    "uint8[]": (np.uint8(0), [100, True, jnp.asarray(5)], [1.0, "1"], [300, -1, jnp.asarray(300)]),
    "int32[1]": (
        zeros("int32", 1),
        [np.int64([-(2**30)]), np.uint32([5]), np.int8([-3])],
        [np.float64([1])],
        [np.int64([2**31]), np.uint32([2**31]), np.int64([2**32]), np.uint64([2**64 - 1])],
    ),
    "uint32[]": (np.uint32(0), [2**31 + 5], [], [-1, 2**32, 2**70]),
    "int4[1]": (zeros(jnp.int4, 1), [[3]], [[0.5]], [[8], np.int8([-9])]),
    "float16[]": (np.float16(0), [0.1, 3, np.float32(np.inf), np.nan], [1j], [1e6, 70_000]),
    "bfloat16[1]": (zeros(jnp.bfloat16, 1), [[0.1], X[:1], np.int64([2**40])], [[1j]], [[1e300]]),
}


@ways_for_any_value
@pytest.mark.parametrize("name", LEAVES)
def test_an_array_is_converted_or_refused(name, way):
    if (name, way) == ("int4[1]", "torch"):
        pytest.skip("PyTorch has no int4")
    traced, taken, wrong, too_large = LEAVES[name]
    function = runner(unjax.trace(double, {"w": traced}), way)
    for value in taken:
        expected = jax.jit(double)({"w": np.asarray(value).astype(traced.dtype)})
        assert_same(function({"w": value}), expected, tolerance=0)
    message = r"p\['w'\]: expected " + name.replace("[", r"\[")
    for value in wrong:
        assert_refused(function, way, message, {"w": value})
    for value in too_large:
        assert_refused(function, way, message + ".* range", {"w": value}, error=OverflowError)


@pytest.mark.parametrize("name", LEAVES)
def test_check_has_the_same_policy(name):
    traced, taken, wrong, too_large = LEAVES[name]
    program = unjax.trace(double, {"w": traced})
    assert "agrees" in str(program.check({"w": taken[0]}, target="numpy"))
    for value in wrong + too_large:
        with pytest.raises(unjax.UnjaxError, match=r"p\['w'\]: expected"):
            program.check({"w": value}, target="numpy")


@every_way
def test_a_narrower_array_is_widened_for_a_64_bit_program(way):
    with jax.enable_x64(True):
        program = unjax.trace(lambda x, n: x * n, np.float64([1]), np.int64(1))
    got = runner(program, way)(np.float32([0.1]), 2**40)
    assert_same(got, np.float64(np.float32([0.1])) * 2**40, tolerance=0)


@ways_for_any_value
def test_a_key_is_taken_typed_or_as_its_data(way):
    key = jax.random.key(1, impl="rbg")
    function = runner(unjax.trace(lambda key: jax.random.key_data(key) + 1, key), way)
    data = jax.random.key_data(key)
    assert_same([function(key), function(np.asarray(data))], [data + 1] * 2)
    for wrong in (jax.random.key(1, impl="unsafe_rbg"), jax.random.split(key), data[:2], 1):
        assert_refused(function, way, "key: expected", wrong)


@every_way
def test_the_gradient_of_an_integer_is_taken(way):
    nothing = np.zeros(3, jax.dtypes.float0)
    assert_same(runner(unjax.trace(lambda _, x: x * 2, nothing, X), way)(nothing, X), X * 2)


@pytest.mark.parametrize("way", [way for way in WAYS if way not in ("saved jax", "saved torch")])
def test_an_array_for_a_reference_is_changed_in_place(way):
    def bump(total):
        total[...] += 1

    function, total = runner(unjax.trace(bump, jax.new_ref(jnp.zeros(3))), way), X.copy()
    function(total)
    assert_same(total, X + 1)
    for wrong in (np.zeros(3), np.broadcast_to(X, 3)):
        assert_refused(function, way, "total is changed in place", wrong)


def test_saved_jax_can_still_be_transformed_and_lowered():
    program = unjax.trace(lambda x, i: x[i].sum(), X, np.int32([0, 2]))
    function = saved_function(program)
    assert_same(jax.jit(jax.grad(function))(X, [0, 0]), np.float32([2, 0, 0]))
    assert_same(jax.vmap(function, (None, 0))(X, np.int32([[0, 1], [2, 2]])), np.float32([3, 6]))
    assert "gather" in function.lower(X, np.int32([0, 1])).as_text()
    with pytest.raises(TypeError, match=r"i: expected int32\[2\], got uint32"):
        jax.jit(function)(X, np.uint32([0, 1]))
    assert_lint_free(program.source())


@every_way
def test_a_parameter_named_underscore_keeps_its_value(way):
    def fn(_, unused):
        return jax.lax.scan(lambda total, x: (total + x, total), 0.0, _)[1] + _

    assert_same(runner(unjax.trace(fn, X, X), way)(X, X * 10), fn(X, X))


@every_way
def test_a_wrong_container_is_named(way):
    def fn(p):
        return p["w"] + p["b"][0]

    function = runner(unjax.trace(fn, {"w": X, "b": [X], "mask": None}), way)
    for kind in (dict, collections.OrderedDict, FrozenDict):
        assert_same(function(kind({"mask": None, "b": (X,), "w": X})), X * 2)
    for wrong, message in [
        ({"w": X, "c": [X], "mask": None}, r"p must be .* keys \['b', 'mask', 'w'\], not dict"),
        ({"w": X, "b": [X, X], "mask": None}, r"p\['b'\] must be a container of 1, not \w+ of 2"),
        ({"w": X, "b": X[None], "mask": None}, r"p\['b'\] must be a container"),
        ({"w": X, "b": [X], "mask": X}, r"p\['mask'\] must be None"),
        ((X, None, X), "p must be a container"),
    ]:
        assert_refused(function, way, message, wrong)


class Normal(NamedTuple):
    loc: float
    scale: float

    def spread(self):
        return self.scale**2 + self.loc


class Laplace(NamedTuple):
    loc: float
    scale: float

    def spread(self):
        return 2 * self.scale**2 + self.loc


@every_way
def test_a_named_tuple_is_read_by_field(way):
    function = runner(unjax.trace(lambda d: d.spread(), Normal(1.0, 5.0)), way)
    swapped = collections.namedtuple("Swapped", "scale loc")(5.0, 1.0)
    for given in (Normal(1.0, 5.0), swapped, (1.0, 5.0), {"scale": 5.0, "loc": 1.0}):
        assert float(function(given)) == 26
    other = collections.namedtuple("Other", "loc rate")(1.0, 5.0)
    assert_refused(function, way, r"d must be a container with the keys \['loc', 'scale'\]", other)
    assert_refused(function, way, "d must be a Normal", Laplace(1.0, 5.0))
    assert_refused(function, way, r"d\.scale: expected", Normal(1.0, X))


@functools.partial(jax.tree_util.register_dataclass, data_fields=["w"], meta_fields=["setting"])
@dataclasses.dataclass
class Model:
    w: object
    setting: object


@functools.partial(jax.tree_util.register_dataclass, data_fields=["w"], meta_fields=["setting"])
@dataclasses.dataclass
class OtherModel(Model):
    pass


class Config:
    """It has neither equality nor a text of its own."""

    def __init__(self, depth):
        self.depth = depth


def scaled_by(factor):
    return lambda x: x * factor


# Each makes the static data afresh, from 0 as it is traced or from 1 as something else.
SETTINGS = {
    "number": lambda i: 2 + i,
    "flag": lambda i: ("train", bool(i)),
    "set": lambda i: frozenset({"a", "b", "c", str(i)}),
    "dtype": lambda i: (jnp.float32, jnp.bfloat16)[i],
    "function": lambda i: (jax.nn.relu, jnp.tanh)[i],
    "lambda": lambda i: (lambda x: x + 1, lambda x: x - 1)[i],
    "closure": scaled_by,
    "partial": lambda i: functools.partial(jnp.roll, shift=i),
    "object": Config,
    "optimiser": lambda i: optax.adam(10.0**-i),
}


def statics(i):
    return {name: Model(X, make(int(name == i))) for name, make in SETTINGS.items()}


def total(models):
    return sum(model.w for model in models.values())


@every_way
def test_other_static_data_is_refused(way):
    function = runner(unjax.trace(total, statics(None)), way)
    assert_same(function(statics(None)), X * len(SETTINGS))
    for name in SETTINGS:
        assert_refused(function, way, rf"models\['{name}'\] .* static data differs", statics(name))
    another_class = statics(None) | {"number": OtherModel(X, 2)}
    assert_refused(function, way, "must be a Model .* not OtherModel", another_class)


def test_static_data_is_recognised_in_another_process(tmp_path):
    program = unjax.trace(total, statics(None))
    program.save(tmp_path / "saved.py", "numpy")
    script = (
        f"import sys; sys.path += [{str(tmp_path)!r}]; import saved; "
        "import tests.calling.test_arguments as t; print(saved.total(t.statics(None)))"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout == "[10. 20. 30.]\n", run.stderr
    assert_lint_free(program.source("numpy"), program.source("jax"))


@every_way
def test_another_partial_is_refused(way):
    function = runner(unjax.trace(lambda f, x: f(x), Partial(jnp.add, X), X), way)
    assert_same(function(Partial(jnp.add, X * 2), X), X * 3)
    assert_refused(function, way, "f is not the Partial", Partial(jnp.multiply, X), X)


@every_way
def test_an_argument_with_no_arrays_is_checked_too(way):
    function = runner(unjax.trace(lambda m, x: x**m.setting, Model(None, 2), X), way)
    assert_same(function(Model(None, 2), X), X**2)
    assert_refused(function, way, "static data differs", Model(None, 3), X)


@every_target
def test_check_refuses_other_static_data(target):
    program = unjax.trace(lambda m: m.w**m.setting, Model(X, 2))
    with pytest.raises(unjax.UnjaxError, match="static data differs"):
        program.check(Model(X, 3), target=target)


def test_a_function_that_was_defined_anew_is_another_one():
    def define(body):
        exec(f"def activation(x): return {body}", namespace := {})
        return namespace["activation"]

    function = unjax.trace(lambda m: m.setting(m.w), Model(X, define("x"))).compile("numpy")
    assert_refused(function, "numpy", "static data differs", Model(X, define("-x")))


@every_way
def test_a_module_in_another_mode_is_refused(way):
    nnx = import_nnx()

    def apply(graph, state, x):
        return nnx.merge(graph, state, copy=True)(x[:, None])

    function = runner(unjax.trace(apply, *nnx.split(nnx.BatchNorm(1, rngs=nnx.Rngs(0))), X), way)
    model = nnx.BatchNorm(1, rngs=nnx.Rngs(1))
    assert_same(function(*nnx.split(model), X), apply(*nnx.split(model), X))
    model.eval()
    assert_refused(function, way, "graph is not the GraphDef", *nnx.split(model), X)


@every_way
def test_a_train_state_can_be_fed_back(way):
    def create():
        return TrainState.create(apply_fn=jnp.dot, params={"w": X}, tx=optax.adam(0.1))

    def step(state):
        return state.apply_gradients(grads=state.params)

    function = runner(unjax.trace(step, create()), way)
    assert_same(function(function(create())), jax.jit(step)(step(create())))


def affine(x, scale=2.0, shift=0.0):
    return x * scale + shift


@pytest.fixture
def _no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


@every_way
@pytest.mark.usefixtures("_no_warnings")
def test_the_originals_call_works_after_a_default_was_left_out(way):
    function = runner(unjax.trace(affine, X, shift=1.0), way)
    calls = [function(X, 2.0, 5.0), function(X, scale=2.0, shift=5.0), function(X, shift=5.0)]
    assert_same(calls, [affine(X, shift=5.0)] * 3)
    assert_refused(function, way, "scale is baked in as 2.0", X, 3.0, 5.0)
    assert_refused(function, way, "scale is baked in", X, scale=X)
    assert_refused(function, way, "fits neither", X, 2.0, 5.0, 1.0)


@functools.partial(jax.jit, static_argnames=("n", "activation", "mode"))
def power(x, n, activation, y=0.0, *, mode="fast"):
    return activation(x**n) + y


@every_way
@pytest.mark.usefixtures("_no_warnings")
def test_the_originals_call_works_with_static_arguments(way):
    program = unjax.trace(power, X, 2, jnp.sin, 1.0, mode="slow")
    function = runner(program, way)
    calls = [
        function(X, 2, jnp.sin, 5.0, mode="slow"),
        function(X, activation=jnp.sin, n=2, y=5.0),
        function(X, 5.0),
    ]
    assert_same(calls, [power(X, 2, jnp.sin, 5.0)] * 3)
    assert_refused(function, way, "n is baked in as 2", X, 3, jnp.sin, 5.0)
    assert_refused(function, way, "activation is baked in", X, 2, jnp.cos, 5.0)
    assert_refused(function, way, "mode is baked in as 'slow'", X, y=5.0, mode="fast")
    assert_lint_free(program.source("numpy"), program.source("jax"))


@every_way
def test_the_short_call_warns_where_the_original_reads_it_otherwise(way):
    jitted = jax.jit(lambda x, n=2, y=0.0: x**n + y, static_argnums=1)
    function = runner(unjax.trace(jitted, X, 2, 0.0), way)
    with pytest.warns(UserWarning, match="argument 2 is taken as `y`, .* as `n`") as caught:
        assert_same(function(X, 3), X**2 + 3)
    caller = runner.__code__.co_filename if way == "saved torch" else __file__
    assert [warning.filename for warning in caught] == [caller]


@every_target
def test_compile_and_check_take_the_full_call(target):
    program = unjax.trace(affine, X, shift=1.0)
    assert "agrees" in str(program.check(X, 2.0, 5.0, target=target))
    with pytest.raises(unjax.UnjaxError, match="scale is baked in"):
        program.check(X, 3.0, 5.0, target=target)
    with pytest.warns(unjax.UnjaxWarning, match="taken as `shift`"):
        assert_same(program.compile(target)(X, 5.0), affine(X, shift=5.0))
    assert_same(unjax.trace(affine, X).compile(target)(X, 2.0, shift=0), affine(X))


def test_static_arguments_among_starred_ones():
    jitted = jax.jit(lambda *args: args[0] ** args[1] - args[2], static_argnums=1)
    function = unjax.trace(jitted, X, 2, X).compile("numpy")
    assert_same(function(X, 2, X * 3), jitted(X, 2, X * 3))
    assert_refused(function, "numpy", "argument 2 is baked in", X, 3, X)
