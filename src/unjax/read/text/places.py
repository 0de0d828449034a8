"""Errors that point at a line and a column of the text."""

from unjax.errors import UnjaxError

_SHOWN_EITHER_SIDE = 60

CUT_REMEDY = "Paste the whole jaxpr, up to its last `}`"
ELIDED_REMEDY = "Print the jaxpr again, with nothing left out"


class TextError(UnjaxError, ValueError):
    """A text is not a whole and well-formed printed jaxpr."""


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def error_at(text: str, offset: int, cause: str, remedy: str = "") -> TextError:
    """An error that shows the line, with a caret under the offset."""
    offset = min(offset, len(text))
    start = text.rfind("\n", 0, offset) + 1
    first = max(start, offset - _SHOWN_EITHER_SIDE)
    before = ("" if first == start else "…") + text[first:offset]
    after = text[offset : offset + _SHOWN_EITHER_SIDE].partition("\n")[0]
    lines = [
        f"line {line_of(text, offset)}, column {offset - start + 1}: {printable(cause)}",
        f"    {printable(before + after).rstrip()}",
        f"    {' ' * len(before)}^",
    ]
    return TextError("\n".join([*lines, f"{remedy}."] if remedy else lines))


def printable(text: str) -> str:
    """The text with a space for each character that a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def quoted(text: str) -> str:
    """A short piece of the text, fit for a message."""
    return f"`{printable(text[:60])}{'…' if len(text) > 60 else ''}`"
