"""Writes the table of a program's containers and types. A layer that repeats is described once."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from unjax.ir import Baked, is_literal
from unjax.passes.structure.periods import periodic_stretches
from unjax.source.expr import (
    Binary,
    Bracketed,
    Comprehension,
    Constant,
    Expr,
    Formatted,
    Name,
    Prefixed,
    entry,
    keyword,
    list_of,
    starred,
    tuple_of,
)
from unjax.source.hints import item_hint
from unjax.source.names import identifier, is_identifier, snake_case
from unjax.source.numbering import numberings
from unjax.source.statements import assign
from unjax.targets.arguments import Special
from unjax.targets.python.writer import Module

_LONGEST_REPEATED = 60  # A longer part gets a name, so that its repetition can be seen.
_LONGEST_ALONE = 90
_MOST_INTERLEAVED = 16  # Layers of one class in a block, where they are numbered throughout.
_FEWEST_IN_A_NODE = 3
_COUNTER = Name("i")


def baked_value(module: Module, baked: Baked) -> Expr:
    if is_literal(baked.value):
        return module.literal(baked.value)
    return module.helper("Static")(Constant(baked.static))


def named_layout(module: Module, layout: Expr, hint: str) -> Expr:
    def define() -> Expr:
        stem = re.sub(r"_?\d+$", "", snake_case(identifier(hint.rpartition("/")[2], "part")))
        name = module.global_name(stem.upper() or "PART")
        module.epilogue.append(assign(name, layout))
        return name

    return module.once(("layout", layout.text), define)


def spelled_layout(module: Module, layout: Any, hint: str = "layer") -> Expr:
    """`layout` is what `layout_of` gives when it leaves each `Special` as it is."""
    if isinstance(layout, Special):
        return _special(module, layout, hint)
    if isinstance(layout, dict):
        values = _values(module, layout, hint)
        return _as_dictionary(_entries(module, values, _progressions(values), hint))
    if isinstance(layout, tuple | list):
        items = [spelled_layout(module, x, _hint(0, hint)) for x in layout]
        return _sequence(module, items, isinstance(layout, list), _hint(0, hint))
    return baked_value(module, layout) if isinstance(layout, Baked) else module.literal(layout)


def _special(module: Module, special: Special, hint: str) -> Expr:
    """The order of a node's children matters, so theirs is kept or else restored."""
    args = [
        _in_order(module, x, hint) if isinstance(x, dict) else spelled_layout(module, x, hint)
        for x in special.args
    ]
    fields = special.fields or {}
    table = _in_order(module, fields, hint)
    entries = table.items if isinstance(table, Bracketed) and table.owner is None else ()
    if all(map(is_identifier, fields)) and len(entries) == len(fields):
        args += [
            keyword(key, x.operand) for key, x in zip(fields, entries) if isinstance(x, Prefixed)
        ]
    else:
        args.append(starred(table, double=True))
    node = module.helper(special.name)(*args)
    is_box = list(fields) == ["value"]
    return (
        named_layout(module, node, special.args[0].rpartition(".")[2])
        if len(node.text) > 200 and not is_box
        else node
    )


def _in_order(module: Module, parts: Mapping[Any, Any], hint: str) -> Expr:
    values = _values(module, parts, hint)
    groups = _progressions(values, _FEWEST_IN_A_NODE)
    ranks = {key: at for at, key in enumerate(parts)}
    in_order = [x for x in groups if all(ranks[b] == ranks[a] + 1 for a, b in pairwise(x.keys))]
    is_sorted = len({type(key) for key in parts}) == 1 and list(parts) == sorted(parts)
    if len(in_order) == len(groups) or not is_sorted:
        return _as_dictionary(_entries(module, values, in_order, hint))
    items = _as_dictionary(_entries(module, values, groups, hint)).attr("items")()
    return module.lib("dict")(module.lib("sorted")(items))


def _as_dictionary(entries: Sequence[Expr]) -> Expr:
    if len(entries) == 1 and isinstance(entries[0], Prefixed) and entries[0].prefix == "**":
        return entries[0].operand
    return Bracketed(None, "{}", entries)


class _Progression(NamedTuple):
    """Numbered keys with equal values."""

    keys: Sequence[Any]
    pattern: Expr
    numbers: range


def _hint(key: Any, outer: str) -> str:
    return key if isinstance(key, str) else item_hint(outer).removesuffix("_i")


def _values(module: Module, parts: Mapping[Any, Any], hint: str) -> dict[Any, Expr]:
    return {key: spelled_layout(module, part, _hint(key, hint)) for key, part in parts.items()}


def _entries(
    module: Module, values: Mapping[Any, Expr], groups: Sequence[_Progression], hint: str
) -> list[Expr]:
    group_of = {key: group for group in groups for key in group.keys}
    entries = []
    for key, value in values.items():
        if key not in group_of:
            is_alone = len(values) == 1 and len(value.text) > _LONGEST_ALONE
            named = named_layout(module, value, _hint(key, hint)) if is_alone else value
            entries.append(entry(Constant(key), named))
        elif key == group_of[key].keys[0]:
            _, pattern, numbers = group_of[key]
            if len(value.text) > _LONGEST_REPEATED:
                value = named_layout(module, value, _hint(key, hint))
            bounds = numbers.start, numbers.stop, numbers.step
            given = map(Constant, bounds if numbers.step > 1 else bounds[numbers.start == 0 : 2])
            each = Comprehension(entry(pattern, value), _COUNTER, module.lib("range")(*given))
            entries.append(starred(Bracketed(None, "{}", [each]), double=True))
    return entries


def _progressions(values: Mapping[Any, Expr], fewest: int = 2) -> list[_Progression]:
    return [
        _Progression(
            [members[number] for number in numbers],
            _COUNTER if before is None else Formatted(before, _COUNTER, after),
            numbers,
        )
        for before, after, members in numberings({key: x.text for key, x in values.items()})
        for numbers in _as_ranges(sorted(members))
        if len(numbers) >= fewest
    ]


def _as_ranges(numbers: Sequence[int]) -> list[range]:
    for count in range(1, min(len(numbers) // 2, _MOST_INTERLEAVED) + 1):
        parts = [numbers[first::count] for first in range(count)]
        if all(len({y - x for x, y in pairwise(part)}) == 1 for part in parts):
            return [range(part[0], part[-1] + 1, part[1] - part[0]) for part in parts]
    return []


def _sequence(module: Module, items: Sequence[Expr], is_list: bool, hint: str) -> Expr:
    display = list_of if is_list else tuple_of
    numbers: dict[str, int] = {}
    stretches = periodic_stretches([numbers.setdefault(x.text, len(numbers)) for x in items])
    if not stretches:
        return display(items)
    longest = max(stretches, key=lambda x: (x.count - 1) * x.period)
    start, period = longest.start, longest.period
    layers = [
        named_layout(module, x, hint) if len(x.text) > _LONGEST_REPEATED else x
        for x in items[start : start + period]
    ]
    total: Expr = Binary(display(layers), "*", Constant(longest.count))
    if before := items[:start]:
        total = Binary(_sequence(module, before, is_list, hint), "+", total)
    after = items[start + longest.count * period :]
    return Binary(total, "+", _sequence(module, after, is_list, hint)) if after else total
