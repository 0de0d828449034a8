"""A text as people paste or save it means what the clean text means."""

import html
import json
import re
import textwrap

import pytest

from tests.read.text.helpers import PRINTED, meaning, refusal

TEXTS = ["0.8.3/nested_jit", "0.4.13/xmap_select", "0.4.38/custom_derivatives", "0.12.1/scan_grad"]
SINE = "{ lambda ; a:f32[3]. let\n    b:f32[3] = sin a\n  in (b,) }"
COSINE = SINE.replace("sin", "cos")


def prefixed(prefix):
    return lambda text: "\n".join(prefix + line for line in text.split("\n"))


def suffixed(suffix):
    return lambda text: text.replace("\n", suffix + "\n")


def logged(text):
    lines = enumerate(text.split("\n"), 95)
    return "\n".join(f"2031-02-03 10:00:01,{n} INFO train.py:88] {line}" for n, line in lines)


def notebook(text):
    chunks = [text[:50], text[50:]]
    outputs = [{"output_type": "stream", "name": "stdout", "text": [chunk]} for chunk in chunks]
    outputs.insert(1, {"output_type": "stream", "name": "stderr", "text": "No GPU found.\n"})
    return json.dumps({"cells": [{"source": ["print(jaxpr)"], "outputs": outputs}]}, indent=1)


def notebook_result(text):
    outputs = [{"data": {"text/plain": text.splitlines(keepends=True)}}]
    return json.dumps({"cells": [{"source": "jaxpr", "outputs": outputs}]}).encode()


def coloured(escape):
    return lambda text: re.sub(r"(?<=\{ )lambda ", lambda m: f"{escape}[1m{m[0]}{escape}[22m", text)


FORMS = {
    "comment": prefixed("# "),
    "quote": prefixed("> "),
    "nested quote": prefixed(">> # "),
    "slashes": prefixed("    // "),
    "diff": prefixed("+"),
    "pytest": prefixed("E       "),
    "worker": prefixed("(train pid=417) "),
    "html breaks": suffixed("<br>"),
    "html paragraphs": lambda text: prefixed("<p>")(suffixed("</p>")(text)),
    "markdown breaks": suffixed(" \\"),
    "table": lambda text: prefixed("| ")(suffixed(" |")(text)),
    "first mark missed": lambda text: prefixed("# ")(text)[2:],
    "line numbers": lambda text: "\n".join(f"{n:4}\t{x}" for n, x in enumerate(text.split("\n"))),
    "log": logged,
    "log on the first line": lambda text: f"INFO:root:the jaxpr is {text}\nINFO:root:done",
    "fence": lambda text: f"It fails with {{this}}:\n\n```python\n{text}\n```\n\nAny idea? }}",
    "prompt": lambda text: f">>> jax.make_jaxpr(f)(x)\n{text}\n>>> ",
    "ipython": lambda text: f"In [3]: jaxpr\nOut[3]: {text}\n\nIn [4]: ",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "  \n\n"),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows": lambda text: f"Voilà:\n{text}".replace("  ", " \xa0").encode("cp1252"),
    "utf-16 with prose": lambda text: f"出错了:\n{text}".encode("utf-16-le"),
    "colour in a file": lambda text: re.sub(r":\w+", "\x1b[35m\\g<0>\x1b[39m", text).encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "zero-width spaces": lambda text: text.replace(":", ":\u200b"),
    "curly quotes": lambda text: re.sub(r"'(\w+)'", "\u2018\\1\u2019", text),
    "tabs": lambda text: re.sub(r"(?m)^( {2})+", lambda m: "\t" * (len(m[0]) // 2), text),
    "no indentation": lambda text: re.sub(r"(?m)^ +", "", text),
    "one line": lambda text: " ".join(text.split()),
    "filled": lambda text: textwrap.fill(
        " ".join(text.split()), 72, break_long_words=False, break_on_hyphens=False
    ),
    "repr": repr,
    "json": lambda text: json.dumps({"level": "info", "message": text}),
    "html": lambda text: f"<pre>{html.escape(text)}</pre>",
    "markdown": lambda text: re.sub(r"([_*\[\]])", r"\\\1", text),
    "colour": coloured("\x1b"),
    "escaped colour": coloured("\\x1b"),
    "colour without escapes": coloured(""),
    "notebook": notebook,
    "notebook result": notebook_result,
    "remarks": lambda text: re.sub(r"(?m)(= (?:mul|eq|max) .*\w)$", r"\1  # <-- NaN [here]", text),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(form):
    for name in TEXTS:
        text = (PRINTED / f"{name}.jaxpr").read_text()
        assert meaning(FORMS[form](text)) == meaning(text), name


def test_several_jaxprs_are_listed_and_one_can_be_picked():
    text = f"Before:\n{SINE}\nAfter:\n{prefixed('> ')(COSINE)}\n"
    message = refusal(text)
    assert "0: line 2: { lambda ; a:f32[3]" in message
    assert "1: line 6" in message
    assert "--index" in message
    assert meaning(text, index=0) == meaning(SINE)
    assert meaning(text, index=1) == meaning(COSINE)
    assert "holds 2 jaxprs" in refusal(text, index=2)


def test_shared_jaxprs_belong_to_the_one_that_follows():
    shared = (PRINTED / "0.8.3" / "nested_jit.jaxpr").read_text()
    assert meaning(f"{SINE}\n{shared}\n{COSINE}", index=1) == meaning(shared)


@pytest.mark.parametrize("suffix", [" EOL", " <!-- -->", " %"])
def test_unknown_markup_is_pointed_at_and_makes_no_second_jaxpr(suffix):
    shared = (PRINTED / "0.8.3" / "nested_jit.jaxpr").read_text()
    assert refusal(suffixed(suffix)(shared)).startswith("line 1, column")


def test_a_parameter_is_not_lost_in_a_remark_when_commented_lines_are_joined():
    text = prefixed("# ")((PRINTED / "0.12.1" / "scan_grad.jaxpr").read_text())
    joined = re.sub(r"\n(?=# +reverse=True)", " ", text)
    assert "a line whose break was lost" in refusal(joined)


def test_a_file_that_is_not_text_is_refused():
    assert "not text" in refusal(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) + bytes(64))


@pytest.mark.parametrize("form", ["comment", "crlf", "utf-16", "no-break spaces", "colour"])
def test_an_error_points_into_the_text_as_it_was_given(form):
    message = refusal(FORMS[form](SINE.replace("sin a", "sin z")))
    column = 22 if form == "comment" else 20
    assert message.startswith(f"line 2, column {column}: `z` is not a variable")
    shown, caret = message.split("\n")[1:3]
    assert shown[caret.index("^")] == "z"
