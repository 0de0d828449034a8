"""The output has the functions, the loops and the containers of the original."""

import ast
import re

import equinox as eqx
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases.deep_models import MODELS, X, plain
from tests.support import (
    TARGETS,
    assert_lint_free,
    assert_matches,
    assert_same,
    every_target,
    python_targets,
    saved_function,
)
from tests.tools.explain.pages import data_of, rows_in
from unjax.passes.structure.periods import Stretch, periodic_stretches


def functions_of(source):
    return {x.name: x for x in ast.parse(source).body if isinstance(x, ast.FunctionDef)}


def parameters_of(source, name):
    return [x.arg for x in functions_of(source)[name].args.args]


def growth(programs, target, folder):
    """That of the saved file. A C header has macros for each argument, and is not counted."""
    files = [folder / f"{target}{at}.{'c' if target == 'c' else 'py'}" for at in range(2)]
    for program, file in zip(programs, files):
        program.save(file, target)
    shallow, deep = (len(file.read_text().splitlines()) for file in files)
    return deep / shallow - 1


def gradient_of(fn):
    return eqx.filter_grad(lambda weights, x: (fn(weights, x) ** 2).mean())


@pytest.mark.parametrize("name", MODELS)
def test_depth_adds_next_to_no_lines(name, tmp_path):
    models = [MODELS[name](depth) for depth in (3, 12)]
    programs = [unjax.trace(fn, weights, X) for fn, weights in models]
    fn, weights = models[1]
    for target in TARGETS:
        assert growth(programs, target, tmp_path) <= 0.15, target
        assert_same(saved_function(programs[1], target)(weights, X), fn(weights, X), 1e-3)
    assert_lint_free(programs[1].source("jax"), programs[1].source("numpy"))


@pytest.mark.parametrize("name", MODELS)
def test_nor_to_the_gradient(name, tmp_path):
    models = [MODELS[name](depth) for depth in (3, 12)]
    programs = [unjax.trace(gradient_of(fn), weights, X) for fn, weights in models]
    assert growth(programs, "jax", tmp_path) <= 0.5
    fn, weights = models[0]
    assert_same(programs[0].compile("jax")(weights, X), gradient_of(fn)(weights, X), 1e-3)


@python_targets
@pytest.mark.parametrize("name", ["linen", "plain"])
def test_no_two_functions_are_the_same(name, target):
    fn, weights = MODELS[name](4)
    source = unjax.trace(gradient_of(fn), weights, X).source(target)
    bodies = [ast.unparse(x.body) for x in functions_of(source).values()]
    assert len(bodies) == len(set(bodies))


@python_targets
def test_modules_become_functions_of_their_subtrees(target):
    fn, variables = MODELS["linen"](4)
    source = unjax.trace(fn, variables, X).source(target)
    assert parameters_of(source, "block") == parameters_of(source, "layer_norm") == ["params", "x"]
    assert 'for i in range(4):\n        x = block(params[f"Block_{i}"], x)\n' in source
    assert (
        "F.layer_norm(" if target == "torch" else "keepdims=True"
    ) in source and "None]" not in source


@python_targets
def test_a_list_is_looped_over(target):
    fn, layers = plain(5)
    source = unjax.trace(fn, layers, X).source(target)
    assert "for layer in layers:\n        x = block(layer, x)\n" in source
    assert source.count('"float32[16,16]"') == 5  # Those of one layer.


@python_targets
def test_a_gradient_has_a_function_and_a_loop_in_each_direction(target):
    fn, layers = plain(5)
    source = unjax.trace(gradient_of(fn), layers, X).source(target)
    assert {"block_forward", "block_backward"} <= functions_of(source).keys()
    loops = [ast.unparse(x) for x in ast.walk(ast.parse(source)) if isinstance(x, ast.For)]
    assert any("block_forward(" in x for x in loops) and any("block_backward" in x for x in loops)


@python_targets
def test_calls_share_a_definition_though_sizes_and_constants_differ(target):
    def pooled(x, scale):
        halves = x.reshape(2, -1)
        return jnp.tanh(halves[0] * scale) + jnp.cos(halves[1])

    def fn(a, b):
        return pooled(a, 2.0), pooled(b, 3.5)

    source = assert_matches(fn, X[0], X[1, :6], target=target).source(target)
    assert [x for x in functions_of(source) if "pooled" in x] == ["pooled"]
    assert "scale" in parameters_of(source, "pooled")


@python_targets
def test_a_short_function_used_once_is_inlined(target):
    def double(x):
        return 2 * jnp.sin(x)

    assert "double" not in unjax.trace(lambda x: double(x) + 1, X).source(target)


@every_target
def test_a_printed_jaxpr_gets_its_loop(target):
    def fn(x):
        for _ in range(40):
            x = jnp.sin(x) * 0.5 + x
        return x

    program = unjax.parse(str(jax.make_jaxpr(fn)(X)))
    assert re.search(r"range\(40\)|< 40;", program.source(target))
    assert_same(program.compile(target)(X), fn(X), 1e-4)


@python_targets
def test_the_names_in_a_tuple_are_kept(target):
    def fn(layers, x):
        for weight, bias in layers:
            x = jnp.tanh(x @ weight + bias)
        return x

    layers = [(np.eye(16, dtype=np.float32) * i, X[i]) for i in range(4)]
    assert "weight, bias in layers:" in assert_matches(fn, layers, X, target=target).source(target)


@python_targets
def test_an_update_of_every_leaf_is_one_map(target):
    def fn(params, grads):
        return jax.tree.map(lambda p, g: p - 0.1 * g / (jnp.abs(g) + 1e-3), params, grads)

    layers = plain(4)[1]
    source = assert_matches(fn, layers, layers[::-1], target=target).source(target)
    assert source.count("absolute(" if target == "torch" else "abs(") == 1 + (target == "torch")


@python_targets
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_held_weights_keep_their_tree(target, dtype):
    fn, layers = plain(4)
    layers = jax.tree.map(lambda x: jnp.asarray(x, dtype), layers)
    program = assert_matches(lambda x: fn(layers, x), X, target=target, tolerance=1e-4)
    assert re.search(r"for i in range\(4\):\n +x = block\(\w+\[i\], x\)", program.source(target))


@python_targets
def test_a_variable_is_assigned_again_only_once_its_value_is_done_with(target):
    def fn(x):
        h = jnp.sin(x)
        h = h * h + 1
        kept = [h]
        h = jnp.cos(h) * h
        return h * h - kept[0]

    source = assert_matches(fn, X, target=target).source(target)
    assert "h = h * h + 1.0\n" in source and "h2 = " in source


@python_targets
def test_the_users_einsum_letters_are_kept(target):
    def fn(q, k):
        return jnp.einsum("qhd,khd->hqk", q, k)

    q = X.reshape(12, 2, 8)
    assert '"qhd,khd->hqk"' in assert_matches(fn, q, q[:5], target=target).source(target)


def test_a_sum_over_several_axes_keeps_the_order_of_its_operands():
    def products(jaxpr):
        for eqn in jaxpr.eqns:
            if eqn.primitive.name == "dot_general":
                yield [x.aval.shape for x in eqn.invars]
            for inner in jax.extend.core.jaxprs_in_params(eqn.params):
                yield from products(inner)

    gradient = jax.grad(lambda w, x: jnp.sin(x @ w).sum())
    args = X.T[:, :5], X.reshape(3, 4, 16)
    output = saved_function(assert_matches(gradient, *args))
    ours, theirs = (list(products(jax.make_jaxpr(x)(*args).jaxpr)) for x in (output, gradient))
    assert ours == theirs


def test_the_gradient_of_a_cholesky_factor_is_on_the_public_api():
    def loss(a, y):
        factor = jnp.linalg.cholesky(a @ a.T + jnp.eye(len(a)))
        return y @ jax.scipy.linalg.cho_solve((factor, True), y) + jnp.log(jnp.diag(factor)).sum()

    source = assert_matches(jax.grad(loss), X[:5], X[0, :5], tolerance=1e-3).source()
    assert not re.search(r"\.bind\(|\b1\.0 \*|solution\d", source)


def test_the_halves_of_a_variance_hand_each_other_no_constants():
    fn, layers = plain(3)
    source = unjax.trace(gradient_of(fn), layers, X).source()
    assert "jnp.bool_(" not in source and "jnp.zeros(" not in source


@python_targets
def test_constant_indices_that_wrap_are_worked_out(target):
    def fn(x):
        return jnp.take(x, np.array([-1, 25, 3]), axis=0, mode="wrap")

    assert "[11, 1, 3]" in assert_matches(fn, X, target=target).source(target)


@python_targets
def test_without_optimizing_the_output_is_flat(target):
    fn, layers = plain(3)
    source = unjax.trace(fn, layers, X).source(target, optimize=False)
    assert "block" not in functions_of(source) and source.count("tanh(") == 3


def test_locations_point_into_functions():
    fn, layers = plain(3)
    source = unjax.trace(fn, layers, X).source(locations=True)
    assert re.search(r"def block\(.*\n(.+\n)*?.*# .*deep_models\.py:\d+", source)


def test_a_nan_is_found_in_a_late_layer():
    fn, layers = plain(4)
    layers[2]["up"] = np.full_like(layers[2]["up"], np.inf)
    report = str(unjax.find_nan(unjax.trace(fn, layers, X), layers, X))
    assert "deep_models.py" in report and "dot_general" in report


def test_explain_links_the_products_of_every_layer():
    fn, variables = MODELS["linen"](4)
    data = data_of(unjax.explain(unjax.trace(fn, variables, X)))
    products = {at for at, row in enumerate(data["rows"]) if row["op"] == "dot_general"}
    for code in data["code"].values():
        linked = set().union(*(rows_in(own) for _, _, own, _ in code["lines"]))
        assert len(products) == 33 and products <= linked


def test_a_nan_in_a_late_layer_is_minimized():
    fn, layers = plain(4)
    layers[2]["up"] = np.full_like(layers[2]["up"], np.inf)
    shrunk = unjax.minimize(unjax.trace(fn, layers, X), layers, X, progress=False)
    assert np.isnan(jax.tree.leaves(shrunk.program.compile("numpy")(*shrunk.args))[0]).any()
    assert "block" not in functions_of(shrunk.program.source())


def test_c_has_one_function_for_a_layer_and_whole_names_for_its_arguments():
    fn, variables = MODELS["linen"](5)
    source = unjax.trace(fn, variables, X).source("c")
    assert len(re.findall(r"^static .*\b\w*block\w*\(", source, re.M)) == 1
    assert "const float *variables_params_block_4_layernorm_1_scale" in source


@pytest.mark.parametrize(
    "tokens, expected",
    [
        ([0, 1, 2, 1, 2, 1, 2, 1, 3], [Stretch(1, 8, 2)]),
        ([0, 1, 0, 1, 2, 0, 1], []),
        ([0, 0, 0, 1, 2, 2, 2, 2], [Stretch(0, 3, 1), Stretch(4, 8, 1)]),
    ],
)
def test_periodic_stretches(tokens, expected):
    assert periodic_stretches(tokens) == expected
