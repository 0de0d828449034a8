"""Takes the rows out of a `repeat`: each iteration fetches its operands, and collects its results.

repeat(f, rows w0, w1, w2), with each from layers   ->   repeat(f(layers[i]))
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from unjax.ir import Atom, Block, Eqn, Tree, Var
from unjax.ops.structure import CONTAINER, operands_of, results_of
from unjax.passes.structure.calls import Given, Rewriter, Rewritten, Taken, as_arrays, renumbered
from unjax.passes.structure.closures import held
from unjax.passes.structure.goals import Demand
from unjax.passes.structure.scope import Home, Scope, common_home
from unjax.passes.structure.trees import Position, key_of
from unjax.source.hints import hint_for


@dataclass(eq=False)
class _Collection:
    """A list or a dictionary that a loop fills."""

    root: Var
    is_dict: bool = False
    at_start: bool = False
    entries: list[tuple[object, Tree, list[tuple[Position, Atom]]]] = field(default_factory=list)

    @staticmethod
    def named(name: str, is_dict: bool = False, at_start: bool = False) -> "_Collection":
        return _Collection(Var(CONTAINER, name, chosen=True), is_dict, at_start)

    def adopted_by(self, scope: Scope) -> None:
        entries = self.entries[::-1] if self.at_start else self.entries
        keys = tuple(key for key, _, _ in entries) if self.is_dict else ()
        form = Tree("dict" if self.is_dict else "list", tuple(x for _, x, _ in entries), keys)
        leaves = [((at, *path), x) for at, entry in enumerate(entries) for path, x in entry[2]]
        scope.adopt(self.root, form, leaves)
        scope.filled.add(self.root)


class _Handed(NamedTuple):
    """Something that each iteration hands on."""

    collection: _Collection
    goals: Sequence[Given]  # For each iteration, as are the keys.
    keys: Sequence[object]


def as_loop(rewriter: Rewriter, scope: Scope, demand: Demand, eqn: Eqn) -> None:
    consts, carry, rows = operands_of(eqn)
    first, homes = len(consts) + len(carry), _homes_of_rows(scope, rows)
    outer = _outermost(list(dict.fromkeys(map(common_home, zip(*homes)))))
    shared = {at: scope.homes[x] for at, x in enumerate(consts) if x in scope.homes}
    shared = {at: x for at, x in shared.items() if any(_is_within(x, home) for home in outer)}
    loose = [at for at in range(len(consts)) if at not in shared]
    containers = [held(scope, home) for home in outer]
    operands = [*containers, *map(scope.value, (*(consts[at] for at in loose), *carry))]
    handed = _handed_on(demand, eqn)
    collections = list(dict.fromkeys(x.collection for x in handed))
    for collection in collections:
        scope.pack(Tree("dict" if collection.is_dict else "list"), [], collection.root)
    roots, bodies = tuple(x.root for x in collections), []
    for at, (body, results) in enumerate(zip(eqn.attrs["bodies"], results_of(eqn).rows)):
        places = shared | dict(enumerate(homes[at], first))
        groups = [
            (home, {n: x for n, x in places.items() if _is_within(x, home)}) for home in outer
        ]
        params = [Taken.container(scope, group, x.name) for group, x in zip(groups, containers)]
        params += map(Taken.array, (*loose, *range(len(consts), first)))
        goals = [*as_arrays(range(len(carry))), *(x.goals[at] for x in handed)]
        rewritten = rewriter.block(body, params, goals)
        bodies.append(_collecting(scope, rewritten, roots, handed, at, results))
    for collection in collections:
        collection.adopted_by(scope)
    fixed, outputs = len(roots) + len(operands) - len(carry), results_of(eqn).carry
    attrs = {
        **renumbered(eqn.attrs, [*[None] * fixed, *range(len(consts), first)]),
        "bodies": tuple(bodies),
        "num_consts": fixed,
        "types": tuple(x.type for x in outputs),
    }
    scope.eqns.append(Eqn("repeat", (*roots, *operands), outputs, attrs, eqn.origin))


def _collecting(
    scope: Scope,
    rewritten: Rewritten,
    roots: tuple[Var, ...],
    handed: Sequence[_Handed],
    iteration: int,
    row: Sequence[Atom],
) -> Block:
    """The body of an iteration, which now adds all its results but the carry to the collections."""
    body, bundle = rewritten
    carried, steps = len(body.results) - len(handed), []
    for (collection, goals, keys), value in zip(handed, body.results[carried:]):
        form, members, _ = goals[iteration]
        form, paths = (form, list(scope.trees.positions(form))) if form else bundle or (Tree(), [])
        leaves = [(path, row[member - carried]) for path, member in zip(paths, members)]
        collection.entries.append((keys[iteration], form, leaves))
        attrs = {"key": keys[iteration], "at_start": collection.at_start, "types": ()}
        steps.append(Eqn("collect", (collection.root, value), (), attrs))
    if not steps:
        return body
    return Block((*roots, *body.params), (*body.eqns, *steps), body.results[:carried])


def _outermost(homes: Sequence[Home]) -> list[Home]:
    return [x for x in homes if not any(x != other and _is_within(x, other) for other in homes)]


def _is_within(part: Home, container: Home) -> bool:
    return part.root is container.root and part.path[: len(container.path)] == container.path


def _homes_of_rows(scope: Scope, rows: Sequence[Sequence[Atom]]) -> list[list[Home]]:
    """Columns that lie in no container, or all over one, are first put in a tuple of rows."""
    columns = list(zip(*rows))
    homes = [[scope.homes.get(x) if type(x) is Var else None for x in row] for row in rows]
    stray = [at for at, column in enumerate(zip(*homes)) if not _is_regular(scope, column)]
    if stray:
        names = tuple(columns[at][0].name or "array" for at in stray)
        row = Tree("tuple", (Tree(),) * len(stray), names) if len(stray) > 1 else Tree()
        form, root = Tree("tuple", (row,) * len(rows)), Var(CONTAINER, "rows")
        atoms = [each[at] for each in rows for at in stray]
        scope.pack(form, list(map(scope.value, atoms)), root)
        scope.describe(root, form)
        paths = scope.trees.positions(form)
        for each in homes:
            for at in stray:
                each[at] = Home(root, next(paths))
    return [list(filter(None, row)) for row in homes]


def _is_regular(scope: Scope, column: Sequence[Home | None]) -> bool:
    """Whether the keys that lead to these differ at one level only."""
    homes = list(filter(None, column))
    if len(homes) < len(column) or len({(x.root, len(x.path)) for x in homes}) > 1:
        return False
    keys = [
        [
            key_of(scope.form(Home(x.root, x.path[:depth])), step)
            for depth, step in enumerate(x.path)
        ]
        for x in homes
    ]
    return sum(len(set(level)) > 1 for level in zip(*keys)) <= 1


def _handed_on(demand: Demand, eqn: Eqn) -> list[_Handed]:
    """Parts of a wanted container, then what the backward pass needs, then single arrays."""
    rows, first = results_of(eqn).rows, eqn.attrs["num_carry"]
    handed, no_keys = list(_wanted_parts(demand, eqn)), [None] * len(rows)
    placed = {at for x in handed for at in x.goals[0].members}
    rest = [at for at in range(first, first + len(rows[0])) if at not in placed]
    saved = tuple(at for at in rest if demand.is_residual(rows[0][at - first]))
    if len(saved) > 1 and not eqn.origin.backward:
        handed.append(
            _Handed(_Collection.named("saved"), [Given(None, saved)] * len(rows), no_keys)
        )
        rest = [at for at in rest if at not in saved]
    body = eqn.attrs["bodies"][0]
    producers = body.producers()
    for at in rest:
        name = f"all_{hint_for(body.results[at], producers.get(body.results[at]))}"
        handed.append(_Handed(_Collection.named(name), as_arrays([at] * len(rows)), no_keys))
    return handed


def _wanted_parts(demand: Demand, eqn: Eqn) -> Iterator[_Handed]:
    """Each is collected so that it can be spread into the container whose children they are."""
    rows, first = results_of(eqn).rows, eqn.attrs["num_carry"]
    name = "grads" if eqn.origin.backward else "outputs"
    dictionaries: dict[tuple[int, Position], _Collection] = {}
    each = [{x.members: x for x in demand.parts(row, leaves_too=True)} for row in rows]
    for members in each[0]:
        parts = [found[members] for found in each if members in found]
        places = {(x.goal, x.path[:-1]) for x in parts}
        if len(parts) < len(rows) or len(places) > 1 or not parts[0].path:
            continue
        goals = [Given(x.form, tuple(first + at for at in members)) for x in parts]
        parent, positions = demand.parent(parts[0]), [x.path[-1] for x in parts]
        if parent.kind == "dict":
            collection = dictionaries.setdefault(
                places.pop(), _Collection.named(name, is_dict=True)
            )
            yield _Handed(collection, goals, [parent.keys[at] for at in positions])
        else:
            descends = all(after < before for before, after in pairwise(positions))
            yield _Handed(_Collection.named(name, at_start=descends), goals, [None] * len(rows))
