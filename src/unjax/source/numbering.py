"""Finds the keys that number like layers, such as "Block_0" to "Block_11"."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple


class Numbering(NamedTuple):
    """The text around the number. An integer as a key has None for both."""

    before: Any
    after: Any
    keys: dict[int, Any]  # By their numbers.


def numberings(values: Mapping[Any, Hashable]) -> list[Numbering]:
    """Groups keys that differ in a number and have equal values. Each is in its largest group."""
    sizes = Counter((x[:2], value) for key, value in values.items() for x in _readings(key))
    groups: dict[Any, Numbering] = {}
    for key, value in values.items():
        if readings := list(_readings(key)):
            before, after, number = max(readings, key=lambda x: sizes[x[:2], value])
            groups.setdefault((before, after, value), Numbering(before, after, {})).keys[number] = (
                key
            )
    return list(groups.values())


def _readings(key: Any) -> Iterator[tuple[Any, Any, int]]:
    if type(key) is int and key >= 0:
        yield None, None, key
    for match in re.finditer(r"(?<!\d)(0|[1-9][0-9]{0,8})(?!\d)", key if type(key) is str else ""):
        yield key[: match.start()], key[match.end() :], int(match[0])
