import os
import pty
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.programs import PROGRAMS
from tests.tools.explain.pages import ARGS, data_of, model, rows_in, text_of


def labels(data, runs):
    return [data["rows"][at]["label"] for at in sorted(rows_in(runs))]


def test_counts_flops_bytes_and_memory():
    def fn(a, b):
        return lax.scan(lambda x, _: (jnp.tanh(x @ b), None), a, length=10)[0]

    summary = str(unjax.explain(unjax.trace(fn, jnp.ones((5, 10)), jnp.ones((10, 10)))))
    # Each product is 2 * 5 * 10 * 10 FLOPs on 200 + 400 + 200 bytes.
    assert re.search(r"dot_general +10 +10 k +8 kB", summary)
    assert summary.startswith("fn: 3 equations, 10.5 k FLOPs, 12 kB read and written, 1.2 kB peak")


@pytest.mark.parametrize(
    ("name", "table", "entry"),
    [
        ("sharded_collectives", "metadata", "ppermute"),
        ("xla_metadata_tags", "metadata", "stage=encode"),
        ("pallas_blocked_kernel", "primitives", "program_id"),
        ("nested_control_flow", "primitives", "cond"),
    ],
)
def test_fills_its_tables(name, table, entry):
    fn, args = PROGRAMS[name]()
    data = data_of(unjax.explain(unjax.trace(fn, *args), *args))
    assert any(entry in str(cells) for cells, _ in data["tables"][table]["entries"])


def test_each_call_of_a_shared_function_has_its_own_lines():
    inner = jax.jit(lambda x: x * 3)
    data = data_of(unjax.explain(unjax.trace(lambda x, y: (inner(x), inner(y)), 1.0, 2.0)))
    products = [at for at, row in enumerate(data["rows"]) if row["op"] == "mul"]
    for at, operand in zip(products, "xy", strict=True):
        (line,) = (text_of(x) for x in data["code"]["c"]["lines"] if at in rows_in(x[2]))
        assert f"{operand} * 3" in line


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jnp.concatenate([jnp.sin(x), jnp.cos(x)])[:100],
        lambda x: jnp.stack([jnp.sin(x[0]), jnp.cos(x[0])])[0],
        lambda x: lax.scan(lambda c, _: (jnp.cos(c), None), jnp.sin(x), length=0)[0],
    ],
)
def test_what_only_the_loops_drop_is_said_to_be_removed(fn):
    data = data_of(unjax.explain(unjax.trace(fn, np.ones(100, np.float32))))
    removed = labels(data, data["code"]["c"]["removed"]["no result needs it"])
    assert "cos" in removed and "sin" not in removed


def test_the_time_goes_to_the_nest_that_takes_it_and_the_saved_c_has_no_clock():
    def fn(x):
        # Some thousand times the work of the other result, on any machine.
        heavy = lax.fori_loop(0, 20, lambda _, y: jnp.sin(y), x)
        return heavy, jnp.exp(x[0, :40])

    x = np.ones((500, 200), np.float32)
    program = unjax.trace(fn, x)
    source, data = program.source("c"), data_of(unjax.explain(program, x))
    for table in ("nests", "equations"):
        _, runs = max(data["tables"][table]["entries"], key=lambda entry: entry[0][-1][1])
        assert "sin" in labels(data, runs) and "exp" not in labels(data, runs)
    assert program.source("c") == source and "unjax_lap" not in source
    assert list(map(text_of, data["code"]["c"]["lines"])) == source.splitlines()
    assert "Time" not in data_of(unjax.explain(program))["tables"]["nests"]["columns"]


def test_a_page_without_a_compiler_says_why_it_has_no_times(monkeypatch):
    monkeypatch.setenv("CC", "/no/such/compiler")
    data = data_of(unjax.explain(unjax.trace(jnp.sin, 1.0), 1.0))
    assert "not timed" in data["tables"]["nests"]["note"] and data["code"]["c"]["lines"]


def test_a_jitted_function_has_the_memory_chart_of_its_equations():
    plain, jitted = (data_of(unjax.explain(unjax.trace(x, *ARGS))) for x in (model, jax.jit(model)))
    assert [size for *_, size in plain["memory"]] == [size for *_, size in jitted["memory"]]
    assert len(jitted["memory"]) > 8 and max(height for _, height, _ in jitted["memory"]) == 1


def test_symbolic_sizes_are_linked_and_timed():
    (spec,) = jax.export.symbolic_args_specs((np.ones((2, 3), np.float32),), "n, _")
    program = unjax.trace(lambda x: jnp.exp(x).mean(0), spec)
    data = data_of(unjax.explain(program, np.ones((50, 3), np.float32)))
    assert "Time" in data["tables"]["nests"]["columns"]
    assert any(
        "exp" in text_of(x) and "exp" in labels(data, x[2]) for x in data["code"]["c"]["lines"]
    )


def _two_ways(x):
    root = jnp.sqrt(x)
    return root + 1, jnp.cos(root), jnp.exp(x), jnp.where(x < 0, 0.0, jnp.tanh(root))


def _two_births(x):
    return jnp.log(x), jnp.abs(x), jnp.sqrt(x)


def _one_of_two_calls(x):
    root = jax.jit(lambda y: jnp.sqrt(y) * 2)
    return root(-x), root(x)


def _in_a_loop(x):
    return lax.scan(lambda c, _: ((jnp.log(c[0]), jnp.sin(c[1])), None), (x, x), length=2)[0]


@pytest.mark.parametrize("wrap", [lambda fn: fn, jax.jit], ids=["plain", "jitted"])
@pytest.mark.parametrize(
    ("fn", "on_path"),
    [
        (_two_ways, ["sqrt", "add", "cos"]),
        (_two_births, ["log", "sqrt"]),
        (_one_of_two_calls, ["sqrt", "mul"]),
        (_in_a_loop, ["log"]),
    ],
)
def test_the_path_of_a_nan_has_just_the_results_with_one(fn, on_path, wrap):
    data = data_of(unjax.explain(unjax.trace(wrap(fn), -1.0), -1.0))
    path, rows = rows_in(data["nan"]["path"]), list(enumerate(data["rows"]))
    marked = [at in path for at, row in rows if row["op"] == "result"]
    assert marked == [bool(jnp.isnan(x)) for x in fn(-1.0)]
    steps = [(at, row) for at, row in rows if "isEquation" in row and row["end"] == at + 1]
    assert [row["op"] for at, row in steps if at in path] == on_path


def test_a_text_with_places_in_comments_is_linked_to_its_own_lines():
    text = "{ lambda ; a:f32[]. let\n b:f32[] = log a # model.py:70:0 (f)\n in (b,) }"
    data = data_of(unjax.explain(unjax.parse(text)))
    assert [labels(data, x[2]) for x in data["files"][0]["lines"]] == [[], ["log"], []]


def test_a_text_cannot_have_a_file_read(tmp_path):
    (tmp_path / "private.py").write_text("confidential = 1")
    equation = f"b:f32[] = log a # {tmp_path}/private.py:1:0 (f)"
    text = f"{{ lambda ; a:f32[]. let\n {equation}\n in (b,) }}"
    explanation = unjax.explain(unjax.parse(text), -1.0)
    assert "private.py:1" in str(explanation)
    assert "confidential" not in str(explanation) + explanation.html()


def test_a_terminal_gets_the_summary_and_a_pipe_the_page_without_jax():
    code = "import sys; sys.modules['jax'] = None; from unjax.cli import main; main()"
    command = [sys.executable, "-c", code, "explain", "-"]
    text = b"{ lambda ; a:f32[3]. let b:f32[3] = sin a in (b,) }"
    assert subprocess.check_output(command, input=text).startswith(b"<!doctype html>")
    ours, theirs = pty.openpty()
    subprocess.run(command, input=text, stdout=theirs, check=True)
    assert b"1 equation, 3 FLOPs" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
