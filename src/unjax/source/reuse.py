"""Assigns to a variable again once its old value is done with, in place of numbering a new one.

x2 = f(x); x3 = g(x2); return x3   ->   x = f(x); x = g(x); return x
"""

from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import starmap

from unjax.source.expr import Expr, Name, packed
from unjax.source.parts import (
    assigned_by,
    captured_variables,
    expressions_of,
    flattened,
    items_of,
    mentions,
    replaced,
    rewritten,
    variables_in,
)
from unjax.source.statements import Compound, FunctionDef, Simple, Statement

_MOST_TRIED = 8  # Of the variables with one stem, the latest.


def reuse_variables(body: Sequence[Statement], stems: Mapping[str, str]) -> list[Statement]:
    """`stems` has the function's own variables, each with the name that it was numbered from."""
    captured = captured_variables(body)
    movable = {name: stem for name, stem in stems.items() if name not in captured}
    if not any(isinstance(x, Compound) for x in body) and all(x == y for x, y in movable.items()):
        return list(body)
    totals = Counter(name for statement in body for name in mentions(statement))
    before = set(totals)
    swept = _Sweep(body, movable, totals).run()
    return _without_gaps(swept, movable, before - totals.keys())


def _without_gaps(
    body: list[Statement], stems: Mapping[str, str], vacated: Set[str]
) -> list[Statement]:
    """`x` and `x4` become `x` and `x2`, if that name has come free."""
    gapped = {stems[name] for name in vacated}
    seen, defined = set[str](), set[str]()
    for statement in flattened(body) if gapped else ():
        names = [name for expr in expressions_of(statement) for name in variables_in(expr)]
        # What is read first is a parameter, and keeps its name.
        defined.update(x for x in assigned_by(statement) if x not in seen and names.count(x) == 1)
        seen.update(names)
    free: dict[str, deque[str]] = {stem: deque() for stem in gapped}
    renamed: dict[str, Expr] = {}
    for name, stem in stems.items():
        if name in defined and free.get(stem):
            renamed[name] = Name(free[stem].popleft())
        if name in vacated or name in renamed:
            free[stem].append(name)
    if not renamed:
        return body
    return [rewritten(x, lambda expr: replaced(expr, lambda y: renamed.get(y.text))) for x in body]


def _pairs(statement: Statement) -> list[tuple[Expr, Expr]]:
    """The targets of an assignment with their values, if it has one for each."""
    if not assigned_by(statement):
        return []
    target, value = expressions_of(statement)
    targets, values = items_of(target), items_of(value)
    is_paired = len(targets) == len(values) > 1 and not any(x.text[0] == "*" for x in values)
    return list(zip(targets, values)) if is_paired else [(target, value)]


class _Sweep:
    """Goes through a list of statements. A variable that lives only there may be renamed."""

    def __init__(
        self,
        body: Sequence[Statement],
        stems: Mapping[str, str],
        totals: Counter[str],
        is_spare: Callable[[str], bool] | None = None,
    ) -> None:
        """`is_spare` says if nothing outside needs a variable. The outermost list has none."""
        self._body, self._stems, self._totals = body, stems, totals
        self._is_outermost, self._is_spare = is_spare is None, is_spare
        self._places: dict[str, list[int]] = {}  # A statement comes once for each mention.
        for position, statement in enumerate(body):
            for name in mentions(statement):
                self._places.setdefault(name, []).append(position)
        self._local = {x for x, places in self._places.items() if len(places) == totals[x]}
        self._may_leave = any(getattr(x, "keyword", "") == "break" for x in flattened(body))
        self._renamed: dict[str, str] = {}

    def run(self) -> list[Statement]:
        copies = {
            value.text: target.text
            for statement in self._body
            for target, value in _pairs(statement)
            if type(target) is Name and type(value) is Name
        }
        kin: dict[str, list[str]] = {}
        for position, statement in enumerate(self._body):
            for name in assigned_by(statement):
                if (
                    name in self._stems
                    and name not in self._renamed
                    and name in self._local
                    and self._places[name][0] == position
                ):
                    stem = self._stems[name]
                    others = kin.setdefault(stem, [])
                    # A loop's body is in step with what it carries; elsewhere a copy is a new name.
                    carried = None if self._is_outermost else copies.get(name)
                    options = (carried, stem, *others[-_MOST_TRIED:])
                    free = (x for x in options if x and self._is_free(x, name, position))
                    if older := next(free, None):
                        self._rename(name, older)
                    else:
                        others.append(name)
        return [x for x in starmap(self._finished, enumerate(self._body)) if x is not None]

    def _is_free(self, older: str, name: str, position: int) -> bool:
        """Whether nothing needs the older variable for as long as the new one lives."""
        places = self._places.get(older)
        if older == name or older not in self._stems:
            return False
        if not places:
            return self._is_spare is not None and self._is_spare(older)
        if older in map(self._current, assigned_by(self._body[position])):
            return False
        following = bisect_right(places, position)
        if following == len(places):
            return older in self._local and (
                self._is_outermost or self._is_set_at(older, places[0])
            )
        end = places[following]
        return not self._may_leave and end >= self._places[name][-1] and self._is_set_at(older, end)

    def _is_idle(self, name: str, position: int) -> bool:
        """Whether the variable holds nothing that is needed during or after this statement."""
        places = self._places.get(name)
        if not self._is_outermost or not places or position in places:
            return False
        following = bisect_right(places, position)
        return following == len(places) or self._is_set_at(name, places[following])

    def _is_set_at(self, name: str, position: int) -> bool:
        """Whether this statement assigns to the variable, and does not read it."""
        places = self._places[name]
        once = bisect_right(places, position) - bisect_left(places, position) == 1
        return once and name in map(self._current, assigned_by(self._body[position]))

    def _current(self, name: str) -> str:
        return self._renamed.get(name, name)

    def _rename(self, name: str, older: str) -> None:
        self._renamed[name] = older
        if older not in self._places:
            self._local.add(older)
        moved, places = self._places.pop(name), self._places.setdefault(older, [])
        at = bisect_right(places, moved[0])
        places[at:at] = moved
        self._totals[older] += self._totals.pop(name)

    def _finished(self, position: int, statement: Statement) -> Statement | None:
        def change(expr: Expr) -> Expr | None:
            return Name(self._renamed[expr.text]) if expr.text in self._renamed else None

        if self._renamed and not isinstance(statement, FunctionDef):
            statement = rewritten(statement, lambda expr: replaced(expr, change))
        if isinstance(statement, Compound):
            is_spare = partial(self._is_idle, position=position)
            body = _Sweep(statement.body, self._stems, self._totals, is_spare).run()
            return replace(statement, body=body)
        pairs = _pairs(statement)
        changes = [(target, value) for target, value in pairs if target.text != value.text]
        if len(changes) == len(pairs) or not isinstance(statement, Simple):
            return statement
        if not changes:
            return None
        targets, values = zip(*changes)
        return replace(statement, target=packed(targets), value=packed(values))
