"""A cursor over the text, and the patterns of the words that several parts of the parser share."""

import re

from unjax.read.text.limits import MAX_WORD
from unjax.read.text.places import CUT_REMEDY, ELIDED_REMEDY, TextError, error_at, quoted

# All repetition is possessive or bounded, so that no pattern can backtrack for long.
GAP = r"(?:\s++|#[^\r\n]*+)*+"
SPACE = r"[ \t]*+"  # On one line.
NAME = r"[A-Za-z_]\w*+"
SHARED_LET = r"let\s++([^=\s](?:[ \t]*+[^=\s]){0,199}+)\s*+=\s*+"  # Before a shared jaxpr.
TYPE = (
    r"[\w*]++(?:<[^\[{\r\n]{0,80}?>(?!>)|(?:[ \t]++(?!\[\.))?+\[[^\[\]\r\n]*+\]"
    r"|\{(?:[^{}\r\n]|\{[^{}\r\n]*+\})*+\}|\((?:[^()\r\n]|\([^()\r\n]*+\))*+\)|\w++)*+"
)
_DIGITS = rf"\d{{1,{MAX_WORD}}}+"
_REAL = rf"(?:(?:{_DIGITS}(?:\.(?:{_DIGITS})?+)?+|\.{_DIGITS})(?:[eE][-+]?\d{{1,4}}+)?+|inf|nan)"
NUMBER = rf"(?:[-+]?{_REAL}(?:(?:[-+]{_REAL})?j)?+(?![\w.])|\([-+]?{_REAL}(?:[-+]{_REAL})?j\))"
ELISION = r"(?:\[ ?(?:\.\.\.|…) ?\]|\(\.\.\.\)|<\.\.\.>|\.\.\.|…)"


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII)


_GAP = pattern(GAP)
_ELISION = pattern(ELISION)
_WORD = pattern(r"\S{1,80}")
_NOTHING_MORE = pattern(r"[\s`'\"]*+\Z|```")


class Scanner:
    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position
        self._counted, self._line = 0, 1

    def skip(self) -> int:
        """Moves past white space and comments, and gives the new position."""
        gap = _GAP.match(self.text, self.position)
        assert gap is not None
        self.position = gap.end()
        return self.position

    def peek(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        return expected.match(self.text, self.position)

    def take(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        found = expected.match(self.text, self.position)
        if found is not None:
            self.position = found.end()
        return found

    def take_mark(self, mark: str) -> bool:
        """Moves past some punctuation, if it is what comes next."""
        found = self.text.startswith(mark, self.skip())
        self.position += len(mark) if found else 0
        return found

    def expect(self, expected: re.Pattern[str], what: str) -> re.Match[str]:
        self.skip()
        found = self.take(expected)
        if found is None:
            raise self.unexpected(what)
        return found

    def expect_mark(self, mark: str) -> None:
        if not self.take_mark(mark):
            raise self.unexpected(f"`{mark}`")

    def line(self, offset: int) -> int:
        """The line of an offset, counted from the last one that was asked for."""
        if offset >= self._counted:
            self._line += self.text.count("\n", self._counted, offset)
        else:
            self._line -= self.text.count("\n", offset, self._counted)
        self._counted = offset
        return self._line

    def error(self, cause: str, remedy: str = "", offset: int | None = None) -> TextError:
        return error_at(self.text, self.position if offset is None else offset, cause, remedy)

    def unexpected(self, what: str) -> TextError:
        """Says why `what` does not come next: the text is cut, elided or malformed."""
        self.skip()
        if self.peek(_NOTHING_MORE):
            end = len(self.text[: self.position].rstrip())
            return self.error(f"the text is cut off here, before {what}", CUT_REMEDY, end)
        if elision := self.peek(_ELISION):
            cause = f"part of the jaxpr is left out here, as {quoted(elision[0])}"
            return self.error(cause, ELIDED_REMEDY)
        word = self.peek(_WORD)
        return self.error(
            f"expected {what}, found {quoted(word[0] if word else '')}",
            "If the text was cut or edited here, print the jaxpr again",
        )


def number(text: str) -> int | float | complex:
    """The value of a text that matches `NUMBER`."""
    if "j" in text:
        return complex(text)
    return int(text) if text.lstrip("+-").isdigit() else float(text)
