"""Finds what a function has changed inside its arguments, as a training step of Flax NNX does.

The function works on copies that hold tracers. Each container is compared with what it held before,
so no library needs to be known.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import jax

from unjax.errors import UnjaxError
from unjax.ir import Baked, Parameter, Tree, dotted
from unjax.read.live.trees import Opened, Place, open_node
from unjax.read.skeleton import Change
from unjax.read.static import attributes_of
from unjax.runtime.sharing import part_at

_MAPPINGS = (dict, OrderedDict, defaultdict)
_ABSENT = Tree("dict")


class Assignment(NamedTuple):
    change: Change  # It has no value yet.
    place: Place
    value: Any = None


class _Seen(NamedTuple):
    node: Any
    place: Place
    opened: Opened | None
    children: dict[Any, "_Seen"]

    def equals(self, node: Any, aliases: Mapping[int, Any]) -> bool:
        """Whether the node holds what this one held."""
        now = open_node(node)
        if now is None or self.opened is None:
            return aliases.get(id(node), node) is self.node
        pairs = zip(self.children.values(), now.children)
        is_alike = now.structure == self.opened.structure
        return is_alike and all(old.equals(child, aliases) for old, child in pairs)


class Watch:
    """Made before the call, and asked after it."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self.aliases: Mapping[int, Any] = {}  # By `id`, new arrays that are only old ones again.
        self._arguments = arguments
        self._firsts: dict[int, _Seen] = {}
        self._reachable: set[int] = set()
        self._roots = {name: self._see(x, Place((name,))) for name, x in arguments.items()}

    def _see(self, node: Any, place: Place) -> _Seen:
        opened = open_node(node)
        seen = _Seen(node, place, opened, {})
        is_first = opened is not None and self._firsts.setdefault(id(node), seen) is seen
        if is_first and part_at(self._arguments, place.path) is node:
            self._reachable.add(id(node))
        for inner, child in place.inside(node, opened) if opened else ():
            seen.children[inner.path[-1]] = self._see(child, inner)
        return seen

    def assignments(self) -> list[Assignment]:
        found = []
        for seen in self._firsts.values():
            own = list(_assignments(seen, self.aliases))
            if own and id(seen.node) not in self._reachable:
                raise _refusal(seen, "what it holds, in a place that has no key or attribute")
            found += own
        return found

    def state(
        self, names: Iterable[str], is_static: Callable[[Place, Any], bool]
    ) -> tuple[tuple[Parameter, ...], list[Any]]:
        """These arguments as they are now, in the form of a checkpoint, and their new arrays."""
        arrays: list[Any] = []

        def read(node: Any, place: Place, before: _Seen | None) -> Tree:
            first = self._firsts.get(id(node))
            if before and before.node is node and first and first is not before and first.children:
                return _ABSENT  # A shared node is listed once.
            opened = open_node(node)
            if opened is None and is_static(place, node):
                return _ABSENT if place.owner else Tree("static", baked=Baked(node))
            if opened is None and before and before.equals(node, self.aliases):
                return Tree("same", keys=place.path)
            if opened is None:
                arrays.append(node)
                return Tree()
            children = tuple(
                read(x, inner, before and before.children.get(inner.path[-1]))
                for inner, x in place.inside(node, opened)
            )
            tree = opened.tree._replace(children=children)
            is_kept = before and before.node is node and before.equals(node, self.aliases)
            if is_kept and _is_checked_as_it_is(tree, place):
                return Tree("same", keys=place.path)
            return _as_checkpoint(tree, place)

        roots = ((name, self._roots[name]) for name in names)
        state = tuple(Parameter(name, read(x.node, x.place, x)) for name, x in roots)
        return state, arrays


def _is_checked_as_it_is(tree: Tree, place: Place) -> bool:
    """Whether an unchanged container has the form of a checkpoint once it has passed the check."""
    parts = [x for x in tree.children if x.has("leaf", "same")]
    is_dictionary = tree.kind == "object" or (tree.kind == "dict" and place.owner is None)
    return is_dictionary and bool(parts) and all(x.kind == "same" for x in parts)


def _as_checkpoint(tree: Tree, place: Place) -> Tree:
    """A module becomes dictionaries all the way down, less the parts that hold no array."""
    if tree.kind != "object" and place.owner is None:
        return tree
    if tree.is_box:
        return tree.children[0]
    kept = {key: x for key, x in tree.items() if x.has("leaf", "same")}
    return Tree("dict", tuple(kept.values()), tuple(kept))


def _assignments(seen: _Seen, aliases: Mapping[int, Any]) -> Iterator[Assignment]:
    node, before = seen.node, seen.opened
    assert before is not None
    try:
        now = open_node(node)
    except Exception:  # It has been used up, as Equinox's `State` is.
        return
    assert now is not None
    change = Change(seen.place.path, type(node).__qualname__, "item")
    fresh = {
        inner: child
        for inner, child in seen.place.inside(node, now)
        if (old := seen.children.get(inner.path[-1])) is None
        or not (old.node is child or old.equals(child, aliases))
    }
    if not fresh and now.structure == before.structure:
        return
    has_own_order = type(node) in _MAPPINGS and "object" in (before.tree.kind, now.tree.kind)
    if has_own_order or (type(node) is list and len(node) != len(before.children)):
        yield Assignment(change._replace(how="contents"), seen.place, node)
        return
    if now.tree.kind == "dict":
        gone = (key for key in before.keys if key not in node)
        yield from (Assignment(change._replace(how="delete", key=key), seen.place) for key in gone)
    elif now.structure != before.structure:
        added = [key for key in now.keys if key not in before.keys]
        raise _refusal(seen, f"which fields it has: {added} is new" if added else "its static data")
    for place, child in fresh.items():
        key = place.path[-1]
        if type(node) is list or (isinstance(node, MutableMapping) and node.get(key) is child):
            yield Assignment(change._replace(key=key), place, child)
        elif (name := _attribute_with(node, child, key)) is not None:
            yield Assignment(change._replace(how="attribute", key=name), place, child)
        elif _is_stored(node, now, key):
            raise _refusal(seen, f"its part {key!r}, which is no attribute of it")


def _is_stored(node: Any, opened: Opened, key: Any) -> bool:
    """A node may also compute a child afresh whenever it is flattened."""
    again = open_node(node)
    assert again is not None
    first, second = (jax.tree.leaves(x.children[opened.keys.index(key)]) for x in (opened, again))
    return all(x is y for x, y in zip(first, second))


def _attribute_with(node: Any, child: Any, key: Any) -> str | None:
    names = [name for name, value in attributes_of(node).items() if value is child]
    return str(key) if str(key) in names else names[0] if len(names) == 1 else None


def _refusal(seen: _Seen, what: str) -> UnjaxError:
    return UnjaxError(
        f"the function changes {dotted(seen.place.path)}, a "
        f"{type(seen.node).__name__}, in a way that the output cannot repeat: {what}. "
        "Make that change before tracing, or return the new value instead."
    )
