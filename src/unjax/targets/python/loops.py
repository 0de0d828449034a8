"""Writes a `repeat` as a `for` statement: writes each iteration, and merges their texts."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

from unjax.ir import Block, Eqn, Var
from unjax.ops.control import split_at
from unjax.source.expr import (
    UNUSED,
    Bracketed,
    Element,
    Expr,
    Name,
    packed,
    tuple_of,
)
from unjax.source.hints import hint_for, item_hint
from unjax.source.parts import expressions_of, flattened, mentions, variables_in
from unjax.source.statements import Compound, Simple, Statement, comprehended
from unjax.source.template import Column, Template, Whole, differs, merged
from unjax.source.unknowns import Unknowns, as_numbered
from unjax.targets.python.operands import assign_together, finish_iteration, operands
from unjax.targets.python.writer import Writer

_MOST_LISTED = 3  # Tuples of literals that one loop runs over.


def repeat_rule(writer: Writer, eqn: Eqn) -> list[Expr]:
    first, bodies = eqn.attrs["num_consts"], eqn.attrs["bodies"]
    consts, initial = split_at(operands(writer, eqn, once=range(first, len(eqn.inputs))), first)
    names = [writer.fresh(x) for x in map(_carry_hint, eqn.outputs, initial, *_ends(bodies[-1]))]
    assign_together(writer, names, initial)
    writer.open_section()
    written: dict[int, Template] = {}
    own: dict[str, str] = {}
    for body in bodies:
        if (fingerprint := writer.module.fingerprints.of(body)) not in written:
            with writer.indented(sections=False) as statements, writer.namer.inner_scope() as used:
                finish_iteration(writer, eqn, names, writer.block(body, [*consts, *names]))
            written[fingerprint] = Template(statements, used, writer.module.constants.names)
            own |= used
    writer.namer.keep(own)
    iterations = [written[writer.module.fingerprints.of(body)] for body in bodies]
    for _, group in groupby(iterations, lambda template: template.key):
        _write_iterations(writer, list(group))
    return list(names)


def _ends(body: Block) -> tuple[Sequence[object], list[Eqn | None]]:
    producers = body.producers()
    return body.results, [producers.get(x) if isinstance(x, Var) else None for x in body.results]


def _carry_hint(output: Var, initial: Expr, result: object, producer: Eqn | None) -> str:
    if output.name or isinstance(initial, Name):
        return output.name or initial.text.rstrip("0123456789_") or "x"
    return hint_for(result, producer) if isinstance(result, Var) else "carry"


def _write_iterations(writer: Writer, iterations: Sequence[Template]) -> None:
    loop = _Loop(writer, iterations).statement() if len(iterations) > 1 else None
    if loop is None:
        for iteration in iterations:
            writer.statements += iteration.filled([hole.literal for hole in iteration.holes])
    elif writer.statements and (filled := comprehended(writer.statements[-1], loop)):
        writer.statements[-1] = filled
    else:
        writer.add(loop)


class _Loop:
    """Finds what a `for` must run over, to give each iteration its own literals."""

    def __init__(self, writer: Writer, iterations: Sequence[Template]) -> None:
        self._writer, self._iterations = writer, iterations
        self._unknowns = Unknowns(writer.fresh)
        self._sequences: dict[str, tuple[Name, Expr]] = {}
        self._columns = list(filter(differs, zip(*(x.holes for x in iterations))))
        self._counts = self._counting()
        self._needs_counter = not all(map(self._taken_in_turn, self._columns))
        self._counter = cache(self._new_counter)
        self._unknowns.counters[tuple(self._counts)] = self._counter

    def _new_counter(self) -> Name:
        """That of an earlier loop will do."""
        writer = self._writer
        inside = {name for x in self._iterations[0].statements for name in mentions(x)}
        name = next((x for x in writer.counters if x.text not in inside), None)
        if name is None:
            writer.counters.append(name := writer.fresh(next(filter(writer.is_unused, "ijk"), "i")))
        return name

    def _counting(self) -> range:
        """It follows the first keys or indices that go up or down by one."""
        length, step = len(self._iterations), 1
        columns = sorted(self._columns, key=lambda x: getattr(x[0].parent, "brackets", "") != "[]")
        for numbers in filter(None, map(_as_positions, columns)):
            step = -1 if numbers[1] < numbers[0] else step
            counts = range(numbers[0], numbers[0] + step * length, step)
            if numbers == tuple(counts):
                return counts
        return range(length)[::step]

    def _taken_in_turn(self, column: Column) -> Expr | None:
        """The sequence, if the iterations take all of its items, in order or else in reverse."""
        first, length = column[0].parent, len(column)
        if not isinstance(first, Element) or first.key is not column[0].literal:
            return None
        is_one = len({getattr(hole.parent, "container", UNUSED).text for hole in column}) == 1
        is_whole = first.length == length and _as_positions(column) == tuple(self._counts)
        shared = is_one and is_whole and self._iterations[0].is_shared(first.container)
        return first.container if shared else None

    def _explain(self, column: Column) -> Expr:
        container = self._taken_in_turn(column)
        if container is None or (self._counts.step < 0 and self._needs_counter):
            return self._unknowns.explain(column)
        is_reversed = self._counts.step < 0
        iterable = self._writer.call("reversed", container) if is_reversed else container
        return self._item_of(container, iterable)

    def _item_of(self, container: Expr, iterable: Expr) -> Expr:
        if iterable.text not in self._sequences:
            key = container.key.text if isinstance(container, Element) else container.text
            name = self._writer.fresh(item_hint(key.strip('"')))
            self._sequences[iterable.text] = name, iterable
        return Whole(self._sequences[iterable.text][0])

    def statement(self) -> Compound | None:
        body = merged(self._iterations, self._explain)
        listed = self._unknowns.variables
        if self._unknowns.literal_count > _MOST_LISTED:
            return None
        pairs = [(_pattern(body, name), values) for name, values in self._sequences.values()]
        pairs += [(name, tuple_of(literals)) for name, literals in listed.items()]
        return Compound("for", self._heads(pairs), body)

    def _heads(self, pairs: Sequence[tuple[Expr, Expr]]) -> list[Expr]:
        call, counts = self._writer.call, self._counts
        is_counted = self._counter.cache_info().currsize > 0
        if not pairs and not is_counted:
            return [UNUSED, call("range", len(counts))]
        enumerates = bool(pairs) and is_counted and counts == range(len(counts))
        if is_counted and not enumerates:
            steps = call("range", *[min(counts)] * bool(min(counts)), max(counts) + 1)
            pairs = [
                (self._counter(), call("reversed", steps) if counts.step < 0 else steps),
                *pairs,
            ]
        targets, iterables = zip(*pairs)
        items = iterables[0] if len(pairs) == 1 else call("zip", *iterables, strict=True)
        if enumerates:
            return [tuple_of([self._counter(), packed(targets)]), call("enumerate", items)]
        return [packed(targets), items]


def _as_positions(column: Column) -> tuple[int, ...] | None:
    """The integers, or the numbers in the keys."""
    values: list[Any] = [getattr(hole.literal, "value", None) for hole in column]
    if type(values[0]) is str:
        numbered = as_numbered(values)
        return numbered.numbers if numbered else None
    return tuple(values) if type(values[0]) is int else None


def _pattern(body: list[Statement], item: Name) -> Expr:
    """If the body only assigns the item to other variables, the `for` does so, in its place."""
    readers = [
        x for x in flattened(body) if any(item.text in variables_in(y) for y in expressions_of(x))
    ]
    first = readers[0]
    if len(readers) > 1 or not isinstance(first, Simple) or first.value is not item:
        return item
    position = next((at for at, x in enumerate(body) if x is first), None)
    if position is None or first.keyword != "=" or first.target is None:
        return item
    if isinstance(first.target, Bracketed) and not first.target.is_tuple:
        return item
    earlier = (y for x in flattened(body[:position]) for y in expressions_of(x))
    if not set(variables_in(first.target)).isdisjoint(z for y in earlier for z in variables_in(y)):
        return item
    del body[position]
    return first.target
