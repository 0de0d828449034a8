"""Undoing what terminals, editors, web pages and notebooks do to a text.

Every line keeps its number, and visible characters keep their column, so errors can point into
the original. A line break that was written as an escape becomes a carriage return, which the
scanner takes for a break, but which starts no new numbered line.
"""

import html
import json
import re
from collections.abc import Iterator
from typing import Any

from unjax.read.text.limits import MAX_CHARACTERS
from unjax.read.text.places import TextError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# chardet would take a terminal's colour codes and backspaces for signs of a binary file.
_WITHOUT_CONTROLS = bytes.maketrans(bytes(range(1, 32)), b" " * 31)
_COLOUR = re.compile(r"(?:\x1b|\\{1,4}(?:x1b|u001b|033|e)|␛|\^\[)\[[0-9;]{0,20}[mK]")
_COLOUR_WITHOUT_ESCAPE = re.compile(r"[\ufffd?]?\[[0-9;]{1,20}m")
_LOOKALIKES = str.maketrans(
    dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " ")
    | dict.fromkeys([0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF], "")
    | dict.fromkeys([0x85, 0x2028, 0x2029], "\n")
    | dict.fromkeys([0x2010, 0x2011, 0x2013, 0x2212], "-")
    | dict.fromkeys([0x2018, 0x2019], "'")
    | dict.fromkeys([0x201C, 0x201D], '"')
)
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#[0-9]{2,3}|#x[0-9a-fA-F]{2});")
_MARKDOWN_ESCAPE = re.compile(r"\\([_*\[\]<>{}()#.=+-])")
_ESCAPED_HEADER = re.compile(r"(?:\blet|\.) ?(?:\\{1,4}r)?\\{1,4}n {2}")
_ESCAPED_BREAK = re.compile(r"(?:\\{1,4}r)?\\{1,4}n")
# Releases of 2020 put source information in brackets, where later ones write a comment.
_BRACKETED_SOURCE = re.compile(
    r"(?<=  )\[([^\[\]\n]{1,500}:\d+ \([^\n]{0,200}\)|unknown)\] *$", re.M
)


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    import chardet  # Slow to import, and only files need it.

    require_size(len(data) // 4)
    sample = data.translate(_WITHOUT_CONTROLS)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    if found["encoding"] is None:
        raise TextError("the file is not text, so it holds no jaxpr. Save the jaxpr as UTF-8.")
    return data.decode(found["encoding"], "replace")


def require_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise TextError(
            f"the text is longer than the limit of {MAX_CHARACTERS:,} characters. "
            "Pass only the jaxpr, or trace the function itself."
        )


def clean(text: str) -> str:
    """The text as it was printed, as far as that does not depend on where its jaxprs are."""
    require_size(len(text))
    text = _COLOUR.sub("", _from_notebook(text.lstrip("\ufeff")))
    if "[1mlambda" in text:
        text = _COLOUR_WITHOUT_ESCAPE.sub("", text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        text = text.translate(_LOOKALIKES)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\\" in text:
        text = "\n".join(map(_unescape, text.split("\n")))
    return _BRACKETED_SOURCE.sub(r"#\1", text)


def _unescape(line: str) -> str:
    """Reads a line that is the `repr` of a printed jaxpr, or that was escaped for Markdown."""
    if "lambda" in line and _ESCAPED_HEADER.search(line):
        line = _ESCAPED_BREAK.sub(lambda escape: "\r".rjust(len(escape[0])), line)
        line = line.replace("\\'", "'").replace('\\"', '"')
    return _MARKDOWN_ESCAPE.sub(r"\1", line)


def _from_notebook(text: str) -> str:
    """The cells and outputs of a Jupyter notebook, in order. Any other text stays as it is."""
    if not re.match(r'\s*\{\s*"', text) or '"cells"' not in text:
        return text
    try:
        cells = json.loads(text).get("cells")
    except (ValueError, RecursionError) as error:
        raise TextError(f"the notebook is not valid JSON ({error}). Save it again.") from None
    return "".join(part for cell in _records(cells) for part in _cell_parts(cell))


def _cell_parts(cell: dict[str, Any]) -> Iterator[str]:
    yield _joined(cell.get("source")) + "\n"
    outputs = _records(cell.get("outputs"))
    # One print can arrive in several chunks, with warnings from the other stream between them.
    for stream in ("stdout", "stderr"):
        yield from (_joined(out.get("text")) for out in outputs if out.get("name") == stream)
        yield "\n"
    for output in outputs:
        data = output.get("data")
        yield _joined(data.get("text/plain") if isinstance(data, dict) else output.get("evalue"))
        yield "\n"


def _records(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _joined(value: Any) -> str:
    lines = value if isinstance(value, list) else [value]
    return "".join(line for line in lines if isinstance(line, str))
