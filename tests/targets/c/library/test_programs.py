"""Every kind of program as a member of a library, and what the self-test notices."""

import re
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import unjax
from tests.harness.boards import BOARDS
from tests.targets.c.library.building import (
    SANITIZED,
    STRICT,
    header_of,
    output_of,
    require_passing,
    saved,
    self_test,
)


def draw(state):
    key, used = jax.random.split(state["key"])
    return {"key": key, "x": state["x"] + jax.random.normal(used, (3,))}, used


def add_to(total, x):
    total[...] += x


def checked(x):
    return eqx.error_if(x, x[0] < 0, "x starts below 0") * 2


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    x = jnp.arange(3.0) + 1
    narrow = {name: x.astype(name) for name in ("bfloat16", "float16", "float8_e4m3fn", "int4")}
    programs = {
        "keys": unjax.trace(draw, {"key": jax.random.key(0), "x": x}),
        "narrow": unjax.trace(partial(jax.tree.map, lambda x: x + x), narrow),
        "scalars": unjax.trace(lambda a, b: (a * 2, b < 0, -b), jnp.bfloat16(1), jnp.int8(-3)),
        "complex": unjax.trace(lambda z, w: {"z": jnp.exp(z) * w}, x * 1j, 2j),
        "empty": unjax.trace(lambda x, y: (x + 1, x.sum() + y), jnp.zeros((0, 3)), 1.0),
        "nothing": unjax.trace(lambda x: None, x),
        "constant": unjax.trace(lambda: 3),
        "reference": unjax.trace(add_to, jax.new_ref(x), x),
        "checked": unjax.trace(checked, x),
        "nan": unjax.trace(lambda x: (jnp.log(-jnp.abs(x)), 1 / (x - x)), x),
        "text": unjax.parse("{ lambda ; a:f32[3]. let b:f32[3] = sin a in (b, a) }"),
        "sparse": unjax.sparse_jacobian(lambda x: x[1:] * x[:-1], x),
        "tangent": unjax.trace(jax.grad(lambda p: p[0] * p[1], allow_int=True), (1.0, 2)),
    }
    with jax.enable_x64(True):
        programs["wide"] = unjax.trace(lambda x, n: (jnp.tanh(x), n << 40), np.ones(3), np.int64(3))
    with pytest.warns(unjax.UnjaxWarning, match="the self-test proves little of lib_nan"):
        return saved(tmp_path_factory.mktemp("kinds"), programs), len(programs)


@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", ["-O1", *SANITIZED]), ("clang", ["-O2"]), ("g++", ["-O2"])]
)
def test_every_kind_passes(kinds, compiler, flags):
    require_passing(*kinds, compiler, flags)


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_every_kind_passes_on_other_processors(kinds, board):
    board.require()
    folder, count = kinds
    sources, flags = [folder / "lib.c", folder / "lib_self_test.c"], ["-DLIB_SELF_TEST_MAIN"]
    passed = f"lib: the self-test passed ({count} of {count} functions)\n"
    assert board.run(sources, folder, [*flags, "-std=c11", *STRICT]) == (0, passed)


def test_the_header_has_statuses_and_patterns(kinds):
    header = header_of(kinds[0])
    assert re.search(r"Returns 1 for: x starts below 0 \*/ int lib_checked\(", header)
    assert "#define LIB_SPARSE_NONZEROS 4" in header
    statements = 'float x[3] = {-1}; printf("%d", lib_checked(x, x, &workspace));'
    assert output_of(kinds[0], statements, ["-O0"]) == "1"


def test_symbolic_sizes(tmp_path):
    def step(state, gain):
        return {"x": gain * state["x"][::-1], "y": 2 * state["y"], "n": state["n"] + 1}

    def flip(state):
        state["x"] = state["x"][::-1]

    state = {"x": jnp.ones((4, 2)), "y": jnp.ones(4), "n": jnp.int32(0)}
    specs = jax.export.symbolic_args_specs(state, {"x": "b, 2", "y": "b", "n": None})
    programs = {"step": unjax.trace(step, specs, 1.0), "flip": unjax.trace(flip, specs)}
    folder = saved(tmp_path, {**programs, "fixed": unjax.trace(jnp.sin, 1.0)})
    require_passing(folder, 3, "g++")
    statements = """
        (void)workspace;
        float x[100][2] = {{1, 2}}, y[100] = {3};
        lib_state state = {.x = x[0], .y = y};
        void *const memory = malloc(lib_step_workspace_size(100));
        const int status = lib_step(100, &state, 2, &state, memory);
        printf("%d %g %g %d ", status, x[99][1], y[0], (int)state.n);
        printf("%d ", lib_step(0, &state, 2, &state, memory));
        printf("%d", lib_step_workspace_size(-1) == SIZE_MAX);
        free(memory);
    """
    assert output_of(folder, statements, SANITIZED) == "0 4 6 1 -1 1"


def test_the_self_test_starts_from_what_was_traced(tmp_path):
    def narrow_domain(x, matrix):
        x = eqx.error_if(x, jnp.abs(x - 1000) > 100, "out of range")
        return x * jnp.linalg.cholesky(matrix)

    shape = jax.ShapeDtypeStruct((6, 6), "float32")
    folder = saved(tmp_path, {"f": unjax.trace(narrow_domain, 1000.0, shape)})
    assert "NAN" not in (folder / "lib_self_test.c").read_text().partition('"lib.h"')[2]
    require_passing(folder, 1, flags=["-O0"])


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("0.375f", "0.376f", r"lib_f: out0, element 1, is off by \S+"),
        ("sinf", "cosf", r"lib_f: out0, element 0"),
        ("sinf(", "NAN * sinf(", r"lib_f: out0, element 0, is off by -?nan"),
        ("77", "78", r"lib_f: out1, element 0, is off by 1\n"),
        ("return 0;", "return 3;", r"lib_f: the status, element 0, is off by 3\n"),
    ],
)
def test_the_self_test_fails_on_wrong_code(tmp_path, old, new, report):
    weights = np.array([0.5, 0.375], "f")
    program = unjax.trace(lambda x, n: (weights * jnp.sin(x), n + 77), 0.0, 0)
    folder = saved(tmp_path, {"f": program})
    runtime, include, code = (folder / "lib.c").read_text().partition('#include "lib.h"')
    assert old in code
    (folder / "lib.c").write_text(runtime + include + code.replace(old, new))
    status, output = self_test(folder, flags=["-O0"])
    assert status == 1 and re.match(report, output) and output.endswith("the self-test FAILED\n")


def test_a_function_that_cannot_be_run_is_left_out_of_the_test(tmp_path):
    calls = []
    programs = {
        "acts": unjax.trace(lambda x: io_callback(calls.append, None, x), 1.0),
        "fails": unjax.trace(lambda x: eqx.error_if(x, x == x, "always"), 1.0),
    }
    with pytest.warns(unjax.UnjaxWarning) as warned:
        folder = saved(tmp_path, programs)
    messages = "\n".join(str(x.message) for x in warned)
    assert "leaves out lib_acts, since" in messages and "leaves out lib_fails, since" in messages
    assert "It leaves out lib_acts, lib_fails." in header_of(folder).replace(" * ", " ")
    assert self_test(folder) == (0, "lib: the self-test passed (0 of 2 functions)\n")
    assert not calls
