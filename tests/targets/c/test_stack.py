"""The header's bounds on the stack, against what calls really take, and UNJAX_SMALL_STACK."""

import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases import normal
from tests.harness.standalone import SANITIZED, run_standalone
from tests.support import assert_matches, assert_same
from tests.targets.c.embedded import Embedded
from tests.targets.c.varied import VARIED
from unjax.targets.c import outlining

SMALL = "-DUNJAX_SMALL_STACK"


@pytest.fixture(scope="module", params=VARIED)
def case(request, tmp_path_factory):
    fn, args = VARIED[request.param]
    return Embedded(tmp_path_factory.mktemp(request.param), fn, *args), jax.jit(fn)(*args)


@pytest.mark.parametrize(
    "build", [("gcc", "-O3"), ("clang", "-O2"), ("gcc", "-O2", SMALL)], ids=" ".join
)
def test_the_bound_holds_here(case, build):
    embedded, expected = case
    ran = embedded.here(*build, "-march=native")
    assert 0 < ran.stack <= ran.stack_bound
    assert_same(ran.results, expected, 1e-4)


@pytest.mark.parametrize("flags", [("-O2",), ("-Os", SMALL)], ids=" ".join)
def test_the_bound_holds_on_the_cortex_m4(case, flags):
    embedded, expected = case
    ran = embedded.on_cortex_m4(*flags)
    assert 0 < ran.stack <= ran.scalar_stack_bound <= ran.stack_bound
    assert SMALL not in flags or ran.scalar_stack_bound < 6000
    assert_same(ran.results, expected, 1e-4)


def attend(x, weights):
    for w in weights:
        x = jax.nn.softmax(x[:, None] * w) @ x + jnp.cumsum(x)[::-1] / 100
    return x, jax.nn.softmax(x[:, None] * jnp.tile(x, 9)).max(1)


ARGS = normal(100), list(normal(5, 100))


def test_large_locals_move_to_the_workspace(tmp_path):
    embedded = Embedded(tmp_path, attend, *ARGS)
    usual, small = embedded.on_cortex_m4(), embedded.on_cortex_m4(SMALL)
    assert usual.stack > 3600 > 1000 > small.stack
    assert small.scalar_stack_bound < usual.stack
    np.testing.assert_equal(small.results, usual.results)


@pytest.mark.parametrize("nests", [0, 64])
def test_the_moved_arrays_stay_in_their_places(monkeypatch, nests):
    monkeypatch.setattr(outlining, "_MOST_INLINE_NESTS", nests)
    program = unjax.trace(attend, *ARGS)
    assert "UJ_ARRAY(float" in program.source("c")
    assert_same(run_standalone(program, ARGS, flags=(*SANITIZED, SMALL)), attend(*ARGS))


def test_the_workspace_for_symbolic_sizes_follows_the_macro():
    def fn(x, w):
        return jnp.sort(jax.nn.softmax(x[:, None] * w) @ w)

    args = normal(30), normal(200)
    program = unjax.trace(fn, jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f"), args[1])
    assert "+ UJ_SPARE_BYTES(" in program.source("c")
    assert_same(run_standalone(program, args, flags=(*SANITIZED, SMALL)), fn(*args))


@pytest.mark.parametrize(("caller", "source"), [([], [SMALL]), ([SMALL], [])])
def test_a_caller_with_another_setting_does_not_link(tmp_path, caller, source):
    unjax.trace(attend, *ARGS).save(tmp_path / "f.c", "c")
    (tmp_path / "main.c").write_text(
        '#include "f.h"\nint main(void) { void (*volatile f)(void) = (void (*)(void))attend; f(); }'
    )
    subprocess.run(["cc", *source, "-c", "f.c"], cwd=tmp_path, check=True)
    for flags, links in ((source, True), (caller, False)):
        command = ["cc", *flags, "main.c", "f.o", "-lm"]
        assert (subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0) == links


def test_a_call_from_python_ignores_the_macro(monkeypatch):
    monkeypatch.setenv("UNJAX_CFLAGS", SMALL)
    assert_matches(attend, *ARGS, target="c")


def test_an_argument_named_stack_keeps_its_macro():
    source = unjax.trace(lambda stack: stack * 2, normal(7)).source("c")
    assert re.findall(r"#define [A-Z]+_STACK_SIZE (\d+)", source) == ["7"]
    assert re.search(r"#define [A-Z]+_CALL_STACK_SIZE \d{4}", source)
