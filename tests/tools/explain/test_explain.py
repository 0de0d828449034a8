import json
import os
import pty
import re
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

import unjax
from tests.programs import PROGRAMS

HOSTILE = "</script><img/src=x/onerror=window.hacked=1><!--$style&amp;"
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def model(w, x):
    hidden = jax.nn.relu(x @ w)
    total, _ = lax.scan(lambda total, row: (total + jnp.cos(row), None), hidden[0], hidden)
    return jnp.linalg.norm(x) + jnp.sum(total)


ARGS = jnp.ones((3, 4)), jnp.zeros((5, 3))


def data_of(explanation):
    return json.loads(re.search(r'id="data">(.*?)</script>', explanation.html())[1])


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
        ("sharded_collectives", "collectives", "ppermute"),
        ("xla_metadata_tags", "collectives", "stage=encode"),
        ("pallas_blocked_kernel", "primitives", "program_id"),
        ("nested_control_flow", "primitives", "cond"),
        ("gaussian_process_gradient", "fusion", "exp"),
    ],
)
def test_shows_the_real_code_and_fills_its_tables(name, table, entry):
    fn, args = PROGRAMS[name]()
    program = unjax.trace(fn, *args)
    data = data_of(unjax.explain(program, *args))
    assert any(entry in " ".join(cells) for cells, _ in data["tables"][table]["entries"])
    for target, code in data["code"].items():
        if not code["error"]:
            shown = ["".join(spans[1::2]) for spans, _ in code["lines"]]
            assert shown == program.source(target).splitlines()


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


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must then raise no error and load nothing else."""
    page, trouble = browser.new_page(viewport={"width": 1440, "height": 820}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))

    def open_page(program, *args):
        unjax.explain(program, *args).save(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def chosen(page, pane):
    return "\n".join(page.locator(f"#{pane} .chosen").all_text_contents())


def test_the_panes_highlight_each_other(show):
    page = show(unjax.trace(model, *ARGS))
    page.locator("#source .line", has_text="x @ w").click()
    assert "dot_general" in chosen(page, "equations") and "cos" not in chosen(page, "equations")
    assert "x @ w" in chosen(page, "code") and "dot_general" in chosen(page, "graph")

    page.locator("#equations .line", has_text="= cos").click()
    assert "lax.scan" in chosen(page, "source") and "jnp.cos" in chosen(page, "code")
    page.keyboard.press("ArrowDown")
    assert "= add" in chosen(page, "equations")

    page.click("#targets >> text=NumPy")
    page.locator("#code .line", has_text="x @ w").click()
    assert "hidden = " in chosen(page, "source")

    page.locator("#table tr", has_text="sqrt").click()
    assert "linalg.norm" in chosen(page, "source")
    assert page.locator("#equations .chosen").is_visible()  # Its call was closed.
    page.click("text=C fusion")
    page.locator("#table tr", has_text="max").first.click()
    assert "relu" in chosen(page, "source")
    page.click("#tabs >> text=Memory")
    page.locator("#table rect.peak").click()
    assert chosen(page, "equations")


def test_calls_open_and_close_in_the_graph(show):
    page = show(unjax.trace(model, *ARGS))
    for count in (1, 0):
        page.locator("#graph text", has_text="norm()").click(force=True)
        assert page.locator("#graph text", has_text="sqrt").count() == count


def test_shows_the_path_of_a_nan(show):
    page = show(unjax.trace(jax.grad(model, 1), *ARGS), *ARGS)
    assert "norm of zero" in page.text_content("#table")
    assert "linalg.norm" in chosen(page, "source") and "mul" in chosen(page, "equations")
    assert "mul" in page.locator("#graph .birth:not(.open)").text_content()
    assert "cos" not in "".join(page.locator("#equations .on-path").all_text_contents())


def test_works_inside_a_notebook(browser):
    page = browser.new_page()
    page.set_content(unjax.explain(unjax.trace(model, *ARGS))._repr_html_())
    frame = page.frame_locator("iframe[sandbox=allow-scripts]")
    frame.locator("#source .line", has_text="x @ w").click()
    assert "dot_general" in chosen(frame, "equations")
    page.close()


def test_follows_the_colour_scheme(show):
    page = show(unjax.trace(jnp.sin, 1.0))

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()


def test_hostile_names_stay_text(show):
    def inner(x):
        return jnp.log(x)  # </script><img src=x onerror=window.hacked=1>

    def fn(params):
        with jax.named_scope(HOSTILE), set_xla_metadata(note=HOSTILE):
            return {HOSTILE: jax.jit(inner)(params[HOSTILE])}

    inner.__name__ = fn.__name__ = HOSTILE
    page = show(unjax.trace(fn, {HOSTILE: -1.0}), {HOSTILE: -1.0})
    assert HOSTILE in page.text_content("#equations") and HOSTILE in page.text_content("#table")
    page.click("text=Collectives, metadata")
    assert HOSTILE in page.text_content("#table")
    assert page.locator("img").count() == 0 and page.evaluate("window.hacked") is None


def test_five_thousand_equations(show):
    lines = [f"v{at + 1}:f32[8] = {('sin', 'cos')[at % 2]} v{at}" for at in range(5000)]
    page = show(unjax.parse("\n".join(["{ lambda ; v0:f32[8]. let", *lines, "in (v5000,) }"])))
    assert page.locator("#graph .node").count() < 100
    page.locator("#source .line[data-number='4001']").click()
    assert "cos" in chosen(page, "equations") and "cos" in chosen(page, "code")
    assert "cos" in chosen(page, "graph") and page.locator("#graph .node").count() < 200
