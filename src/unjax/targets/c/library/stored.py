"""Joins the weights of several functions into those of one file, with each array once.

Two functions may reach one array by different paths, and two models may have the same paths. So
arrays are matched by value first. One that is all zeros says nothing, and follows its neighbours.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import Const, Weights, shared_length
from unjax.targets.c.library.constants import is_varied


class _Place(NamedTuple):
    owner: str  # The first function that holds the array.
    key: str  # Its path there.


class Stored(NamedTuple):
    weights: Weights
    positions: Mapping[str, Sequence[int]]  # For each function, where its own arrays are in those.


def join_weights(functions: Mapping[str, Weights]) -> Stored:
    arrays: dict[_Place, Const] = {}
    places: dict[str, list[_Place]] = {}
    # Arrays that have no path should take the key of one that has.
    for owner in sorted(functions, key=lambda x: _is_nameless(functions[x])):
        own = {x.name or "": x for x in functions[owner].arrays}
        known = _matches(own, arrays)
        places[owner] = [known.get(key, _Place(owner, key)) for key in own]
        arrays |= {_Place(owner, key): x for key, x in own.items() if key not in known}
    counts = Counter(x.key for x in arrays)
    prefixed = {x.owner for x in arrays if counts[x.key] > 1}

    def full_key(owner: str, key: str) -> str:
        return f"{owner}.{key}" if owner in prefixed else key

    named = tuple(Const(x.value, x.type, full_key(*place)) for place, x in arrays.items())
    if twice := [key for key, count in Counter(x.name for x in named).items() if count > 1]:
        raise UnjaxError(
            f"two different weights would both be {twice[0]} in the file. Give another key to one "
            f"of the functions {', '.join(sorted(prefixed))}."
        )
    unused = (full_key(owner, key) for owner, x in functions.items() for key in x.unused)
    positions = {place: at for at, place in enumerate(arrays)}
    return Stored(
        Weights(named, tuple(dict.fromkeys(unused))),
        {owner: [positions[x] for x in each] for owner, each in places.items()},
    )


def _is_nameless(weights: Weights) -> bool:
    return all((x.name or "").startswith("constants.") for x in weights.arrays)


def _matches(own: Mapping[str, Const], arrays: Mapping[_Place, Const]) -> dict[str, _Place]:
    """Which of a function's weights are stored already. No two of them ever become one."""
    counts, stored = Counter(own.values()), Counter(arrays.values())
    single = {x: place for place, x in arrays.items() if stored[x] == 1}
    found = {
        key: single[x]
        for key, x in own.items()
        if counts[x] == 1 and x in single and is_varied(x.value)
    }
    taken = set(found.values())
    for before, owner, after in dict.fromkeys(_renamings(own, arrays, found)):
        for key in (key for key in own if key not in found and key.startswith(before)):
            place = _Place(owner, after + key.removeprefix(before))
            if place not in taken and arrays.get(place) == own[key]:
                found[key] = place
                taken.add(place)
    return found


def _renamings(
    own: Mapping[str, Const], arrays: Mapping[_Place, Const], found: Mapping[str, _Place]
) -> Iterator[tuple[str, str, str]]:
    """The start of some of its keys, an earlier function, and the start of that one's for them."""
    for key, place in found.items():
        mine, theirs = tuple(key.split(".")), tuple(place.key.split("."))
        common = shared_length([mine[::-1], theirs[::-1]])
        before, after = ("".join(f"{x}." for x in y[: len(y) - common]) for y in (mine, theirs))
        yield before, place.owner, after
    differing = {x.owner for x, array in arrays.items() if own.get(x.key, array) != array}
    yield from (("", x.owner, "") for x in arrays if x.owner not in differing)
