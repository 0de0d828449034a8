"""Collects the warnings about a text, and merges those that repeat at many places."""

import re
from dataclasses import dataclass, field

from unjax.read.reading import Reading
from unjax.read.text.places import printable

_PLACED = re.compile(r"(line \d+|.{1,500}?:\d+): (.*)", re.S)
_PLACES_SHOWN = 3


@dataclass
class TextReading(Reading):
    """Says each thing once, with its first few places."""

    _places: dict[str, dict[str, None]] = field(default_factory=dict)

    def warn(self, message: str) -> None:
        placed = _PLACED.fullmatch(message)
        places = self._places.setdefault(placed[2] if placed else message, {})
        if placed:
            places[placed[1]] = None

    def summary(self) -> tuple[str, ...]:
        return tuple(printable(_prefix(list(at)) + what) for what, at in self._places.items())


def _prefix(places: list[str]) -> str:
    hidden = len(places) - _PLACES_SHOWN
    more = f" and {hidden} more" if hidden > 0 else ""
    return f"{', '.join(places[:_PLACES_SHOWN])}{more}: " if places else ""
