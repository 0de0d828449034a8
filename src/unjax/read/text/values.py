"""Parses the `[key=value ...]` parameters of a printed equation.

JAX prints them with `str`, so they have no grammar. What looks like a number, a container or a
call is taken apart, as `unjax.read.raw` describes; anything else is kept as a string. Nothing is
evaluated.
"""

import re
from collections.abc import Callable
from typing import Any

from unjax.errors import IllTypedError
from unjax.ir import Type
from unjax.read.raw import Struct
from unjax.read.text.limits import MAX_VALUE_NESTING
from unjax.read.text.scanner import (
    ELISION,
    GAP,
    NAME,
    NUMBER,
    SHARED_LET,
    TYPE,
    Scanner,
    number,
    pattern,
)
from unjax.read.text.syntax import Nested, SplitType, SymbolicType
from unjax.read.text.types import printed_type

JAXPR_START = pattern(rf"(?:{SHARED_LET})?\{{\s*+lambda\b")

_NEXT_KEY = rf"{NAME}\s*+="
_KEY = pattern(rf"{GAP}({NAME})\s*+=")
_FIELD = pattern(rf"({NAME})\s*+=\s*+")
# An empty value, such as a name, leaves a space before the next key.
_BEFORE_VALUE = pattern(rf"\s++(?!{_NEXT_KEY}|\])")
_END_OF_PARAMETER = pattern(rf"{GAP}(?:\]|{_NEXT_KEY}|{ELISION}|\Z)")
_END_OF_ITEM = pattern(r"\s*+[,:)\]}]")
# Most parameters, in one step.
_PLAIN = pattern(
    rf"(?:\((?:-?\d{{1,18}}+(?:, ?|(?=\))))*+\)|\d{{1,18}}+|None|True|False)"
    rf"(?=\s*+\]|\s++{_NEXT_KEY})"
)
_NUMBER = pattern(NUMBER)
_STRING = pattern(r"""'((?:[^'\\\r\n]|\\.)*+)'|"((?:[^"\\\r\n]|\\.)*+)\"""")
_ENUM = pattern(
    rf"<\s*+(?:(?:{NAME}\.)++({NAME})\s*+:\s*+[^<>]{{1,40}}"
    rf"|class\s*+'(?:{NAME}\.)*+({NAME})'\s*+)>"
)
_DOTTED = pattern(rf"(?:{NAME}\.)*+({NAME})")
_TYPE = pattern(TYPE)
_BRACKET = pattern(r"\s*+([(\[{<])(?!\.\.\.)")
_ELISION = pattern(ELISION)
_SHARED_NAME = pattern(r"[^\s(){}\[\]]++")
_NUMPY_SCALAR = re.compile(r"(?:np|numpy)\.(?:u?int|float|complex|bool|str)\w*")
_SPACE_BY_MARK = re.compile(r"(?<=[<.]) | (?=[.>])")
_CONSTANTS = {"None": None, "True": True, "False": False, "True_": True, "False_": False}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}

# What matters while skipping a value that has no known structure.
_LANDMARK = pattern(
    rf"""(?<!\w)(?:'[^'\r\n]{{0,500}}+'|"[^"\r\n]{{0,500}}+")|->|<(?=\w)|[(\[{{)\]}}>,\r\n]"""
    rf"|[ \t](?={_NEXT_KEY}|#|{ELISION})"
)
# Values that span lines without brackets, or whose brackets need not match.
_FREE_TEXT = {
    "fmt": pattern(r"(?s).{0,10000}?(?=(?:[ \t\r]|\n[ \t]*+)has_placeholders\s*+=)"),
}
_WRAPPED_FUNCTION = pattern(r"Wrapped\s++function:(?s:.{0,10000}?)Core:[^\r\n]*+")
_NAMES_OF_FUNCTIONS = frozenset({"name", "target_name", "jvp", "fwd", "bwd", "fmt"})
_HOLD_JAXPRS = ("jaxpr", "call", "callee")  # A word there is the name of a shared one.
_UNSTRUCTURED = object()


class Parameters:
    """Reads `[key=value ...]`. The parser supplies the two ways to read a jaxpr."""

    def __init__(
        self, scanner: Scanner, inline: Callable[[], Nested], shared: Callable[[str, int], Nested]
    ) -> None:
        self._scanner = scanner
        self._inline = inline
        self._shared = shared
        self._depth = 0

    def read(self) -> dict[str, Any]:
        """Starts after the opening bracket."""
        scanner, params = self._scanner, {}
        while key := scanner.take(_KEY):
            if key[1] in params:
                raise scanner.error(f"the parameter {key[1]} is given twice", offset=key.start(1))
            params[key[1]] = self._parameter(key[1])
        if not scanner.take_mark("]"):
            raise scanner.unexpected("a parameter or `]`")
        return params

    def _parameter(self, key: str) -> Any:
        scanner = self._scanner
        if key not in _FREE_TEXT:
            scanner.take(_BEFORE_VALUE)
        start = scanner.position
        if key not in _NAMES_OF_FUNCTIONS and (plain := scanner.take(_PLAIN)):
            return _plain_value(plain[0])
        if free := scanner.take(_FREE_TEXT.get(key, _WRAPPED_FUNCTION)):
            return free[0].replace("\r", "\n")
        if key in _NAMES_OF_FUNCTIONS and not scanner.peek(JAXPR_START):
            return self._unstructured(in_container=False)
        if key == "branches" and scanner.take_mark("("):
            return self._branches()
        value = self._value(in_container=False)
        if key.endswith(_HOLD_JAXPRS) and isinstance(value, str | Struct):
            return self._shared(scanner.text[start : scanner.position].strip(), start)
        return value

    def _branches(self) -> tuple[Nested, ...]:
        scanner, branches = self._scanner, []
        while not scanner.take_mark(")"):
            if scanner.peek(JAXPR_START):
                branches.append(self._inline())
            elif not scanner.peek(_ELISION) and (name := scanner.take(_SHARED_NAME)):
                branches.append(self._shared(name[0].rstrip(","), name.start()))
            else:
                raise scanner.unexpected("a branch or `)`")
            scanner.take_mark(",")
        return tuple(branches)

    def _value(self, in_container: bool) -> Any:
        scanner, start = self._scanner, self._scanner.position
        if scanner.peek(JAXPR_START):
            return self._inline()
        if not in_container and scanner.peek(_ELISION):
            raise scanner.unexpected("a value")
        value = self._structured()
        if value is _UNSTRUCTURED or not scanner.peek(
            _END_OF_ITEM if in_container else _END_OF_PARAMETER
        ):
            scanner.position = start
            return self._unstructured(in_container)
        return value

    def _structured(self) -> Any:
        scanner = self._scanner
        if found := scanner.take(_NUMBER):
            return number(found[0])
        if found := scanner.take(_STRING):
            return re.sub(r"\\([\\'\"])", r"\1", found[1] or found[2] or "")
        if found := scanner.take(_ENUM):
            return found[1] or found[2].removesuffix("_")  # As in `numpy.bool_`.
        if found := scanner.peek(_DOTTED):
            return self._named(found)
        opener = scanner.text[scanner.position : scanner.position + 1]
        if opener not in ("(", "[", "{"):
            return _UNSTRUCTURED
        args, fields, paired = self._items()
        if opener == "{" and (paired or not args):
            return Struct("dict", args, fields)
        return _UNSTRUCTURED if fields else args

    def _named(self, name: re.Match[str]) -> Any:
        """A constant, an enum member, a type or a call."""
        scanner, word = self._scanner, name[1]
        bracket = _BRACKET.match(scanner.text, name.end())
        following = bracket[1] if bracket else ""
        if following in ("[", "<", "{") and (found := scanner.peek(_TYPE)):
            try:
                type = printed_type(found[0])
            except IllTypedError as error:
                raise scanner.error(str(error)) from None
            if isinstance(type, Type | SymbolicType | SplitType):
                scanner.position = found.end()
                return type.array if isinstance(type, SplitType) else type
        scanner.position = name.end()
        if following not in ("(", "["):
            return _CONSTANTS.get(word, word) if name[0] == word or word[-1] == "_" else word
        scanner.skip()
        args, fields, _ = self._items()
        if word in ("set", "frozenset", "FrozenDict") and len(args) < 2:
            return args[0] if args else ()
        unwrapped = word in ("dtype", "ShapedArray") or _NUMPY_SCALAR.fullmatch(name[0])
        return args[0] if unwrapped and len(args) == 1 else Struct(word, args, fields)

    def _items(self) -> tuple[tuple[Any, ...], dict[str, Any], bool]:
        """What stands in brackets: items, `key=value` fields, and whether any item is a pair."""
        scanner = self._scanner
        self._depth += 1
        if self._depth > MAX_VALUE_NESTING:
            raise scanner.error(f"brackets nest deeper than the limit of {MAX_VALUE_NESTING}")
        closer = _CLOSERS[scanner.text[scanner.position]]
        scanner.position += 1
        args, fields, paired = [], {}, False
        while not scanner.take_mark(closer):
            field = scanner.take(_FIELD)
            value = self._value(in_container=True)
            if scanner.take_mark(":"):
                scanner.skip()
                value, paired = (value, self._value(in_container=True)), True
            if field:
                fields[field[1]] = value
            else:
                args.append(value)
            # Jaxprs in a tuple have no commas between them.
            separated = scanner.take_mark(",") or isinstance(value, Nested)
            if not separated and not scanner.text.startswith(closer, scanner.position):
                raise scanner.unexpected(f"`,` or `{closer}`")
        self._depth -= 1
        return tuple(args), fields, paired

    def _unstructured(self, in_container: bool) -> str:
        """The text up to the end of this value, over any brackets that it opens."""
        scanner, start = self._scanner, self._scanner.position
        awaited: list[str] = []
        for landmark in _LANDMARK.finditer(scanner.text, start):
            mark = landmark[0]
            if mark in _CLOSERS:
                awaited.append(_CLOSERS[mark])
                continue
            if mark in ")]}":
                while awaited and awaited[-1] == ">":  # That `<` was no bracket after all.
                    awaited.pop()
            if awaited:
                if mark == awaited[-1]:
                    awaited.pop()
            elif mark in (",)]}" if in_container else " \t\r\n]"):
                scanner.position = landmark.start()
                return _as_printed(scanner.text[start : landmark.start()].strip())
        scanner.position = len(scanner.text)
        raise scanner.unexpected("the end of a parameter")


def _as_printed(text: str) -> str:
    """An object such as `<axis 0x7f42>` is the same one however it is spaced."""
    if text.startswith("<") and text.endswith(">"):
        return _SPACE_BY_MARK.sub("", " ".join(text.split()))
    return text


def _plain_value(text: str) -> Any:
    if text[0] == "(":
        return tuple(map(int, text[1:-1].replace(",", " ").split()))
    return _CONSTANTS[text] if text in _CONSTANTS else int(text)
