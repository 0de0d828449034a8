"""Links from equations, through the passes, to the lines of generated code that compute them.

`explain` gives each equation that it lists a `Link`, in a copy of the program. Otherwise there are
none, and nothing that hands them on has any work to do. They never change what is generated.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple


class Removal(enum.Enum):
    """Why no line computes an equation."""

    UNUSED = "no result needs it"
    CONSTANT = "its value was worked out in advance"
    NEEDLESS = "the result is the same without it"
    INLINED = "its body stands in its place"
    VIEW = "it only changes where elements are read"
    REFERENCE = "plain values have taken the place of the reference"


@dataclass(slots=True, eq=False)
class Link:
    """One row of a listing. Those up to `end` lie inside it, as the body of a call does."""

    row: int
    end: int
    removal: Removal | None = None  # It counts only if no line has the link in the end.


Links = frozenset[Link]
NO_LINKS: Links = frozenset()


class Line(NamedTuple):
    """What a line of generated code does itself, and what it has a function do."""

    computes: Links = NO_LINKS
    calls: Links = NO_LINKS


def note_removal(links: Links, reason: Removal) -> None:
    """The first reason stands."""
    for link in links:
        link.removal = link.removal or reason


def within(links: Links, site: Links) -> Links:
    """Many calls may share a body. Of one of its equations' links, those of the call at `site`."""
    if len(links) < 2 or not site:
        return links
    inside = frozenset(x for x in links if any(y.row < x.row < y.end for y in site))
    return inside or links
