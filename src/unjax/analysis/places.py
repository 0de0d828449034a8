"""Says where in a model an equation is: its layer, such as `Block_3 / attention`, and its stack.

An equation is given by its route: the calls, loops and branches around it from the outside in, and
then itself. Several equations may share a block, so an equation alone would not do.
"""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from unjax.ir import Block, Eqn, Frame, Invocation, Origin

Route = tuple[Eqn, ...]

# A library's callable objects are layers in these folders. Elsewhere they only wrap a function.
_LAYERS = re.compile(r"[/\\](nn|linen|layers|models|modules)[/\\]")
_WITH_OWN_BLOCKS = ("scan", "while", "cond")  # The further blocks of others are derivative rules.


class Call(NamedTuple):
    """One entry of a call stack."""

    function: str  # Such as `Block.__call__`.
    file: str  # As Python knows it. `place` is for showing.
    line: int | None

    @staticmethod
    def of(frame: Frame) -> "Call":
        return Call(_short_name(frame.call), frame.call.file, frame.line)

    @property
    def place(self) -> str:
        return shown_path(self.file) + (f":{self.line}" if self.line else "")


def is_library(file: str | None) -> bool:
    return file is not None and ("site-packages" in file or "dist-packages" in file)


def shown_path(file: str) -> str:
    """From its package on for a library's file, and from the working folder for one inside it."""
    if is_library(file):
        return re.split(r"(?:site|dist)-packages[/\\]?", file)[-1]
    return file.removeprefix(os.path.join(os.getcwd(), ""))


def shown_place(origin: Origin) -> str:
    return origin._replace(file=origin.file and shown_path(origin.file)).place


def call_stack(route: Sequence[Eqn]) -> list[Call]:
    """The user's own calls, from the outside in. A printed jaxpr has at most a line."""
    frames = [x for eqn in route for x in eqn.origin.stack if x.call.owner == "user"]
    placed = [x.origin for x in route if x.origin.file and not is_library(x.origin.file)]
    return list(map(Call.of, frames)) or [Call("", x.file or "", x.line) for x in placed[-1:]]


def _short_name(call: Invocation) -> str:
    return call.qualified.split("<locals>.")[-1]


class _Level(NamedTuple):
    """A scope, a module or a function around an equation."""

    title: str
    identity: Hashable  # The same for all the equations inside it.
    call: Invocation | None = None  # None for a scope.
    site: Hashable = None  # The line that called it.
    visit: int = 0  # Counts the blocks that have been entered.
    backward: bool = False


class Layers:
    """The layer of each equation of a program.

    A layer's path has the scopes that Flax, Haiku or the user opened, the modules of NNX or Equinox
    and the user's functions. Those that their parent calls more than once are numbered from 0, and
    have the same number in the backward pass.
    """

    def __init__(self, block: Block) -> None:
        self._visits = 0
        self._paths: dict[Route, tuple[str, ...]] = {}
        self._name(list(self._walk(block, (), ())), 0, ())

    def of(self, route: Sequence[Eqn]) -> tuple[str, ...]:
        known = (tuple(route[:end]) for end in range(len(route), 0, -1))
        return next((self._paths[x] for x in known if x in self._paths), ())

    def _walk(
        self, block: Block, route: Route, around: tuple[_Level, ...]
    ) -> Iterator[tuple[Route, tuple[_Level, ...]]]:
        self._visits += 1
        visit, backward = self._visits, any(eqn.origin.backward for eqn in route)
        scoped = any(map(_library_scopes, route))
        found = [_levels(eqn, visit, backward, scoped) for eqn in block.eqns]
        # JAX does not say in which call a scope was opened, but the outer holds more equations.
        for eqn, own, sizes in zip(block.eqns, found, _run_lengths(found)):
            levels = (*around, *sorted(own, key=lambda level: -sizes[level.identity][0]))
            yield (*route, eqn), levels
            for inner in eqn.blocks()[: None if eqn.op in _WITH_OWN_BLOCKS else 1]:
                if any(x.origin.stack or x.origin.scope or x.origin.context for x in inner.eqns):
                    yield from self._walk(inner, (*route, eqn), levels)

    def _name(
        self, members: Sequence[tuple[Route, tuple[_Level, ...]]], depth: int, path: tuple[str, ...]
    ) -> None:
        siblings: dict[str, dict[_Level, None]] = defaultdict(dict)
        for _, levels in members:
            if depth < len(levels):
                siblings[levels[depth].title][levels[depth]] = None
        titles = {x: title for same in siblings.values() for x, title in _numbered(list(same))}
        groups = defaultdict(list)
        for route, levels in members:
            if depth < len(levels):
                groups[titles[levels[depth]]].append((route, levels))
            else:
                self._paths[route] = path
        for title, group in groups.items():
            level = group[0][1][depth]
            # What only leads to the model, as a loss or a training step does, is no layer.
            leads = not path and title == level.title and _is_function(level)
            holds_modules = any(not _is_function(x) for _, xs in group for x in xs[depth:])
            is_shown = not leads or not (holds_modules or len(group) == len(members))
            self._name(group, depth + 1, (*path, title) if is_shown else path)


def _run_lengths(found: Sequence[Sequence[_Level]]) -> list[dict[Hashable, list[int]]]:
    """For each level of each equation, a cell with how many equations in a row are inside it."""
    runs: list[dict[Hashable, list[int]]] = [{}]
    for levels in found:
        runs.append({x.identity: runs[-1].get(x.identity, [0]) for x in levels})
        for cell in runs[-1].values():
            cell[0] += 1
    return runs[1:]


def layer_class(call: Invocation) -> str:
    """The name of the class, if this is a call of the user's module or a library's layer."""
    name = _short_name(call).rpartition(".")[0] if call.is_module else ""
    is_layer = call.owner == "user" or (
        name[:1].isupper() and _LAYERS.search(shown_path(call.file))
    )
    return name if is_layer else ""


def _is_function(level: _Level) -> bool:
    return level.call is not None and not level.call.is_module


def _library_scopes(eqn: Eqn) -> tuple[str, ...]:
    """Equinox names its scopes after classes, which the frames have, and after parts of loops."""
    return tuple(name for name in eqn.origin.scope if not re.match(r"eqx\.|[a-z]+-[a-z]", name))


def _levels(eqn: Eqn, visit: int, backward: bool, scoped: bool) -> list[_Level]:
    context, backward = eqn.origin.context, backward or eqn.origin.backward
    levels = [
        _Level(name, (kind, scopes[: at + 1], backward))
        for kind, scopes in enumerate((context.scopes if context else (), _library_scopes(eqn)))
        for at, name in enumerate(scopes)
    ]
    scoped, site = scoped or bool(_library_scopes(eqn)), None
    for frame in eqn.origin.stack:
        call = frame.call
        owner, _, name = _short_name(call).rpartition(".")
        if call.is_module:
            title = layer_class(call) and (call.attribute or owner)
        else:
            title = name * (call.owner == "user" and name.isidentifier())
        # A library's scopes have named its modules and their methods already.
        if title and call.owner != "jax" and not (scoped and owner):
            level = _Level(title, (call, backward), call, site, visit, backward)
            # The block's own function is outside a scope that has the same equations.
            levels.insert(0 if frame is eqn.origin.stack[0] else len(levels), level)
        site = (call.file, frame.line) if call.owner == "user" or call.is_module else site
    return levels


def _numbered(calls: Sequence[_Level]) -> Iterator[tuple[_Level, str]]:
    """Titles for the calls of one function by one parent. One that is unclear has no number."""
    passes: dict[tuple[bool, bool], list[_Level]] = defaultdict(list)
    for level in calls:
        passes[level.backward, level.call is not None and level.call.backward].append(level)
    for (backward, transposed), levels in passes.items():
        # What a backward pass computes again runs forward within its block.
        if transposed:
            levels.reverse()
        elif backward:
            levels.sort(key=lambda level: -level.visit)
    forward = passes[min(passes)]
    numbers = {level: at for at, level in enumerate(forward) if level.call and len(forward) > 1}
    for levels in passes.values():
        for site in {level.site for level in levels}:
            own, theirs = ([x for x in xs if x.site == site] for xs in (levels, forward))
            # The first layers may need no gradient, so the two are matched from the end.
            twins = theirs * len(own) if len(theirs) == 1 else theirs[-len(own) :]
            known = [numbers.get(twin) for twin in twins] if len(twins) == len(own) else []
            for level, number in zip_longest(own, known):
                yield level, level.title + ("" if number is None else f"_{number}")
