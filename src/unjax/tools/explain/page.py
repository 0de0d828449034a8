"""One HTML file around the data of a page. Every text in the data is shown as text."""

import base64
import hashlib
import html
import json
from importlib import resources
from string import Template
from typing import Any

_SCRIPTS = (
    *("dom.js", "selection.js", "keys.js", "listings.js", "equations.js", "layout.js"),
    *("viewport.js", "graph.js", "tables.js", "search.js", "main.js"),
)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text("utf-8")


def render(title: str, data: dict[str, Any]) -> str:
    script = '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(_asset("page.html")).substitute(
        title=html.escape(title),
        style=_asset("page.css"),
        # With no "<" in it, nothing in the data can end its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        digest=digest,
    )


def framed(page: str) -> str:
    """For a notebook, whose styles and scripts must stay apart from the page's."""
    style = "width:100%;height:820px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
