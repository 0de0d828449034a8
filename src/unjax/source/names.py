"""Identifiers. Every name in generated code comes from here, whatever text suggested it."""

import keyword
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from unjax.ir import Function

_LONGEST = 48


def is_identifier(text: str) -> bool:
    """Whether Python takes the text as a variable's name, and as just that name."""
    plain = text.isascii() or unicodedata.normalize("NFKC", text) == text
    return text.isidentifier() and plain and not keyword.iskeyword(text) and text != "__debug__"


def identifier(hint: str, default: str = "x") -> str:
    """The hint if it is an identifier, and otherwise its words joined by underscores."""
    if is_identifier(hint):
        return hint
    name = "_".join(re.findall("[A-Za-z0-9]+", hint))[-_LONGEST:].strip("_") or default
    if name[0].isdigit():
        name = f"{default}_{name}"
    return name if is_identifier(name) else name + "_"


def snake_case(name: str) -> str:
    """`layer_norm` for LayerNorm, and `lstm_cell` for LSTMCell."""
    return re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name).strip("_").lower()


def path_name(path: Sequence[object], most: int = 2) -> str:
    """The last steps of a path into containers, which say the most: `dense_0_kernel`."""
    steps = [str(step) for step in path] or ["x"]
    words = [step for step in steps if step not in ("params", "value")]
    if all(word.isdigit() for word in words):
        words = steps
    name = "_".join(words[-(most + any(word.isdigit() for word in words[-most:])) :])
    return name if len(steps) == 1 and is_identifier(name) else identifier(name.lower())


class Namer:
    """Hands out distinct identifiers."""

    def __init__(self, taken: Iterable[str] = (), outer: Container[str] = ()) -> None:
        """`outer` holds the names of the enclosing scope, and may still grow."""
        self._taken = set(taken)
        self._outer = outer
        self._counts: dict[str, int] = {}
        self._journal: list[tuple[str, str, int]] = []
        self._handed: list[str] = []
        self.stems: dict[str, str] = {}  # Each name that it has handed out, and its hint.

    def __contains__(self, name: str) -> bool:
        """Also for a name that has come free again."""
        return name in self._taken or name in self.stems

    def fresh(self, hint: str, default: str = "x") -> str:
        name = base = identifier(hint, default)
        count = self._counts.get(base, 1)
        while name in self._taken or name in self._outer:
            count += 1
            name = f"{base}_{count}" if base[-1].isdigit() else f"{base}{count}"
        self._take(name, base)
        self._counts[base] = count
        return name

    def _take(self, name: str, base: str) -> None:
        self._journal.append((name, base, self._counts.get(base, 1)))
        self._taken.add(name)
        self._handed.append(name)
        self.stems[name] = base

    def keep(self, names: Mapping[str, str]) -> None:
        """Takes again some names that have come free."""
        for name, base in list(names.items()):
            if name not in self._taken:
                self._take(name, base)

    @contextmanager
    def inner_scope(self) -> Iterator[dict[str, str]]:
        """The names that are handed out meanwhile come free at its end. By then it lists them."""
        start, first, used = len(self._journal), len(self._handed), dict[str, str]()
        yield used
        used.update((name, self.stems[name]) for name in self._handed[first:])
        while len(self._journal) > start:
            name, base, self._counts[base] = self._journal.pop()
            self._taken.remove(name)


def parameter_names(function: Function) -> list[str]:
    """The function's own names, but for those of a printed jaxpr that Python refuses, like `in`."""
    given = [parameter.name for parameter in function.parameters]
    namer, seen = Namer(filter(is_identifier, given)), set()
    names = []
    for name in given:
        names.append(name if is_identifier(name) and name not in seen else namer.fresh(name))
        seen.add(name)
    return names
