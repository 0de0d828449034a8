"""Fingerprints an argument's non-array data, to check it against the traced call."""

import dataclasses
import functools
import hashlib
import re
import types
from collections.abc import Callable, Iterable
from typing import Any


def parts_of(value: Any) -> Iterable[Any]:
    """What a value consists of, leaving out what changes from one process to the next."""
    if isinstance(value, type | types.ModuleType):
        return [value.__name__]
    if isinstance(value, tuple | list | set | frozenset):
        return value
    if isinstance(value, dict | types.MappingProxyType):
        return value.items()
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.FunctionType):
        name = value.__code__ if value.__name__ == "<lambda>" else value.__qualname__
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return name, held, value.__defaults__, value.__kwdefaults__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if hasattr(value, "node_data"):  # The structure of a pytree.
        return value.node_data(), value.children()
    if hasattr(value, "tobytes"):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    if any("__repr__" in vars(kind) for kind in type(value).__mro__[:-1]):
        return [re.sub(r"0x[0-9a-f]+", "", repr(value))]
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    return getattr(value, "__dict__", None), [getattr(value, name, None) for name in slots]


def fingerprint(value: Any, split: Callable[[Any], Iterable[Any]] = parts_of) -> str:
    seen: dict[int, tuple[Any, str]] = {}

    def describe(part: Any) -> str:
        if part is None or type(part) in (bool, int, float, complex, str, bytes):
            return repr(part)
        if id(part) not in seen:
            seen[id(part)] = part, "itself"
            try:
                texts = [describe(x) for x in split(part)]
            except (AttributeError, NotImplementedError, RecursionError, TypeError, ValueError):
                texts = []  # It cannot be opened, and is known by its class alone.
            is_unordered = isinstance(part, dict | set | frozenset)
            text = repr([type(part).__name__, sorted(texts) if is_unordered else texts])
            seen[id(part)] = part, hashlib.sha256(text.encode()).hexdigest()[:12]
        return seen[id(part)][1]

    return describe(value)


class Static:
    """Equals each value with this fingerprint."""

    def __init__(self, expected: str) -> None:
        self.expected = expected

    def __eq__(self, other: object) -> bool:
        return fingerprint(other) == self.expected

    def __repr__(self) -> str:
        return "the traced value"
