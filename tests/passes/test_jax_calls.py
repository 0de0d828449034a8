"""JAX's own functions come back as one call, and nothing else is taken for them."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import unjax
from tests.cases.jax_calls import ARGUMENTS, SAME, program
from tests.support import assert_matches, assert_same, saved_function
from unjax.errors import UnjaxWarning

X, KEY = jnp.array([-1.0, 0.0, 2.0]), ARGUMENTS["key"]


def gradient(fn):
    return jax.grad(lambda x: jnp.sum(fn(x) * (X + 3)))(X)


def named(name, fn):
    fn.__name__ = name
    return fn


@pytest.mark.parametrize("text", SAME)
def test_a_call_comes_back_as_it_was_written(text):
    fn, args = program(text)
    assert text in " ".join(unjax.trace(fn, *args).source().split())


@pytest.mark.parametrize("text", SAME[::9] + [x for x in SAME if "bernoulli" in x or "cat" in x])
def test_results_are_the_same_in_either_mode(text):
    fn, args = program(text)
    generated, expected = saved_function(unjax.trace(fn, *args)), jax.jit(fn)(*args)
    assert_same(generated(*args), expected, tolerance=0)
    with jax.enable_x64(True):
        assert_same(generated(*args), expected, tolerance=0)


def test_default_dtypes_go_without_saying_in_64_bit_mode(x64):
    def sample(key):
        return jax.random.normal(key, (3,)), jax.random.bernoulli(key, 0.3, (3,))

    source = assert_matches(sample, KEY, tolerance=0).source()
    assert "jax.random.normal(key, (3,))" in source
    assert "jax.random.bernoulli(key, 0.3, (3,))" in source


def straight_through():
    relu = jax.custom_jvp(jax.jit(named("relu", lambda x: jnp.maximum(x, 0))))
    relu.defjvp(lambda primals, tangents: (relu(*primals), *tangents))
    return relu


IMPOSTORS = {
    "other values": jax.jit(named("relu", lambda x: jnp.maximum(x, 0.5))),
    "no rule": jax.jit(named("relu", lambda x: jnp.maximum(x, 0))),
    "another rule": straight_through(),
    "another constant": lambda x: x * (0.5 * (1.0 + jnp.tanh(0.8 * (x + 0.044715 * x**3)))),
    "another operand": lambda x: (
        (x + 1) * (0.5 * (1.0 + jnp.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))
    ),
    "no shift": jax.jit(named("softmax", lambda x: jnp.exp(x - 1) / jnp.exp(x - 1).sum())),
    "no gradient": jax.jit(named("silu", lambda x: x * lax.stop_gradient(jax.nn.sigmoid(x)))),
}


@pytest.mark.parametrize("name", IMPOSTORS)
def test_an_impostor_keeps_its_own_values_and_gradient(name):
    fn = IMPOSTORS[name]
    traced = assert_matches(lambda x: fn(x), X)
    assert traced.source().replace("jax.nn.sigmoid", "").count("jax.nn.") == 0
    assert_same(gradient(saved_function(traced)), gradient(fn))


def test_a_truncating_division_is_not_taken_for_floor_divide():
    fn = jax.jit(named("floor_divide", lambda a, b: lax.div(a, b)))
    source = assert_matches(lambda a, b: fn(a, b), jnp.array([-7]), jnp.array([2])).source()
    assert "//" not in source


def test_a_weak_operand_does_not_widen_the_result():
    assert_matches(lambda x, y: x % y, jnp.array([1.5, -4], jnp.bfloat16), 1.25)


def test_a_chain_whose_middle_is_wanted_stays_spelled_out():
    fn = jax.grad(lambda x: (jax.nn.gelu(x) ** 2).sum())
    assert "gelu(" not in assert_matches(fn, X).source()


def test_gradients_follow_the_rules_of_recognized_functions():
    def fn(x):
        return jax.nn.relu(x) + jax.nn.softplus(x) * jax.nn.softmax(x) + jax.nn.logsumexp(x)

    traced = unjax.trace(fn, X)
    assert "custom_jvp" not in traced.source()
    assert_same(gradient(saved_function(traced)), gradient(fn))


@pytest.mark.parametrize("modes", [(False, False), (False, True)])
def test_draws_keep_their_threefry_mode(modes):
    def draw(key):
        with jax.threefry_partitionable(modes[0]):
            first = jax.random.normal(key, (5,))
        with jax.threefry_partitionable(modes[1]):
            return first, jax.random.uniform(key, (5,))

    source = assert_matches(draw, KEY).source()
    assert ("jax.random.normal" in source) == (modes[0] == modes[1])


def test_a_setting_of_the_process_is_not_relied_on():
    with jax.default_matmul_precision("highest"):
        source = unjax.trace(lambda x: jnp.convolve(x, x), X).source()
    assert "highest" in source
    jax.config.update("jax_high_dynamic_range_gumbel", True)
    try:
        traced = unjax.trace(lambda key: jax.random.gumbel(key, (9,)), KEY)
        generated, expected = saved_function(traced), jax.random.gumbel(KEY, (9,))
    finally:
        jax.config.update("jax_high_dynamic_range_gumbel", False)
    assert_same(generated(KEY), expected)


def test_calls_are_found_inside_loops_and_shard_maps():
    def block(x):
        return lax.scan(lambda h, _: (jax.nn.relu(h - 1) % 3, None), x, length=2)[0]

    mesh = Mesh(np.array(jax.devices()[:2]), ("i",))
    fn = jax.shard_map(block, mesh=mesh, in_specs=P("i"), out_specs=P("i"))
    source = assert_matches(fn, jnp.arange(8.0)).source()
    assert "jax.nn.relu(" in source
    assert "% 3" in source


def test_metadata_inside_a_call_is_kept():
    from jax.experimental.xla_metadata import set_xla_metadata

    def fn(x):
        with set_xla_metadata(stage="one"):
            return jax.nn.silu(x)

    assert 'stage = "one"' in saved_function(unjax.trace(fn, X)).lower(X).as_text()


def test_a_printed_relu_gets_its_rule_back_and_the_warning_stays():
    with pytest.warns(UnjaxWarning, match="gradients can differ"):
        parsed = unjax.parse(str(jax.make_jaxpr(jax.nn.relu)(X)))
    assert "jax.nn.relu(a)" in parsed.source()
    assert_same(gradient(saved_function(parsed)), gradient(jax.nn.relu))


def test_without_jax_a_text_is_written_out_in_full():
    text = str(jax.make_jaxpr(lambda a: jax.nn.silu(a))(X))
    script = "import sys; sys.modules['jax'] = None; import unjax\n"
    script += "print(unjax.parse(sys.stdin.read()).source())"
    run = subprocess.run([sys.executable, "-c", script], input=text, capture_output=True, text=True)
    assert "a * jax.nn.sigmoid(a)" in run.stdout, run.stderr
    assert "jax.nn.silu(a)" in unjax.parse(text).source()
