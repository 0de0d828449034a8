import pickle
import subprocess
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from safetensors.numpy import load_file, save_file
from scipy.linalg import block_diag
from scipy.sparse import csc_array, random_array

import unjax
from tests.cases import normal
from tests.sparse.checks import as_dense, dense_jacobian
from tests.support import TARGETS, as_numpy, import_file
from unjax.sparse.colouring import plan


def residuals(state, gain, *, scale=2.0):
    """Of a chain."""
    x, v = state["position"], state["velocity"]
    return {"a": scale * jnp.diff(x) * gain, "b": (jnp.sin(v) * x[:3], jnp.sum(x > 0))}


STATE = {"position": normal(5), "velocity": normal(3)}


@pytest.mark.parametrize("target", TARGETS)
def test_it_has_the_signature_of_the_function_on_every_target(target):
    program = unjax.sparse_jacobian(residuals, STATE, 0.5, scale=3.0)
    assert program.name == "residuals_jacobian" and program.sparsity.shape == (8, 8)
    nonzeros = as_numpy(program.compile(target)(STATE, 1.5, scale=4.0))
    expected = dense_jacobian(partial(residuals, scale=4.0), STATE)(STATE, 1.5)
    assert nonzeros.dtype == np.float32 and nonzeros.size == np.count_nonzero(expected)
    np.testing.assert_allclose(as_dense(program, nonzeros), expected, 1e-6)
    program.check(STATE, 1.5, scale=4.0, target=target)


def test_a_module_is_differentiated_by_its_arrays():
    layer, x = eqx.nn.Linear(3, 2, key=jax.random.key(0)), normal(3)
    program = unjax.sparse_jacobian(lambda layer, x: layer(x), layer, x)
    expected = np.hstack([np.kron(np.eye(2), x), np.eye(2)])
    np.testing.assert_allclose(as_dense(program, program.compile("numpy")(layer, x)), expected)


def test_the_pattern_survives_a_pickle_and_other_programs_have_none():
    program = unjax.sparse_hessian(lambda x: jnp.sum(x[1:] * x[:-1]), normal(4))
    assert np.array_equal(as_dense(pickle.loads(pickle.dumps(program))), np.eye(4, k=1))
    assert unjax.trace(jnp.sin, normal(4)).sparsity is None


def test_the_header_holds_the_pattern(tmp_path):
    program = unjax.sparse_jacobian(lambda x: x[1:] * x[:-1], normal(40))
    program.save(tmp_path / "chain.c", name="chain")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "chain.h"
        static const int starts[] = CHAIN_COLUMN_STARTS, rows[] = CHAIN_ROW_INDICES;
        static _Alignas(64) char workspace[CHAIN_WORKSPACE_SIZE + 1];
        int main(void) {
            float x[CHAIN_COLUMNS], nonzeros[CHAIN_NONZEROS];
            for (int j = 0; j < CHAIN_COLUMNS; j++) x[j] = j + 1;
            chain(x, nonzeros, workspace);
            for (int j = 0; j < CHAIN_COLUMNS; j++)
                for (int k = starts[j]; k < starts[j + 1]; k++)
                    printf("%d %d %g\\n", rows[k], j, nonzeros[k]);
            return CHAIN_ROWS != 39;
        }""")
    subprocess.run(["cc", "main.c", "chain.c", "-lm"], cwd=tmp_path, check=True)
    lines = subprocess.check_output(tmp_path / "a.out", text=True).splitlines()
    rows, columns, values = np.loadtxt(lines, int).T
    expected = jax.jacobian(lambda x: x[1:] * x[:-1])(np.arange(1.0, 41))
    assert np.array_equal(csc_array((values, (rows, columns))).toarray(), expected)


def test_weights_can_be_swapped_unless_their_zeros_shaped_the_pattern(tmp_path):
    def fn(params, x):
        return jnp.tanh(params["band"] @ x) * params["gain"]

    params = {"band": jnp.eye(4) + jnp.eye(4, k=1), "gain": jnp.arange(1.0, 5)}
    program = unjax.sparse_jacobian(partial(fn, params), normal(4))
    with pytest.warns(unjax.UnjaxWarning, match="lacks .*band"):
        program.save(tmp_path / "model.py", "numpy", weights="model.safetensors")
    (key,) = load_file(tmp_path / "model.safetensors")
    other = {**params, "gain": normal(4)}
    save_file({key: other["gain"]}, tmp_path / "model.safetensors")
    nonzeros = import_file(tmp_path / "model.py").fn_jacobian(normal(4))
    expected = jax.jacobian(fn, 1)(other, normal(4))
    np.testing.assert_allclose(as_dense(program, nonzeros), expected, 1e-5, 1e-7)


@pytest.mark.parametrize(("fn", "size"), [(jnp.sin, 0), (lambda x: (), 3), (lambda x: x.sum(), 0)])
def test_an_empty_matrix_has_no_nonzeros(fn, size):
    program = unjax.sparse_jacobian(fn, normal(size))
    assert program.sparsity.shape[1] == size and program.compile("c")(normal(size)).size == 0


def test_a_library_holds_the_pattern_and_says_what_the_function_is(tmp_path):
    unjax.save_library(tmp_path / "rod", {"slope": unjax.sparse_jacobian(residuals, STATE, 0.5)})
    header = (tmp_path / "rod" / "rod.h").read_text()
    assert "ROD_SLOPE_NONZEROS 14" in header and "Jacobian of residuals, by state" in header


def passes(matrix, modes=("forward", "reverse")):
    pattern = csc_array(matrix, dtype=bool)
    rows, columns = (x.astype(np.int64) for x in pattern.tocoo().coords)
    return {x.mode: x.passes for x in plan(pattern, rows, columns, modes)}


def test_the_colours_are_few():
    band, arrow = sum(np.eye(50, k=k) for k in range(-2, 3)), np.eye(50)
    arrow[0] = arrow[:, 0] = 1
    assert passes(band) == {"forward": 5}
    assert passes(np.ones((2, 50))) == {"reverse": 2}
    assert passes(arrow) == {"forward": 2, "reverse": 1}
    assert passes(arrow, ["forward"]) == {"forward": 50}


@pytest.mark.parametrize("seed", range(4))
def test_any_constant_matrix_is_recovered(seed):
    matrix = random_array((30, 40), density=0.08, random_state=seed).toarray().astype("f")
    matrix[seed], matrix[:, 3] = seed % 2, seed // 2
    program = unjax.sparse_jacobian(lambda x: matrix @ x, normal(40))
    assert np.array_equal(as_dense(program, program.compile("numpy")(normal(40))), matrix)


def test_a_dense_row_through_a_while_loop_goes_forward():
    def fn(x):
        return lax.while_loop(lambda y: y < 10, lambda y: 2 * y, x @ x)

    program, x = unjax.sparse_jacobian(fn, normal(6)), np.ones(6, "f")
    assert program.compile("numpy")(x).tolist() == [4] * 6


def test_what_cannot_be_batched_takes_one_pass_after_another():
    def fn(x):
        return lax.ragged_dot(x, weights, np.array([1, 1], np.int32))

    weights, x = normal(2, 2, 1), normal(2, 2)
    program = unjax.sparse_jacobian(fn, x)
    expected = block_diag(weights[0].T, weights[1].T)
    np.testing.assert_allclose(as_dense(program, program.compile("numpy")(x)), expected)


def no_derivative(x):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)


@pytest.mark.parametrize(
    ("make", "fn", "args", "message"),
    [
        (unjax.sparse_jacobian, lambda: 1.0, (), "first argument has no array"),
        (unjax.sparse_jacobian, lambda how, x: x, ("fast", normal(2)), "has no array"),
        (unjax.sparse_jacobian, jax.jit(lambda n, x: x, static_argnums=0), (2, 1.0), "no array"),
        (unjax.sparse_jacobian, lambda s: s["x"], ({"x": 1.0, "n": 2},), r"s\['n'\] is of type"),
        (unjax.sparse_jacobian, jnp.fft.fft, (normal(4),), "result is of type complex64"),
        (unjax.sparse_hessian, jnp.sin, (normal(4),), "gives 4 numbers"),
        (unjax.sparse_jacobian, no_derivative, (normal(2),), "cannot differentiate no_derivative"),
        (
            unjax.sparse_jacobian,
            jnp.sin,
            jax.export.symbolic_args_specs((normal(2),), "n"),
            "needs fixed sizes",
        ),
    ],
)
def test_what_has_no_sparse_derivative_is_refused_with_the_cause(make, fn, args, message):
    with pytest.raises(unjax.UnjaxError, match=message):
        make(fn, *args)
