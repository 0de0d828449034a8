"""What is stored and what is not. Every program is checked against JAX as well."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from benchmarks.workloads import normal32
from tests.support import SHARED, assert_matches, assert_same, needs_shared
from unjax.program import loaded_of
from unjax.targets.c import explain

RNG = np.random.default_rng(0)
N = 500
POINTS = RNG.uniform(0, 8, (N, 3)).astype(np.float32)


def explained(fn, *args, tolerance=2e-4):
    return explain(loaded_of(assert_matches(fn, *args, target="c", tolerance=tolerance)).function())


def loop_nests(found):
    return [nest for nest in found.nests if nest.kind == "loops"]


def squared_distances(x, y):
    return ((x[:, None] - y[None]) ** 2).sum(-1)


def forces_with_scatter(x):
    gaps, diagonal = [p[:, None] - p[None, :] for p in x.T], jnp.diag_indices(N)
    r2 = (sum(gap**2 for gap in gaps) + 0.5).at[diagonal].set(1.0)
    pull = (1 / (r2 * jnp.sqrt(r2))).at[diagonal].set(0.0)
    return [(pull * gap).sum(1) for gap in gaps]


def forces_with_eye(x):
    gaps = x[:, None] - x[None]
    pull = jnp.where(jnp.eye(N, dtype=bool), 0, ((gaps**2).sum(-1) + 0.5) ** -1.5)
    return (pull[..., None] * gaps).sum(1)


def forces_with_constant_indices(x):
    pull = (1 / (squared_distances(x, x) + 0.5)).at[np.diag_indices(N)].set(0)
    return pull @ x


def normalised_by_columns(x):
    kernel = jnp.exp(-squared_distances(x, x))
    return (kernel / kernel.sum(0)).sum(1)


def chamfer_distance(x):
    distances = squared_distances(x, x[::-1] * 0.9)
    return distances.min(0).sum() + distances.min(1).sum()


def many_features(x):
    wide = jnp.sin(x @ jnp.arange(36.0).reshape(3, 12) / 200)
    return jax.nn.logsumexp(-squared_distances(wide, wide), 1).sum()


PAIRWISE = {
    "scatter": forces_with_scatter,
    "eye": forces_with_eye,
    "constant indices": forces_with_constant_indices,
    "two passes": normalised_by_columns,
    "gradient of forces": jax.grad(lambda x: (forces_with_eye(x) ** 2).mean()),
    "gradient of a minimum": jax.grad(chamfer_distance),
    "gradient over many features": jax.grad(many_features),
}


@pytest.mark.parametrize("name", PAIRWISE)
def test_a_pairwise_program_stores_no_square(name):
    buffers = explained(PAIRWISE[name], POINTS).buffers
    assert not [b for b in buffers if b.type.shape.count(N) > 1 and b.nbytes >= N * N]


def test_a_select_lets_no_nan_through_from_the_diagonal():
    def fn(x):
        gaps = x[:, None] - x[None]
        return (gaps / gaps).at[jnp.diag_indices(len(x))].set(0).sum(1)

    assert explained(fn, np.arange(300, dtype=np.float32)).workspace_bytes == 0


@needs_shared
def test_the_printed_nbody_step_is_one_threaded_nest():
    found = explain(loaded_of(unjax.parse((SHARED / "examples/nbody.txt").read_text())).function())
    assert found.workspace_bytes < 100_000
    assert [(x.threaded, x.vectorised) for x in loop_nests(found)[1:]] == [(True, True)]


def test_softmax_and_its_gradient_keep_one_row():
    fn = jax.grad(lambda x: (jax.nn.softmax(x) ** 2).sum())
    found = explained(fn, normal32(RNG, 300, 700))
    assert found.workspace_bytes == 0 and len(loop_nests(found)) == 1


def test_a_stencil_swaps_two_buffers():
    def step(_, u):
        return u.at[1:-1, 1:-1].add(0.2 * (u[2:, 1:-1] + u[1:-1, :-2] - 2 * u[1:-1, 1:-1]))

    u = normal32(RNG, 40, 448)
    assert explained(lambda u: lax.fori_loop(0, 7, step, u), u).workspace_bytes < 2.1 * u.nbytes


@pytest.mark.parametrize(
    "step",
    [
        lambda i, x: x.at[i].set(x[i - 1] * 2 + 1),
        lambda i, x: lax.cond(i % 2 == 0, lambda: x.at[i, :9].add(x[0, 9:18]), lambda: x),
        lambda i, x: x * 0.5 + i,
    ],
    ids=["row", "in a branch", "elementwise"],
)
def test_a_loop_updates_its_array_in_place(step):
    found = explained(lambda x: lax.fori_loop(0, 9, step, x), normal32(RNG, 50, 40))
    assert found.workspace_bytes == 0


def test_an_array_that_is_needed_later_is_not_overwritten():
    def fn(x, i):
        y = jnp.sin(x)
        return y.at[i].set(5.0), y.at[i + 1].add(y[i]), y

    assert len(loop_nests(explained(fn, normal32(RNG, 50, 40), 3))) >= 3


def test_carries_that_trade_places():
    def fn(a, b, p, q):
        step = lambda _, c: (c[1], c[0] + c[1][::-1], c[3], c[2])  # noqa: E731
        return lax.fori_loop(0, 5, step, (a, b, p, q))

    assert_matches(fn, np.arange(300), np.arange(300) ** 2, 1, 2, target="c")


def test_tiny_matrices_in_a_loop_need_no_memory():
    def step(cov, z):
        gain = jnp.linalg.solve(cov @ cov.T + jnp.eye(3), cov)
        return cov - 0.1 * gain, gain @ z

    found = explained(lambda *args: lax.scan(step, *args), POINTS[:3] / 8, POINTS[:20])
    assert found.buffers == [] and loop_nests(found) == []


def test_work_that_no_iteration_changes_is_done_once():
    def fn(w, x):
        return lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x + jnp.exp(w)), x)

    source = assert_matches(fn, POINTS[:, 0] / 8, POINTS[:, 1], target="c").source("c")
    assert source.rindex("exp_f32") < source.rindex("for (int step")


def test_a_transposed_sum_in_tiles():
    x = normal32(RNG, 270, 270)
    assert "tile_row" in assert_matches(lambda x: x.T + x, x, target="c").source("c")


def test_indices_beyond_32_bits():
    def fn(x, i):
        return lax.dynamic_slice((x[:, None] * x[None]).ravel(), [i], [40])

    x, start = np.arange(50_000, dtype=np.float32), 2_400_000_001
    with jax.enable_x64(True):
        got = unjax.trace(fn, x, start).compile("c")(x, start)
    assert_same(got, x[start // len(x)] * x[1:41])


def test_a_value_is_rounded_the_same_way_for_its_maximum_and_for_its_other_users():
    def fn(x, scale):
        y = x * scale
        return (y - y.max(1, keepdims=True)).max(1), (y >= y.max(1, keepdims=True)).sum(1)

    x, scale = normal32(RNG, 20, 100), np.float32(3e12)
    gaps, counts = unjax.trace(fn, x, scale).compile("c")(x, scale)
    assert not gaps.any() and (counts == 1).all()


def test_so_is_a_pairwise_value_that_is_recomputed():
    def fn(x):
        y = x[:, None] * x[None]
        return (y - y.max(0)).max(0)

    x = normal32(RNG, N) * 1e6
    program = unjax.trace(fn, x)
    assert not program.compile("c")(x).any()
    assert explain(loaded_of(program).function()).workspace_bytes < N * N
