import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.cases import normal
from tests.sparse.checks import as_dense
from unjax.sparse import casadi as derivatives

casadi = pytest.importorskip("casadi")
WEIGHTS = normal(3, 20)


def mixed(state, matrix, index):
    """Floats of 32 bits, containers, a matrix and an integer."""
    y = jnp.tanh(matrix * state["gain"])
    return y.T * state["x"][:2], {"picked": state["x"][index] ** 3, "count": index + 1}


def policy(x):
    return jnp.tanh(x @ WEIGHTS)[:2]


def doubled(x):
    return lax.while_loop(lambda y: y.sum() < 10, lambda y: 2 * y, x * x)


def noisy(x, key):
    return x * jax.random.normal(key, x.shape), jax.random.fold_in(key, 1)


MIXED = {"gain": np.float32(0.7), "x": normal(4)}, normal(2, 3), np.int32(2)


def loader(folder, programs):
    unjax.save_library(folder, programs, casadi=True)
    flags = ["-std=c11", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, folder / "robot.c", "-o", folder / "robot.so", "-lm"], check=True)
    return lambda name: casadi.external(name, str(folder / "robot.so"))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    programs = {
        "mixed": unjax.trace(mixed, *MIXED),
        "policy": unjax.trace(policy, normal(3)),
        "text": unjax.parse(str(jax.make_jaxpr(jnp.sin)(normal(2)))),
        "doubled": unjax.trace(doubled, normal(2)),
        "noisy": unjax.trace(noisy, normal(2), jax.random.key(0)),
        "rest": unjax.trace(lambda: jnp.arange(2.0)),
        "band": unjax.sparse_jacobian(lambda x: x[1:] * x[:-1], normal(4)),
    }
    return loader(tmp_path_factory.mktemp("casadi") / "robot", programs)


def test_each_leaf_is_a_named_matrix(load):
    function = load("mixed")
    assert function.name_in() == ["state_gain", "state_x", "matrix", "index"]
    given = [np.asarray(x, float) for x in jax.tree.leaves(MIXED)]
    for got, expected in zip(function(*given), jax.tree.leaves(mixed(*MIXED)), strict=True):
        np.testing.assert_allclose(got.full(), np.atleast_2d(expected), 1e-6)


def test_what_is_left_out_counts_as_zeros(load):
    assert load("policy")()["result"].full().tolist() == [[0], [0]]
    assert load("rest")()["result"].full().tolist() == [[0], [1]]


def test_first_and_second_derivatives_are_sparse_and_right(load):
    def vector(w):
        matrix = w[5:].reshape(3, 2).T
        y, more = mixed({"gain": w[0], "x": w[1:5]}, matrix, 2)
        return jnp.append(y.T.ravel(), more["picked"])

    w, at, multipliers = casadi.MX.sym("w", 11), normal(11), normal(7)
    y, _, picked = load("mixed")(w[0], w[1:5], casadi.reshape(w[5:], 2, 3), 2)
    g = casadi.vertcat(casadi.vec(y), picked)
    jacobian, hessian = casadi.jacobian(g, w), casadi.hessian(casadi.dot(multipliers, g), w)[0]
    got = casadi.Function("both", [w], [jacobian, hessian])(at)
    expected = jax.jacobian(vector)(at), jax.hessian(lambda w: multipliers @ vector(w))(at)
    for x, y in zip(got, expected):
        np.testing.assert_allclose(x.full(), y, 1e-4, 1e-6)
    assert jacobian.nnz() == 6 * 3 + 4  # The index may be any.


def test_the_jacobian_of_the_jacobian_is_there(load):
    x, twice = normal(3), load("policy").jacobian().jacobian()
    got = twice(x, *[0] * (twice.n_in() - 1))[0].full()
    expected = jax.hessian(policy)(x).transpose(1, 0, 2).reshape(6, 3)
    np.testing.assert_allclose(got, expected, 1e-4, 1e-6)


@pytest.mark.parametrize(("name", "fn"), [("text", jnp.sin), ("doubled", doubled)])
def test_a_printed_jaxpr_and_a_while_loop_have_hessians(load, name, fn):
    x, at = casadi.MX.sym("x", 2), np.array([0.5, 1], "f")
    hessian = casadi.Function("h", [x], [casadi.hessian(casadi.sum1(load(name)(x)), x)[0]])
    expected = jax.jacfwd(jax.jacfwd(lambda x: fn(x).sum()))(at)
    np.testing.assert_allclose(hessian(at).full(), expected, 1e-5)


def test_a_key_is_its_data(load):
    x, key = normal(2), jax.random.key(2**31 + 5)
    y, after = load("noisy")(x, np.asarray(jax.random.key_data(key), float))
    np.testing.assert_allclose(y.full().ravel(), noisy(x, key)[0], 1e-5)
    assert np.array_equal(after.full().ravel(), jax.random.key_data(noisy(x, key)[1]))


def test_a_sparse_program_gives_a_sparse_matrix(load):
    program, x = unjax.sparse_jacobian(lambda x: x[1:] * x[:-1], normal(4)), normal(4)
    got = load("band")(x)
    assert got.nnz() == 6
    assert np.array_equal(got.full(), as_dense(program, program.compile("numpy")(x)))


def test_a_derivative_that_is_too_large_is_left_out_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(derivatives, "_MOST_NONZEROS", 10)
    with pytest.warns(unjax.UnjaxWarning, match="no second derivative of policy: it has 18"):
        load = loader(tmp_path / "robot", {"policy": unjax.trace(policy, normal(3))})
    assert load("policy").jacobian().nnz_out(0) == 6


@pytest.mark.parametrize(
    ("keys", "argument", "options", "message"),
    [
        (["exp"], normal(2), {}, "'exp' is itself a symbol"),
        (["f", "jac_f"], normal(2), {}, "needs the symbol jac_f"),
        (["f"], np.ones(2, "F"), {}, r"real matrices .* is c64\[2\]"),
        (["f"], normal(2), {"weights": "w.safetensors"}, "Leave out `weights`"),
    ],
)
def test_what_casadi_cannot_load_is_refused(keys, argument, options, message, tmp_path):
    programs = dict.fromkeys(keys, unjax.trace(jnp.sin, argument))
    with pytest.raises(unjax.UnjaxError, match=message):
        unjax.save_library(tmp_path / "robot", programs, casadi=True, **options)
    assert not list(tmp_path.iterdir())


def test_ipopt_finds_the_solution_of_casadi_with_exact_hessians():
    from examples.optimal_control import solve

    (ours, solver), (theirs, reference) = solve.main()
    assert solver.stats()["success"] and solver.stats()["n_call_nlp_hess_l"]
    assert solver.stats()["iter_count"] == reference.stats()["iter_count"]
    for name in ("nlp_jac_g", "nlp_hess_l"):
        assert solver.get_function(name).nnz_out() == reference.get_function(name).nnz_out()
    np.testing.assert_allclose(ours, theirs, atol=1e-8)
