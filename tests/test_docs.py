"""The examples in the docs run, and what the docs generate from the code is current."""

import re
import shlex
import sys

import jax
import pytest

import unjax
from scripts import support_table
from tests.support import ROOT, import_file, run_shell
from unjax.ir.printer import format_block
from unjax.passes import pipelines
from unjax.program import loaded_of
from unjax.targets import c
from unjax.targets.jax.table import RULES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize(
    "name",
    [
        "ship-without-jax",
        "call-from-cpp",
        "call-from-scipy",
        "read-a-pasted-jaxpr",
        "any-size",
        "libraries",
        "sparse-derivatives",
        "casadi",
        "kernels",
    ],
)
def test_a_task_page_works_as_written(name, tmp_path):
    printed = ""
    for language, code in code_blocks(ROOT / "docs" / f"{name}.md"):
        if language in ("cmake", "text"):
            continue
        if language in ("c", "cpp"):
            (tmp_path / code.split()[1]).write_text(code)
            continue
        python = shlex.join([sys.executable, "-c", code])
        printed = run_shell(python if language == "python" else code, tmp_path)
    assert re.search(r"\d\.\d", printed)


@pytest.mark.filterwarnings("error::unjax.UnjaxWarning")
def test_the_guide_to_jit_recovers_the_parameters():
    page = {}
    exec("".join(code for _, code in code_blocks(ROOT / "docs" / "speed-up-jax.md")), page)
    parameters = [1.0, 0.7, 0.3]
    assert page["fit"](page["start"]).tolist() == pytest.approx(parameters, rel=0.02)
    draws = page["sample"](jax.random.key(0))[100:]
    assert draws.mean(axis=0).tolist() == pytest.approx(parameters, rel=0.3)
    assert draws.std(axis=0).all()


def test_the_error_of_the_page_on_effects_is_raised(capsys):
    blocks = (code for _, code in code_blocks(ROOT / "docs" / "effects.md"))
    exec(next(code for code in blocks if "set_error_if" in code), {})
    assert capsys.readouterr().out == "x must be positive\n"


def test_the_readme_shows_the_real_output_for_a_model(tmp_path):
    (_, before), (_, after) = code_blocks(ROOT / "README.md")[1:3]
    (tmp_path / "net.py").write_text(before)
    net, x = import_file(tmp_path / "net.py").Net(), jax.numpy.ones((8, 64))
    assert after in unjax.trace(net.apply, net.init(jax.random.key(0), x), x).source()


def test_the_readme_shows_the_real_output_for_a_text():
    (_, before), (_, after) = code_blocks(ROOT / "README.md")[3:5]
    lines = unjax.parse(before).source().splitlines()
    assert [line for line in after.splitlines() if line not in lines] == []


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="it shows the jaxpr of JAX 0.12")
def test_the_architecture_shows_the_real_text_of_each_stage(tmp_path):
    _, source, *shown = (code for _, code in code_blocks(ROOT / "docs" / "architecture.md"))
    file, x = tmp_path / "spread.py", jax.numpy.ones((64, 40))
    file.write_text(source)
    spread = import_file(file).spread
    program = unjax.trace(spread, x)
    function = loaded_of(program).function()
    real = [
        str(jax.make_jaxpr(spread)(x)),
        format_block(function.body),
        format_block(pipelines.for_jax(function, RULES, optimize=True)),
        program.source("jax"),
        format_block(pipelines.for_c(function, c._can_write)),
        program.source("c"),
    ]
    for excerpt, text in zip(shown, real, strict=True):
        lines = iter(text.splitlines())
        assert [x for x in excerpt.splitlines() if x.strip() != "..." and x not in lines] == []


def test_the_files_that_the_docs_name_exist():
    folders = "|".join(x.name for x in (ROOT / "src" / "unjax").iterdir() if x.is_dir())
    text = "".join(page.read_text() for page in PAGES)
    named = re.findall(rf"`((?:{folders}|tests)/[\w/]*(?:\.py|\.h|\.c|/))`", text)
    assert len(named) > 30
    assert [
        x for x in named if not (ROOT / ("" if x[:6] == "tests/" else "src/unjax") / x).exists()
    ] == []


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="it is measured with JAX 0.12")
def test_the_support_table_is_current():
    assert support_table.PATH.read_text() == support_table.render()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
