"""The page in a browser, used as a person would."""

import re
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.xla_metadata import set_xla_metadata

import unjax
from benchmarks.applications import transformer
from tests.tools.explain.pages import ARGS, model

HOSTILE = "</script><img/src=x/onerror=window.hacked=1><!--$style&amp;"
OFFLINE = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def layer(w, x):
    unused = jnp.tan(x)  # noqa: F841
    return jnp.clip(
        jax.nn.relu(x @ w),
        max=6.0,
    )


def network(w, x):
    first = layer(w, x)
    return jnp.sum(layer(w, first) * 1.0)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.trouble = trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))
    return page


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page, which must then raise no error and load nothing else."""

    def open_page(explanation, width=1440):
        explanation.save(tmp_path / "page.html")
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    tab.trouble.clear()
    yield open_page
    assert tab.trouble == []


@pytest.fixture(scope="module")
def small():
    return unjax.explain(unjax.trace(model, *ARGS))


@pytest.fixture(scope="module")
def layers():
    args = np.ones((24, 24), np.float32), np.ones((20, 24), np.float32)
    return unjax.explain(unjax.trace(network, *args), *args)


@pytest.fixture(scope="module")
def large():
    """The gradient of a transformer, of about a thousand equations."""
    net, tokens = transformer(32, 4, 4, 50), np.zeros((2, 16), np.int32)
    params = jax.eval_shape(net.init, jax.random.key(0), tokens)
    gradient = jax.jit(jax.grad(lambda params, tokens: net.apply(params, tokens).sum()))
    return unjax.explain(unjax.trace(gradient, params, tokens))


def texts(page, selector):
    return "\n".join(page.locator(selector).all_text_contents())


def chosen(page, pane):
    return texts(page, f"#{pane} .chosen")


def click(page, pane, text):
    page.locator(f"#{pane} :is(.line:not([hidden]), .entry)", has_text=text).first.click()


def node(page, text):
    return page.locator("#graph text", has_text=text).first


def is_inside(inner, outer):
    inner, outer = inner.bounding_box(), outer.bounding_box()
    gaps = [
        (inner[at] - outer[at], outer[size] - inner[size])
        for at, size in (("x", "width"), ("y", "height"))
    ]
    return all(-1 <= gap <= room + 1 for gap, room in gaps)


def test_the_panes_highlight_each_other(show, small):
    page = show(small)
    click(page, "source", "x @ w")
    assert "dot_general" in chosen(page, "equations") and "cos" not in chosen(page, "equations")
    assert "x @ w" in chosen(page, "code") and "dot_general" in chosen(page, "graph")
    click(page, "equations", "= cos")
    assert "lax.scan" in chosen(page, "source") and "jnp.cos" in chosen(page, "code")
    page.click("#targets >> text=NumPy")
    click(page, "code", "x @ w")
    assert "hidden = " in chosen(page, "source")
    page.click("text=Primitives")
    click(page, "table", "sqrt")
    assert "linalg.norm" in chosen(page, "source")
    assert page.locator("#equations .chosen").is_visible()  # Its call was closed.


def test_an_equation_without_code_highlights_none_and_says_why(show, layers):
    page = show(layers)
    for target in ("JAX", "NumPy", "C", "PyTorch"):
        page.get_by_role("button", name=target, exact=True).click()
        for equation, reason in (("= tan", "no result needs it"), ("= mul", "the same without")):
            click(page, "equations", equation)
            assert not chosen(page, "code")
            assert re.search(f"optimised away: .*{reason}", texts(page, "#code + footer"))
        click(page, "equations", "= dot_general")
        assert re.search(r"@ w|dot\[", chosen(page, "code")) and not texts(page, "#code + footer")
    page.click("text=C nests")
    assert "dot_general" in texts(page, "#table .around")


def test_calling_and_folded_lines_can_be_clicked(show, layers):
    page = show(layers)
    for text, products in (("first = layer", 1), ("max=6.0", 2), ("def layer", 2)):
        click(page, "source", text)
        assert chosen(page, "equations").count("dot_general") == products
    click(page, "equations", "= dot_general")
    assert "first = layer" in texts(page, "#source .around")
    click(page, "code", "= layer(")
    assert "dot_general" in chosen(page, "equations") and "x @ w" in chosen(page, "code")
    click(page, "code", "import jax")
    assert "computes no equation" in texts(page, "#code + footer") and not chosen(page, "equations")


def test_ranks_layers_lines_and_equations_and_times_the_nests(show, layers):
    page = show(layers)
    assert "as C" in texts(page, "#figures")
    for ranking, costliest in (
        ("Layers", "layer_"),
        ("Lines", ".py:"),
        ("Equations", "dot_general"),
    ):
        page.click(f"#table >> text={ranking}")
        assert "Time in C" in texts(page, "#table th")
        page.click("#table th >> text=FLOPs")
        page.locator("#table .entry").first.click()
        assert costliest in chosen(page, "table") and "x @ w" in chosen(page, "source")
    page.click("text=C nests")
    units = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}
    cells = map(str.split, page.locator("#table td.amount").all_text_contents())
    times = [float(number) * units[unit] for number, unit in cells]
    assert times == sorted(times, reverse=True) and times[0] > 0


def test_the_graph_has_the_layers_and_no_edge_passes_behind_a_node(show, large):
    page = show(large)
    assert "rows" not in texts(page, "#graph text")
    closed = page.locator("#graph .node").count()
    page.fill("#search", "block_2 / multiheaddotproductattention_0 / key")
    assert all(x in texts(page, "#graph .open > text") for x in ("Transformer", "Block_2", "key"))
    page.locator("#graph .backward > text", has_text="Transformer").dispatch_event("click")
    assert texts(page, "#graph text").count("Block_3") == 2
    edges, crossings = page.evaluate("""() => {
        const edges = [...document.querySelectorAll(".edge")];
        const crosses = (edge) => {
            const boxes = [...edge.parentNode.querySelectorAll(":scope > .node")].map((node) => {
                const { e, f } = node.transform.baseVal[0].matrix;
                const box = node.firstChild.getBBox();
                return [e + 1, f, e + box.width - 1, f + box.height];
            });
            const count = Math.ceil(edge.getTotalLength() / 20);
            return Array.from({ length: count }, (_, at) => edge.getPointAtLength(at * 20)).some(
                ({ x, y }) => boxes.some(([a, b, c, d]) => a < x && x < c && b < y && y < d));
        };
        return [edges.length, edges.filter(crosses).length];
    }""")
    assert edges > 30 and crossings == 0
    page.click("text=Collapse all")
    assert page.locator("#graph .node").count() == closed < 20
    page.click("#tabs >> text=Metadata")
    assert "Transformer/Block_3/Dense_0" in texts(page, "#table")
    page.click("#tabs >> text=Memory")
    assert page.locator("#table .chart rect").count() > 200
    page.locator("#table rect.peak").dispatch_event("click")
    assert page.locator("#equations .chosen").count() == 1


def test_the_graph_is_dragged_and_zoomed_with_the_chosen_node_in_view(show, small):
    page = show(small)
    pane, cos = page.locator("#graph"), page.locator("#graph .chosen > rect")
    click(page, "equations", "= cos")
    before = cos.bounding_box()
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 45, before["y"] + 25, steps=2)
    page.mouse.up()
    moved = cos.bounding_box()
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((40, 20), abs=1)
    page.mouse.wheel(0, -200)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    zoomed = cos.bounding_box()
    assert zoomed["width"] > 1.2 * moved["width"] and abs(zoomed["x"] - moved["x"]) < 8
    for button in ["#zoom-in"] * 4 + ["#zoom-out"] * 2:
        page.click(button)
        assert is_inside(cos, pane)
    page.click("#zoom-fit")
    for count in (1, 0):
        node(page, "norm()").click(force=True)
        assert page.locator("#graph text", has_text="sqrt").count() == count


def test_shows_the_path_of_a_nan_to_each_result_that_has_one(show):
    def fn(w, x):
        gradient = jax.grad(model, 1)(w, x)
        return {"bad": gradient, "fine": jnp.exp(x), "worse": gradient.sum()}

    page = show(unjax.explain(unjax.trace(fn, *ARGS), *ARGS))
    assert "NaN from" in page.text_content("#table")
    assert "linalg.norm" in chosen(page, "source") and "mul" in chosen(page, "equations")
    assert "mul" in page.locator("#graph .birth:not(.open)").text_content()
    marked = texts(page, "#equations .on-path")
    assert "bad" in marked and "worse" in marked and "fine" not in marked and "cos" not in marked


def test_says_so_when_there_is_no_nan(show, layers):
    page = show(layers)
    page.click("#tabs >> text=No NaN")
    assert "No result has a NaN" in texts(page, "#table") and "No result has a NaN" in str(layers)
    assert not page.locator(".on-path").count()


def test_a_pasted_jaxpr_keeps_its_names(show):
    text = "{ lambda ; q:f32[3]. let\n zz:f32[3] = sin q\n if:f32[3] = mul zz q\n in (if,) }"
    page = show(unjax.explain(unjax.parse(text)))
    click(page, "source", "= mul")
    assert chosen(page, "equations").strip() == "if:f32[3] = mul zz q"


def test_search_ignores_case_and_steps_through_source_equations_and_layers(show, layers):
    page = show(layers)
    page.keyboard.press("/")
    page.keyboard.type("DOT_general")
    seen = [texts(page, "#matches, #equations + footer")]
    for step in (lambda: page.keyboard.press("Enter"), lambda: page.click("#previous")):
        step()
        seen.append(texts(page, "#matches, #equations + footer"))
    assert seen[0] == seen[2] and re.match(r"1 of \d+\n", seen[0]) and seen[1].startswith("2 of")
    page.fill("#search", "First = LAYER")
    assert "first = layer" in chosen(page, "source")
    page.fill("#search", "Layer_1")
    page.click("#next")
    assert "layer_1" in texts(page, "#equations + footer")
    page.fill("#search", "nowhere")
    assert texts(page, "#matches") == "No match" and not chosen(page, "equations")


def test_the_keyboard_chooses_opens_and_closes_with_a_visible_focus(show, small):
    page = show(small)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(pane):
        for _ in range(12):
            press("Tab")
            if page.evaluate("document.activeElement.id") == pane:
                break
        outline = "getComputedStyle(document.activeElement.parentNode).outlineStyle"
        assert page.evaluate(f"[document.activeElement.id, {outline}]") == [pane, "solid"]

    tab_to("source")
    press("Home", *["ArrowDown"] * 4)
    assert "x @ w" in texts(page, "#source .cursor") and "dot_general" in chosen(page, "equations")
    tab_to("equations")
    press("ArrowDown")
    lines = page.locator("#equations .line:not([hidden])")
    count = lines.count()
    press("ArrowRight")
    assert "relu" in texts(page, "#equations .cursor") and lines.count() > count
    press("ArrowDown", "ArrowLeft", "ArrowLeft")
    assert lines.count() == count
    tab_to("code")
    press("ArrowDown")
    assert texts(page, "#code .cursor") in chosen(page, "code") != ""
    tab_to("graph")
    press("End")
    order = page.locator("#graph text").all_text_contents()
    press(*["ArrowUp"] * order[::-1].index("▸ norm()"))
    for key, is_open in (("Enter", True), ("ArrowLeft", False), ("ArrowRight", True)):
        press(key)
        assert ("sqrt" in texts(page, "#graph text")) == is_open
    assert "linalg.norm" in chosen(page, "source")
    tab_to("table")
    press("ArrowDown")
    assert chosen(page, "table") and chosen(page, "equations")
    press("Escape")
    assert not page.locator(".chosen").count()


def test_no_pane_or_control_is_clipped(show, large):
    page = show(large)
    for width in (400, 768, 860, 960, 1101):
        page.set_viewport_size({"width": width, "height": 900})
        clipped = page.evaluate("""() => {
            const parts = [document.documentElement, ...document.querySelectorAll("nav, #table")];
            const panes = [...document.querySelectorAll("section")];
            const narrow = panes.filter((x) => x.clientWidth < 300);
            const cut = parts.filter((x) => x.scrollWidth > x.clientWidth);
            return [...narrow, ...cut].map((x) => x.id || x.tagName);
        }""")
        assert clipped == [], width


def test_follows_the_colour_scheme_and_keeps_a_chosen_one(show, small):
    page = show(small)

    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.click("#theme")
    page.reload()
    assert not is_dark()


def test_works_inside_a_notebook(show, small):
    page = show(small)
    page.goto("about:blank")
    page.set_content(small._repr_html_())
    frame = page.frame_locator("iframe[sandbox=allow-scripts]")
    click(frame, "source", "x @ w")
    frame.locator("#theme").click()
    assert "dot_general" in chosen(frame, "equations")


def test_hostile_names_stay_text(show):
    def inner(x):
        return jnp.log(x)  # </script><img src=x onerror=window.hacked=1>

    def fn(params):
        with jax.named_scope(HOSTILE), set_xla_metadata(note=HOSTILE):
            return {HOSTILE: jax.jit(inner)(params[HOSTILE])}

    inner.__name__ = fn.__name__ = HOSTILE
    page = show(unjax.explain(unjax.trace(fn, {HOSTILE: -1.0}), {HOSTILE: -1.0}))
    assert HOSTILE in page.text_content("#equations") and HOSTILE in page.text_content("#table")
    page.click("#tabs >> text=Metadata")
    assert HOSTILE in page.text_content("#table")
    assert page.locator("img").count() == 0 and page.evaluate("window.hacked") is None


def test_five_thousand_equations(show):
    lines = [f"v{at + 1}:f32[8] = {('sin', 'cos')[at % 2]} v{at}" for at in range(5000)]
    text = "\n".join(["{ lambda ; v0:f32[8]. let", *lines, "in (v5000,) }"])
    page = show(unjax.explain(unjax.parse(text)))
    assert page.locator("#graph .node").count() < 100
    page.locator("#source .line[data-number='4001']").click()
    assert "cos" in chosen(page, "equations") and "cos" in chosen(page, "code")
    assert "cos" in chosen(page, "graph") and page.locator("#graph .node").count() < 200
