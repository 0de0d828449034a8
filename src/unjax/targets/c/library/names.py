"""The identifiers of a library: its own, those of its functions, and those of fields."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from unjax.errors import UnjaxError
from unjax.targets.c.naming import Names, function_name

_WORDS = re.compile(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*")
_LONGEST = 48
# The folder is on the include path, so its header would hide one of these. The others are targets
# that CMake has already.
_SYSTEM_NAMES = """
alloca assert complex ctype endian errno fcntl features fenv float inttypes limits locale malloc
math memory omp pthread sched setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio
stdlib string strings threads time unistd wchar all clean help install m package test
"""
# A variable of such a name would hide a function or a namespace, but a field hides nothing.
_FREE_AS_FIELDS = "abs arg ceil cos exp floor imag log main proj real round sin sqrt std tan"
_OWN_WORDS = ("load_weights", "self_test", "weights", "workspace", "report", "scalar")


def library_name(hint: str) -> str:
    """The name of the folder, which must be able to start an identifier."""
    suggestion = _joined(hint)[:_LONGEST].strip("_")
    if not (_WORDS.fullmatch(hint) and function_name(f"{hint}_f") == f"{hint}_f"):
        suggestion = suggestion if function_name(f"{suggestion}_f")[:-2] == suggestion else ""
        raise UnjaxError(
            f"the folder's name {hint!r} starts every symbol of the library, and C does not allow "
            f"that one. Use ASCII letters, digits and single underscores, at most 46, as in "
            f"{suggestion or 'robot'!r}."
        )
    if hint.lower() in _SYSTEM_NAMES.split():
        raise UnjaxError(
            f"the folder's name {hint!r} names the library's header and its CMake target, and the "
            f"system has one of that name. Choose another, such as {f'my_{hint}'!r}."
        )
    return hint


def function_symbols(library: str, keys: Iterable[Any]) -> dict[str, str]:
    """The name in C for each key of the user's dictionary."""
    symbols: dict[str, str] = {}
    taken = {word: f"the library's own {library}_{word}" for word in _OWN_WORDS}
    for key in keys:
        symbol = f"{library}_{key}"
        if not isinstance(key, str) or not _WORDS.fullmatch(key) or not _is_free(symbol):
            suggestion = _joined(str(key)) if _joined(str(key)) not in ("", key) else "step"
            raise UnjaxError(
                f"the key {key!r} cannot name a function of {library}, as C does not allow "
                f"{symbol!r}. Use ASCII letters, digits and single underscores, as in "
                f"{suggestion!r}."
            )
        for word in _words_of(key):
            # Macros are in capitals, so names must differ in more than that.
            if (other := taken.get(word.lower())) is not None:
                raise UnjaxError(
                    f"the key {key!r} needs the name {library}_{word}, which clashes with {other}. "
                    "Choose another key."
                )
            taken[word.lower()] = f"{library}_{word}, of the key {key!r}"
        symbols[key] = symbol
    _require_apart_from_statics(symbols)
    return symbols


def own_symbols(library: str, keys: Iterable[str]) -> list[str]:
    """Those that no type, array or parameter may have."""
    words = (*_OWN_WORDS, *(word for key in keys for word in _words_of(key)))
    return [f"{library}_{word}" for word in words]


def _words_of(key: str) -> tuple[str, ...]:
    return key, *(f"{key}_{x}" for x in ("flat", "scalar", "small_stack", "workspace_size"))


def _require_apart_from_statics(symbols: Mapping[str, str]) -> None:
    for key, symbol in symbols.items():
        for other in symbols:
            if other.lower().startswith(f"{key.lower()}_flat_"):
                raise UnjaxError(
                    f"the key {other!r} clashes with the key {key!r}, whose static functions start "
                    f"with {symbol}_flat. Choose another key."
                )


def _is_free(symbol: str) -> bool:
    """Whether no keyword, type, macro or function of C has this name. Any length will do."""
    return len(symbol) > _LONGEST or function_name(symbol) == symbol


def _joined(text: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", text))


def _in_ascii(character: str) -> str:
    """A Greek letter is spelled out, and an accent left off."""
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek is None:
        return "" if unicodedata.combining(character) else character
    word = greek[2].lower().replace("lamda", "lambda")
    return word if greek[1] == "SMALL" else word.title()


def variable_name(key: Any) -> str:
    """The user's own name, with its capitals. One that C has taken gets an underscore."""
    name = _joined("".join(map(_in_ascii, unicodedata.normalize("NFKD", str(key)))))
    if not name or name[0].isdigit():
        return f"item{name}"
    lower = Names().fresh(name, whole=True)
    if name.islower():
        return lower
    is_macro = len(name) <= _LONGEST and function_name(name) == lower
    return f"{name}_" if is_macro else name


def field_names(keys: Iterable[Any], place: str) -> dict[Any, str]:
    """`place` says whose fields they are."""
    owners: dict[str, Any] = {}
    for key in keys:
        is_private = isinstance(key, str) and re.fullmatch(r"_[a-z][a-z0-9]*(_[a-z0-9]+)*", key)
        name = key if is_private or key in _FREE_AS_FIELDS.split() else variable_name(key)
        if name in owners:
            raise UnjaxError(
                f"{owners[name]!r} and {key!r} in {place} would both be the field {name} in C, "
                "which keeps only ASCII letters, digits and underscores. Rename one of them."
            )
        owners[name] = key
    return {key: name for name, key in owners.items()}
