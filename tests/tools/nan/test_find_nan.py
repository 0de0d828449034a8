import functools
import inspect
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
from tests.programs import PROGRAMS
from tests.support import is_inexact

WITHOUT_FLOATS = {"integer_arithmetic", "nested_control_flow"}
MIXED = jnp.array([4.0, -1.0, 9.0, 0.0])


def line_of(fn, comment="# fault"):
    lines, first = inspect.getsourcelines(fn)
    (offset,) = [at for at, line in enumerate(lines) if line.rstrip().endswith(comment)]
    return first + offset


def find(fn, *args, **options):
    return unjax.find_nan(unjax.trace(fn, *args), *args, **options)


@functools.cache
def built(name):
    return PROGRAMS[name]()


def harmless(x):
    return jnp.where(x < -1e30, jnp.log(-1 - jnp.abs(x)), x)


def is_float(leaf):
    return is_inexact(jnp.result_type(leaf))


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - WITHOUT_FLOATS))
def test_names_the_planted_line_in_both_passes(name):
    fn, args = built(name)

    def planted(knobs, *args):
        floats = filter(is_float, jax.tree.leaves(fn(*args)))
        total = sum(harmless(lax.stop_gradient(x)).sum() for x in floats)
        return total * jnp.sqrt(knobs[0] * knobs[1])  # fault

    program = unjax.trace(jax.value_and_grad(planted), jnp.ones(2), *args)
    forward = unjax.find_nan(program, jnp.array([-1.0, 1.0]), *args)
    backward = unjax.find_nan(program, jnp.array([0.0, 1.0]), *args)
    assert (forward.primitive, forward.backward) == ("sqrt", False)
    assert (backward.primitive, backward.backward) == ("mul", True)
    assert {(x.file, x.line) for x in (forward, backward)} == {(__file__, line_of(planted))}


# Diffrax refuses a NaN, and the sampler has no float argument.
@pytest.mark.parametrize(
    "name", sorted(PROGRAMS.keys() - WITHOUT_FLOATS - {"diffrax_adaptive_solve", "random_sampling"})
)
def test_follows_a_nan_through_a_whole_program(name):
    fn, args = built(name)

    def spoil(x):
        x = harmless(x)
        return x + jnp.log(-1 - jnp.abs(x))  # fault

    found = find(
        lambda *args: fn(*jax.tree.map(lambda x: spoil(x) if is_float(x) else x, args)), *args
    )
    assert (found.primitive, found.line) == ("log", line_of(spoil))


MATRIX = np.arange(1.0, 17.0, dtype=np.float32).reshape(4, 4)
MESH = Mesh(np.array(jax.devices()[:4]), ("i",))


def sharded(body):
    return jax.shard_map(body, mesh=MESH, in_specs=P("i"), out_specs=P("i"))


CARRIERS = {
    "transpose": lambda x: x.T[::-1],
    "pad": lambda x: jnp.pad(x, 1)[1:4],
    "sum": lambda x: x.sum(1),
    "max": lambda x: x.max(0),
    "cumsum": lambda x: jnp.cumsum(x, 1),
    "dot": lambda x: x @ MATRIX,
    "batched dot": lambda x: jnp.einsum("bi,bj->bij", MATRIX, x),
    "gather": lambda x: x[jnp.array([3, 0, 2])],
    "scatter": lambda x: jnp.zeros((3, 4)).at[jnp.array([0, 2, 0, 1])].add(x),
    "update": lambda x: lax.dynamic_update_slice(x, x[2:], (0, 0)),
    "sort": lambda x: jnp.sort(x, 1),
    "convolve": lambda x: jnp.convolve(x.ravel(), jnp.ones(2)),
    "window": lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 2), (2, 2), "VALID"),
    "fft": lambda x: jnp.fft.fft(x),
    "cholesky": lambda x: jnp.linalg.cholesky(x[:, :, None] * x[:, None] + jnp.eye(4)),
    "scan": lambda x: lax.scan(lambda c, row: (row, c), jnp.ones(4), x, reverse=True)[1],
    "ppermute": sharded(lambda x: lax.ppermute(x, "i", [(0, 1), (2, 3)])),
    "psum": sharded(lambda x: lax.psum(x, "i")),
    "all_to_all": sharded(lambda x: lax.all_to_all(x, "i", 1, 0, tiled=True)),
    "psum_scatter": sharded(lambda x: lax.psum_scatter(x, "i", scatter_dimension=1, tiled=True)),
}


@pytest.mark.parametrize("carry", CARRIERS.values(), ids=CARRIERS)
def test_tells_apart_two_nans_in_one_array(carry):
    """Whatever JAX lets the earlier NaN reach is selected away; the later one is left."""
    early, late = np.ones((2, 4, 4), np.float32)
    early[0, 1] = late[2, 3] = -1
    reached = np.isnan(jax.jit(carry)(jnp.sqrt(early)))

    def fn(early, late):
        x = jnp.sqrt(early)
        x = x + jnp.log(late)  # fault
        return jnp.where(reached, 0, carry(x))

    found = find(fn, early, late)
    assert (found.primitive, found.line, found.index) == ("log", line_of(fn), (2, 3))


def test_a_nan_that_is_selected_away_does_not_count():
    assert find(lambda x: jnp.where(x >= 0, jnp.sqrt(x), 0.0), MIXED) is None


def test_reports_iteration_element_and_operands():
    def body(state):
        count, x = state
        logs = lax.map(lambda y: lax.cond(y < 5, jnp.log, jnp.abs, y), x)  # fault
        return count + 1, logs

    found = find(lambda x: lax.while_loop(lambda s: s[0] < 5, body, (0, x)), jnp.array([9.0, 2.0]))
    assert (found.line, found.iterations, found.result) == (line_of(body), (2, 1), "result[1]")
    np.testing.assert_allclose(found.operands, [np.log(np.log(2))], rtol=1e-5)
    assert "iteration 2 of while_loop, iteration 1 of scan, branch 1 of cond" in str(found)


def test_looks_inside_a_derivative_rule():
    def backward(x, gradient):
        return (gradient * jnp.log(x),)  # fault

    fn = jax.custom_vjp(lambda x: x)
    fn.defvjp(lambda x: (x, x), backward)

    def loss(x):
        return fn(x).sum()  # fault

    # Before 0.12.2, JAX gives the equations of a backward rule the line of the call.
    line = line_of(backward if jax.__version_info__ >= (0, 12, 2) else loss)
    found = find(jax.grad(loss), MIXED)
    assert (found.primitive, found.line, found.backward) == ("log", line, True)


def test_names_the_shard():
    found = find(sharded(lambda x: lax.psum(jnp.sqrt(x), "i")), MIXED)
    assert found.primitive == "sqrt" and "shard 1 of shard_map" in str(found)


def test_a_reference_that_is_passed_in_is_a_result():
    def fn(ref):
        ref[...] = jnp.sqrt(ref[...])

    assert find(fn, jax.new_ref(MIXED)).primitive == "sqrt"


def test_says_when_the_nan_was_passed_in():
    found = find(lambda params: params["w"][1:] * 2, {"w": jnp.array([np.nan, 1, np.nan])})
    assert (found.primitive, found.argument, found.index) == (None, "params['w']", (2,))


def test_infinities_count_by_option():
    def fn(x):
        return jnp.exp(x) - x

    assert find(fn, 100.0) is None
    assert find(fn, 100.0, inf=True).primitive == "exp"
    assert find(lambda x: jnp.tanh(jnp.exp(x)), 100.0, inf=True) is None


def test_says_when_jit_rewrites_the_nan_away():
    # XLA multiplies by the reciprocal, which is subnormal and so counts as zero.
    found = find(lambda x: jnp.sqrt(0.5 - x / 1e38), 1e38)
    assert found.primitive == "sqrt" and "Under `jax.jit` it does not appear" in str(found)


def test_never_answers_none_when_only_jit_makes_the_nan():
    with pytest.raises(unjax.UnjaxError, match="one by one"):
        find(lambda x: jnp.sqrt(x / 1e38 - 0.5), 1e38)


def test_refuses_wrong_arguments():
    with pytest.raises(unjax.UnjaxError, match=r"x: expected float32\[4\]"):
        unjax.find_nan(unjax.trace(lambda x: x, MIXED), np.ones(3))


def test_works_on_a_text_without_jax():
    text = str(jax.make_jaxpr(lambda x: jnp.sin(jnp.log(x)))(MIXED))
    code = (
        "import sys; sys.modules['jax'] = None; import unjax, numpy as np; "
        "print(unjax.find_nan(unjax.parse(sys.argv[1]), np.array([1.0, 2.0, -3.0, 4.0])))"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, text], text=True)
    assert "NaN from log at line" in shown and "log(-3.0) = nan at [2]" in shown


def test_a_nan_that_a_mask_hides_is_not_blamed_for_a_later_one():
    def fn(x):
        picked = (jax.nn.one_hot(0, 4) * jnp.log(x)).sum()
        return picked + jnp.sqrt(x[1])  # fault

    report = find(fn, MIXED)
    assert (report.primitive, report.line) == ("sqrt", line_of(fn))
    assert "sqrt" in unjax.minimize(unjax.trace(fn, MIXED), MIXED).source()


def test_a_nan_that_only_jit_hides_behind_a_mask_is_reported():
    def fn(x):
        return (x > 0).astype(x.dtype) * jnp.log(x)

    assert np.isnan(fn(MIXED)).any()
    assert "Under `jax.jit` it does not appear" in str(find(fn, MIXED))


def test_a_nan_that_only_the_excess_precision_of_bfloat16_makes():
    def fn(x):
        return jnp.sqrt(1 - (x + 1).astype(jnp.float32))  # In bfloat16, x + 1 would round to 1.

    x = jnp.full(4, 1e-3, jnp.bfloat16)
    assert np.isnan(jax.jit(fn)(x)).all()
    assert unjax.find_nan(unjax.trace(fn, x), x).primitive == "sqrt"
