"""The tools and the text reader, on programs with symbolic sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases.symbolic import CASES, specs
from tests.support import TARGETS, assert_same, every_target
from unjax.tools.bench import bench


def root_of_the_rest(x):
    return jnp.sqrt(x[:, 1:] / x.shape[0]).sum(0)


def read(way, fn=root_of_the_rest, types=("f32[batch,length]",)):
    if way == "function":
        return unjax.trace(fn, *specs(*types))
    closed = jax.make_jaxpr(fn)(*specs(*types))
    return unjax.from_jaxpr(closed) if way == "jaxpr" else unjax.parse(str(closed))


every_way = pytest.mark.parametrize("way", ["function", "jaxpr", "text"])
NEGATIVE = np.array([[1, 2, 3, 4], [5, 6, -7, 8]], np.float32)


def test_example_arguments_keep_the_constraints():
    types = specs("f32[m,n]", "f32[2*m]", constraints=["n >= 40", "mod(n, 8) == 0"])
    x, y = unjax.trace(lambda x, y: (x, y), *types).example_args()
    assert x.shape[1] == 40 and y.shape == (2 * x.shape[0],)


@every_way
@every_target
def test_check_tries_several_sizes(way, target):
    report = read(way).check(target=target)
    assert {"batch=1, length=1", "batch=3, length=37"} <= set(report.sizes)
    assert "agrees" in str(report) and "batch=1, length=1" in str(report)
    assert read(way).check(NEGATIVE, target=target).sizes == ("batch=2, length=4",)


@every_target
def test_check_finds_a_branch_on_a_size(target):
    program = read("function", lambda x: x if x.shape[0] == 1 else x - x.mean(0))
    with pytest.raises(AssertionError, match=r"(?s)With batch=1, .*`batch == 1`"):
        program.check(target=target)


def test_check_compares_gradients():
    case = CASES["custom_rules"]
    assert "gradients" in str(unjax.trace(case.fn, *case.specs()).check(gradients=True))


@every_way
def test_bench(way):
    report = str(bench(read(way), [NEGATIVE], TARGETS, seconds=0.01))
    assert all(target in report for target in TARGETS)


@every_way
def test_find_nan(way):
    assert "sqrt" in str(unjax.find_nan(read(way), NEGATIVE))
    assert unjax.find_nan(read(way), abs(NEGATIVE)) is None


@every_way
def test_minimize(way):
    source = unjax.minimize(read(way), NEGATIVE, failure="nan").source()
    assert "sqrt" in source and "sum" not in source


@every_way
@pytest.mark.parametrize("args", [(), (NEGATIVE,)], ids=["alone", "arguments"])
def test_explain(way, args, tmp_path):
    unjax.explain(read(way), *args).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "f32[batch,length]" in page and f"for batch={2 if args else 3}" in page


def printed(name):
    return str(jax.make_jaxpr(CASES[name].fn)(*CASES[name].specs()))


def test_a_text_is_held_to_the_constraints_that_it_needs():
    with pytest.warns(unjax.UnjaxWarning, match="The equations need n >= 3"):
        function = unjax.parse(printed("ranking")).compile("numpy")
    with pytest.raises(TypeError, match="n >= 3"):
        function(np.zeros((2, 2), np.float32))


@pytest.mark.filterwarnings("error")
def test_a_text_takes_its_constraints():
    function = unjax.parse(printed("ranking"), constraints=["n >= 5"]).compile("numpy")
    with pytest.raises(TypeError, match="n >= 5"):
        function(np.zeros((2, 4), np.float32))


@pytest.mark.parametrize("constraint", ["n < 3", "n", "n >= ", "2 <= 1", "1 <= n <= 2"])
def test_a_bad_constraint_gets_a_message(constraint):
    with pytest.raises(unjax.UnjaxError, match="constraint"):
        unjax.parse(printed("slices"), constraints=[constraint])


def test_inputs_may_fix_some_sizes_of_a_text_and_rename_others():
    function = unjax.parse(printed("slices"), inputs=["f32[2,steps]"]).compile("numpy")
    assert_same(function(NEGATIVE), CASES["slices"].fn(NEGATIVE))
    with pytest.raises(TypeError, match=r"\[2,steps\]"):
        function(NEGATIVE.T)
