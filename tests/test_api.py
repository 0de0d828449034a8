"""Signatures, containers, constants and files."""

import collections
import concurrent.futures
import dataclasses
import inspect
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive

import unjax
from tests.cases import normal
from tests.support import (
    as_numpy,
    assert_lint_free,
    assert_matches,
    assert_same,
    every_target,
    import_file,
    python_targets,
    saved_function,
)

Point = collections.namedtuple("Point", "x y")


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: jax.Array
    bias: jax.Array


def model(layer, point, unused, *rest, scale=2.0, **extra):
    out = layer.weight * point.x * scale + rest[0]["k"][1] + extra["shift"]
    return {"layer": Layer(out, layer.bias), "point": Point(point.y, None), "list": [out, {3: out}]}


def model_call():
    layer, point = Layer(normal(3), normal(2)), Point(normal(1, 3), normal(4))
    return (layer, point, normal(5), {"k": [None, normal(3)]}), {"scale": 3.0, "shift": normal(1)}


@every_target
def test_compile_takes_and_gives_the_original_containers(target):
    args, kwargs = model_call()
    got, expected = (
        unjax.trace(model, *args, **kwargs).compile(target)(*args, **kwargs),
        model(*args, **kwargs),
    )
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    assert_same(got, expected)


@python_targets
def test_saved_source_has_the_signature_and_named_results(target):
    args, kwargs = model_call()
    program = unjax.trace(model, *args, **kwargs)
    function = saved_function(program, target)
    assert inspect.signature(function) == inspect.signature(model)
    plain = ((args[0].weight, args[0].bias), tuple(args[1]), *args[2:])
    for given in (plain, args) if target == "jax" else [plain]:
        got = function(*given, **kwargs)
        assert got["layer"] == (got["layer"].weight, got["layer"].bias)
        assert_same(got, model(*args, **kwargs))
    assert_lint_free(program.source(target))


def test_a_parameter_after_an_omitted_one_is_a_keyword():
    function = saved_function(unjax.trace(lambda x, a=1.0, b=2.0: x * a + b, normal(2), b=5.0))
    assert str(inspect.signature(function)) == "(x, *, b=2.0)"
    assert_same(function(normal(2)), normal(2) + 2)


@python_targets
@pytest.mark.parametrize("name", ["checked", "np", "jax", "zip", "len", "range"])
def test_names_of_the_user_never_hide_those_of_the_output(name, target):
    def fn(jnp, np, lax, checked, range):
        return (
            jax.lax.fori_loop(0, 2, lambda _, x: jax.numpy.sin(x) * np, jnp) + lax + checked + range
        )

    fn.__name__ = name
    program = unjax.trace(fn, *[normal(2)] * 5)
    keywords = dict.fromkeys(inspect.signature(fn).parameters, normal(2))
    assert program.name == name
    assert_same(saved_function(program, target)(**keywords), fn(**keywords))


@every_target
def test_arguments_are_checked(target):
    function = unjax.trace(lambda x, n: x.mean() * n, normal(4), np.float32(1)).compile(target)
    assert_same(function(normal(4), 2), normal(4).mean() * 2)
    for bad in [(normal(5), 2.0), (normal(4) * 1j, 2.0), (normal(4), 1j), (normal(4),)]:
        with pytest.raises(unjax.UnjaxError):
            function(*bad)


def test_containers_are_checked():
    function = unjax.trace(lambda p: p["w"] + p["b"][0], {"w": 1.0, "b": [2.0]}).compile("numpy")
    assert function({"b": (2.0,), "w": 3.0}) == 5
    for bad in [{"w": 1.0, "c": [2.0]}, {"w": 1.0, "b": [2.0, 3.0]}, {"w": 1.0, "b": 2.0}, [1.0]]:
        with pytest.raises(unjax.UnjaxError, match="must be a container"):
            function(bad)


def test_64_bit_output_is_never_truncated(x64):
    x = np.array([1 + 2**-40])
    function = saved_function(unjax.trace(lambda x: x - 1, x))
    with jax.enable_x64(False):
        assert np.asarray(function(x)) == 2**-40
        with pytest.raises(TypeError, match="float64"):
            jax.jit(function)(x)


@pytest.mark.parametrize(
    "fn", [lambda x: x * 2, lambda x: x + jnp.float32(1), jnp.sum, lambda x: 1]
)
def test_results_are_weakly_typed_as_in_the_original(fn):
    assert saved_function(unjax.trace(fn, 1.0))(1.0).weak_type == jax.jit(fn)(1.0).weak_type


def odd_bits(count, dtype):
    size = np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(0, 256, count * size, np.uint8)
    bits[: 2 * size] = 0xFF
    return bits.view(dtype)


@python_targets
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.complex64, np.uint32])
def test_constants_keep_their_bits(dtype, target, tmp_path):
    tables = [odd_bits(count, dtype) for count in (3, 40, 1000)] + [odd_bits(40, dtype)[2:]]
    program = unjax.trace(lambda: [jnp.asarray(table) for table in tables])
    (tmp_path / "text.py").write_text(program.source(target))
    program.save(tmp_path / "saved.py", target)
    data = "saved.safetensors" if target == "torch" else "saved.npz"
    assert set(os.listdir(tmp_path)) == {data, "saved.py", "text.py"}
    for function in [program.compile(target)] + [
        getattr(import_file(tmp_path / file), program.name) for file in ("text.py", "saved.py")
    ]:
        assert [as_numpy(x).tobytes() for x in function()] == [x.tobytes() for x in tables]


def test_source_says_when_it_leaves_constants_out():
    weights = normal(300, 300)
    with pytest.warns(unjax.UnjaxWarning, match="save"):
        assert "function.npz" in unjax.trace(lambda x: weights @ x, normal(300)).source()


def test_a_constant_that_changes_after_tracing_is_kept_as_it_was():
    table = np.ones(3, np.float32)
    program = unjax.trace(lambda x: x * table, table)
    table[:] = 7
    assert_same(program.compile("numpy")(table), table)


def test_every_kind_of_jaxpr_is_taken():
    table = normal(3)

    def fn(params, x):
        return {"y": params["w"] * x + table}

    args = {"w": normal(3)}, normal(3)
    closed, expected = jax.make_jaxpr(fn)(*args), fn(*args)
    assert_same(unjax.from_jaxpr(closed, "f").compile()(*jax.tree.leaves(args)), expected)
    traced = unjax.from_jaxpr(jax.jit(fn).trace(*args))
    assert "def fn(params, x):" in traced.source()
    assert traced.compile("numpy")(*args).keys() == {"y"}
    opened = unjax.from_jaxpr(closed.jaxpr)
    missing = [table] * (len(opened.example_args()) - 2)
    assert_same(opened.compile()(*missing, *jax.tree.leaves(args)), expected)


def test_static_arguments_of_a_jitted_function_are_baked_in():
    fn = jax.jit(lambda x, mode: jnp.sin(x) if mode == "sin" else x, static_argnames="mode")
    assert_same(unjax.trace(fn, normal(2), mode="sin").compile()(normal(2)), jnp.sin(normal(2)))


def test_example_arguments_fit_and_repeat():
    shapes = {"a": jax.ShapeDtypeStruct((2, 3), jnp.bfloat16), "b": jax.ShapeDtypeStruct((), bool)}
    program = unjax.trace(lambda tree, key, *, n: tree["a"] * n, shapes, jax.random.key(0), n=2)
    args = program.example_args(3)
    assert_same(args, program.example_args(3), tolerance=0)
    assert program.compile()(*args).dtype == jnp.bfloat16


def opaque_primitive(name):
    primitive = Primitive(name)
    primitive.def_abstract_eval(lambda x: x)
    return primitive


@every_target
def test_everything_unsupported_is_listed_at_once(target, tmp_path):
    first, second = opaque_primitive("first_unknown"), opaque_primitive("second_unknown")
    program = unjax.trace(lambda x: jax.lax.map(second.bind, first.bind(x)), normal(2))
    (tmp_path / "out.py").write_text("precious")
    with pytest.raises(unjax.UnsupportedPrimitiveError) as caught:
        program.save(tmp_path / "out.py", target)
    for word in ("first_unknown", "second_unknown", "test_api.py:", "unjax.register"):
        assert word in str(caught.value)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: unjax.trace(3), "takes a function"),
        (lambda: unjax.trace(lambda x, n: jnp.tile(x, n), 1.0, 2), "n = 2 must be static"),
        (lambda: unjax.trace(lambda x: x @ x, normal(2, 3)), "cannot trace"),
        (lambda: unjax.from_jaxpr("{ lambda ; }"), "unjax.parse"),
        (lambda: unjax.trace(jnp.sin, 1.0).source("fortran"), "jax, numpy, c"),
        (lambda: unjax.trace(jnp.sin, 1.0).save("/no/such/folder/f.py"), "cannot write"),
        (lambda: unjax.trace(jnp.sin, 1.0).check(normal(3)), r"x: expected float32\[\]"),
    ],
)
def test_wrong_input_gets_a_clear_message(action, message):
    with pytest.raises(unjax.UnjaxError, match=message):
        action()


def test_threads_generate_the_same_source():
    programs = [unjax.trace(lambda x, n=n: jnp.sin(x) ** n @ x, normal(3)) for n in range(2, 6)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        sources = list(pool.map(lambda program: program.source(), programs * 4))
    assert sources == [program.source() for program in programs] * 4


def test_text_becomes_numpy_and_c_without_jax_and_whatever_the_hash_seed():
    script = """
import sys
sys.modules["jax"] = None
import unjax
program = unjax.parse(sys.stdin.read())
print(program.check(target="c"), *map(program.source, ["jax", "numpy", "c"]))
"""
    text = str(
        jax.make_jaxpr(jax.grad(lambda x: jnp.sort(jnp.exp(x) @ x.T)[0].sum()))(normal(3, 2))
    )
    outputs = {
        subprocess.run(
            [sys.executable, "-c", script],
            input=text,
            env={**os.environ, "PYTHONHASHSEED": seed},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
    assert "agrees with the numpy target" in outputs.pop()


@pytest.mark.skipif(not hasattr(jax.config, "jax_random_normal_mode"), reason="a flag of JAX 0.12")
def test_a_sampler_under_another_flag_is_refused():
    program = unjax.trace(jax.random.gamma, jax.random.key(0), normal(2))
    jax.config.update("jax_random_normal_mode", "high")
    try:
        with pytest.raises(unjax.UnsupportedPrimitiveError, match="jax_random_normal_mode"):
            unjax.trace(jax.random.gamma, jax.random.key(0), normal(2)).source("numpy")
    finally:
        jax.config.update("jax_random_normal_mode", "low")
    assert "def gamma(" in program.source("numpy")


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Particle:
    x: jax.Array
    v: jax.Array


@every_target
def test_a_custom_node_keeps_the_order_of_its_fields(target):
    x, v = np.float32([1, 2]), np.float32([10, 30])
    program = unjax.trace(lambda state: state["p"].x - state["p"].v, {"p": Particle(x, v)})
    assert "state['p'].x" in program.source(target)
    swapped = collections.namedtuple("Swapped", "v x")(v, x)
    by_name = {"x": x, "v": v}, collections.OrderedDict(v=v, x=x), swapped
    for function in (saved_function(program, target), program.compile(target)):
        for node in (Particle(x, v), (x, v), *by_name):
            assert_same(function({"p": node}), x - v)
        with pytest.raises(TypeError, match=r"with the keys \['x', 'v'\]"):
            function({"p": {"x": x, "speed": v}})


@jax.tree_util.register_pytree_node_class
class Unnamed(tuple):
    def tree_flatten(self):
        return tuple(self), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(children)


@python_targets
def test_containers_inside_custom_nodes(target):
    def fn(node, pairs):
        return node.x["b"].x - 2 * node.x["b"].v + 4 * node.x["a"] - node.v[0] / pairs[1, 0]

    inner = collections.OrderedDict(b=Particle(1.0, 2.0), a=3.0)
    args = Particle(inner, Unnamed([4.0, None, 5.0])), {(1, 0): 8.0, (0, 1): 9.0}
    program, expected = unjax.trace(fn, *args), np.float32(fn(*args))
    named = {"v": [4.0, None, 5.0], "x": {"a": 3.0, "b": {"v": 2.0, "x": 1.0}}}
    saved = saved_function(program, target)
    assert_same(saved((1.0, 2.0, 3.0, 4.0, 5.0), (9.0, 8.0)), expected)
    for function in (saved, program.compile(target)):
        assert_same([function(*args), function(named, args[1])], [expected] * 2)
        with pytest.raises(TypeError, match="with the keys"):
            function({**named, "v": {"c": 4.0, "b": None, "a": 5.0}}, args[1])
    assert_lint_free(program.source(target))


def test_an_ordered_dictionary_stands_for_a_plain_one():
    traced = {"a": np.float16(1), "b": np.float32(2)}
    function = saved_function(unjax.trace(lambda p: p["b"], traced), "numpy")
    assert_same(function(collections.OrderedDict(b=0.1, a=1.0)), np.float32(0.1))


def test_a_loop_over_many_arrays_keeps_to_the_width():
    def fn(*rows):
        return jax.lax.scan(lambda total, items: (total + sum(items), None), 0.0, rows)[0]

    assert_lint_free(assert_matches(fn, *np.ones((20, 3), "f"), target="numpy").source("numpy"))


@every_target
def test_a_result_can_be_given_twice(target):
    def fn(x):
        looped = jax.lax.fori_loop(0, 3, lambda _, y: y[::-1] + x, x)
        return [looped, x, x[:2] * 2, x.sum(), x[:0]] * 3

    assert_matches(fn, normal(50), target=target)


@every_target
def test_a_name_longer_than_a_line(target):
    text = "{ lambda ; a:f32[2]. let b:f32[2] = neg a in (b,) }"
    program = unjax.parse(text, name="long_" * 30 + "name")
    assert_same(saved_function(program, target)(np.ones(2, "f")), -np.ones(2, "f"))


def test_an_old_jax_gets_a_message_and_texts_still_work(monkeypatch):
    monkeypatch.setattr(jax, "__version__", "0.4.38")
    program = unjax.parse("{ lambda ; a:f32[2]. let b:f32[2] = neg a in (b,) }")
    for action in (
        lambda: unjax.trace(jnp.sin, 1.0),
        lambda: unjax.register("mine", jnp.sin),
        program.compile,
    ):
        with pytest.raises(unjax.UnjaxError, match=r"newer JAX than 0\.4\.38.*jax>=0\.10"):
            action()
    assert "agrees with the c target" in str(program.check(target="numpy"))


def test_save_takes_a_name_and_finds_the_target_from_the_suffix(tmp_path):
    program = unjax.trace(jnp.sin, 1.0)
    program.save(tmp_path / "f.c", name="wave")
    program.save(tmp_path / "f.py", name="wave")
    assert "int wave(float x," in (tmp_path / "f.h").read_text()
    assert "import jax" in (tmp_path / "f.py").read_text()
    assert "def wave(x):" in program.source("numpy", name="wave")
    assert program.name == "sin"
