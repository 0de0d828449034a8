"""What is kept of rules beyond their results, and what is said when one cannot be kept."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import checkpoint_name

import unjax
from tests.cases.derivative import CASES, MATRIX, POLICIES, grows, picky
from tests.cases.transformed import X, quietly_saved
from tests.support import assert_same, saved_function


def nth_derivative(fn, order):
    for _ in range(order):
        fn = jax.grad(fn)
    return fn


def test_function_is_defined_once_and_its_rule_calls_it():
    source = unjax.trace(lambda x: CASES["rule_in_scan"].fn(x * 2), X).source()
    assert source.count("def grows") == 2
    assert "@jax.custom_jvp\ndef grows(x):" in source
    assert "@grows.defjvp\ndef grows_jvp(primals, tangents):" in source


def test_rule_that_calls_itself_holds_at_any_order():
    fn = lambda x: CASES["rules_that_call_each_other"].fn(x)  # noqa: E731
    generated = quietly_saved(fn, X[1])
    assert_same(jax.jit(nth_derivative(generated, 4))(X[1]), jax.jit(nth_derivative(fn, 4))(X[1]))


def test_rules_that_never_repeat_raise_beyond_the_kept_order():
    @partial(jax.custom_jvp, nondiff_argnums=(0,))
    def chain(level, x):
        return x

    chain.defjvp(lambda level, x, t: (x[0], (level + 2) * chain(level + 1, *x) * t[0]))
    fn = partial(chain, 0)
    with pytest.warns(unjax.UnjaxWarning, match="up to order 3"):
        generated = saved_function(unjax.trace(lambda x: fn(x), X[1]))
    for order in (1, 2, 3):
        assert_same(nth_derivative(generated, order)(X[1]), nth_derivative(fn, order)(X[1]))
    with pytest.raises(NotImplementedError, match="could not be kept"):
        nth_derivative(generated, 4)(X[1])


def test_large_rules_that_never_repeat_are_cut_sooner():
    traced = []

    def make(level):
        def slope(t, y, x):
            traced.append(level)
            return t * sum(make(level + 1)(x * k) for k in range(30))

        function = jax.custom_jvp(lambda x: x + level)
        function.defjvp(lambda x, t: (x[0] + level, slope(t[0], None, x[0])))
        return function

    with pytest.warns(unjax.UnjaxWarning, match="ever more rules"):
        program = unjax.trace(lambda x: make(0)(x), X[1])
        assert jax.grad(program.compile())(np.float32(1)) == sum(range(1, 31))
    assert len(traced) < 250  # There are 931 within three orders.


def test_functions_that_differ_only_in_a_nested_rule_stay_apart():
    def make(scale):
        inner, outer = jax.custom_jvp(lambda x: x), jax.custom_jvp(lambda x: x * 2)
        inner.defjvps(lambda t, y, x: t * scale)
        outer.defjvps(lambda t, y, x: t * inner(x))
        return outer

    def fn(x):
        return make(3.0)(x) + make(5.0)(x)

    assert nth_derivative(quietly_saved(fn, X[1]), 2)(X[1]) == 8


def test_rule_that_raises_still_raises():
    def refuse(*_):
        raise ValueError("no slope here")

    function = jax.custom_jvp(jnp.floor)
    function.defjvp(refuse)
    generated = quietly_saved(lambda x: function(x), X)
    assert_same(generated(X), np.floor(X))
    with pytest.raises(NotImplementedError, match="no slope here"):
        jax.jvp(generated, (X,), (X,))


def test_rule_that_needs_concrete_values_is_reported():
    function = jax.custom_jvp(jnp.abs)
    function.defjvps(lambda t, y, x: t if x > 0 else -t)
    with pytest.warns(unjax.UnjaxWarning, match="custom_jvp rule .* could not be kept"):
        generated = saved_function(unjax.trace(lambda x: function(x), X[2]))
    assert generated(X[2]) == -X[2]
    with pytest.raises(NotImplementedError):
        jax.grad(generated)(X[2])


def test_rule_that_closes_over_a_traced_value_is_reported():
    def fn(x, limit):
        function = jax.custom_jvp(jnp.sin)
        function.defjvps(lambda t, y, x: t * limit)
        return function(x)

    with pytest.warns(unjax.UnjaxWarning, match="closes over a traced value"):
        generated = saved_function(unjax.trace(fn, X[1], X[2]))
    assert_same(generated(X[1], X[2]), np.sin(X[1]))
    with pytest.raises(NotImplementedError, match="closes over a traced value"):
        jax.grad(generated)(X[1], X[2])


def test_rule_with_symbolic_zeros_and_many_operands_says_what_it_keeps():
    function = jax.custom_jvp(lambda *xs: sum(xs))
    function.defjvp(lambda xs, ts: (sum(xs), 7 * ts[0]), symbolic_zeros=True)
    with pytest.warns(unjax.UnjaxWarning, match="symbolic_zeros"):
        generated = saved_function(unjax.trace(lambda *xs: function(*xs), *X))
    assert jax.grad(generated)(*X) == 7


def test_reading_rules_leaves_the_original_as_it_was():
    jaxpr = jax.make_jaxpr(lambda x, y: picky(x, y)[0])(X[1], X[2])
    gradient = jax.grad(lambda x: jax.core.eval_jaxpr(jaxpr.jaxpr, (), x, X[2])[0])
    before = gradient(X[1])
    unjax.from_jaxpr(jaxpr).source()
    assert gradient(X[1]) == before


def test_call_on_constants_needs_no_rule():
    assert "custom_jvp" not in unjax.trace(lambda x: x * grows(jnp.float32(2)), X).source()


def test_rule_with_a_collective():
    function = jax.custom_vjp(lambda x: x)
    function.defvjp(lambda x: (x, None), lambda _, g: (g * jax.lax.axis_index("i"),))
    mesh, spec = jax.sharding.Mesh(np.array(jax.devices()[:4]), ("i",)), jax.P("i")
    fn = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec)
    generated = quietly_saved(fn, X)
    assert_same(jax.grad(lambda x: generated(x).sum())(X), np.arange(4, dtype=np.float32))


def batching_by(rule):
    function = jax.custom_batching.custom_vmap(lambda x: x)
    function.def_vmap(lambda size, batched, xs: (rule(size, xs), True))
    return lambda x: function(x)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_batching_rule_is_written_for_every_size(size):
    fn = batching_by(lambda size, xs: jnp.flip(xs.reshape(2 * size, 2)).reshape(size, 4) * size)
    batch = np.arange(4 * size, dtype=np.float32).reshape(size, 4)
    assert_same(jax.vmap(quietly_saved(fn, X))(batch), jax.vmap(fn)(batch))


@pytest.mark.parametrize(
    "rule", [lambda size, xs: xs if size > 3 else -xs, lambda size, xs: xs + size % 2]
)
@pytest.mark.filterwarnings("ignore::unjax.UnjaxWarning")
def test_batching_rule_that_depends_on_the_size_is_a_hook(rule):
    fn, batch = batching_by(rule), np.stack([X, X])
    program = unjax.trace(fn, X)
    assert_same(jax.vmap(program.compile())(batch), jax.vmap(fn)(batch))
    with pytest.warns(unjax.UnjaxWarning, match="hook"):
        generated = saved_function(program)
    with pytest.raises(NotImplementedError):
        jax.vmap(generated)(batch)


def test_batching_rule_that_calls_its_function_on_the_batch():
    function, batch = jax.custom_batching.custom_vmap(lambda x: jnp.sin(x)), np.stack([X, -X])
    function.def_vmap(lambda size, batched, xs: (function(xs) * 2, True))
    with pytest.warns(unjax.UnjaxWarning, match="second `jax.vmap`"):
        generated = saved_function(unjax.trace(lambda x: function(x), X))
    assert_same(jax.vmap(generated)(batch), np.sin(batch) * 2)


def lowered(fn):
    return jax.jit(fn).lower(X).as_text()


@pytest.mark.parametrize("name", ["gradient_of_checkpoint", "barrier", "checkpoints_with_policies"])
def test_lowering_has_the_same_barriers(name):
    def barriers(fn):
        lines = [line for line in lowered(fn).splitlines() if "optimization_barrier" in line]
        return sorted(line.rpartition(" : ")[2] for line in lines)

    fn = CASES[name].fn
    if name == "checkpoints_with_policies":
        fn = jax.grad(lambda x: CASES[name].fn(x).sum())
    assert barriers(quietly_saved(fn, X)) == barriers(fn) != []


def checkpointed(policy):
    def layer(x):
        hidden = checkpoint_name(jnp.sin(MATRIX @ x), "hidden")
        return jnp.sin(checkpoint_name(jnp.exp(hidden), "gate")).sum()

    return lambda x: jax.checkpoint(layer, policy=policy)(x)


@pytest.mark.parametrize(
    "policy",
    [
        None,
        POLICIES.everything_saveable,
        POLICIES.dots_saveable,
        POLICIES.save_only_these_names("gate"),
        POLICIES.save_any_names_but_these("gate"),
        POLICIES.save_from_both_policies(
            POLICIES.dots_saveable, POLICIES.save_only_these_names("gate")
        ),
        lambda primitive, *_, **__: primitive.name in ("dot_general", "cos"),
        lambda primitive, *_, **params: primitive.name == "sin" or params.get("name") == "gate",
        POLICIES.offload_dot_with_no_batch_dims("device", "pinned_host"),
        POLICIES.save_and_offload_only_these_names(
            names_which_can_be_saved=["gate"],
            names_which_can_be_offloaded=["hidden"],
            offload_src="device",
            offload_dst="pinned_host",
        ),
    ],
)
def test_checkpoint_recomputes_the_same(policy):
    def work(fn):
        text = str(jax.make_jaxpr(jax.grad(fn))(X))
        return [
            text.count(f"= {op}") for op in ("dot_general", "sin", "exp", "device_put", "remat")
        ]

    fn = checkpointed(policy)
    assert work(quietly_saved(fn, X)) == work(fn)


def test_checkpoint_policy_that_goes_by_more_than_names_is_reported():
    def fn(x):
        large = lambda _, operand, *__, **___: operand.size > 2  # noqa: E731
        return jax.checkpoint(lambda x: jnp.sin(jnp.sin(x)[:2]).sum(), policy=large)(x)

    with pytest.warns(unjax.UnjaxWarning, match="policy of a checkpoint is lost"):
        generated = saved_function(unjax.trace(fn, X))
    assert_same(jax.grad(generated)(X), jax.grad(fn)(X))


def test_rule_that_a_text_lacks_is_reported():
    with pytest.warns(unjax.UnjaxWarning, match="custom_jvp rule of grows is not in the text"):
        unjax.parse(str(jax.make_jaxpr(CASES["rule_that_calls_itself"].fn)(X)))
