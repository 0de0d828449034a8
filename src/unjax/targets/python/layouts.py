"""Writes the table of a program's containers and types. A layer that repeats is described once."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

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
    dict_of,
    entry,
    keyword,
    list_of,
    starred,
    tuple_of,
)
from unjax.source.hints import item_hint
from unjax.source.names import identifier, is_identifier, snake_case
from unjax.source.statements import assign
from unjax.targets.arguments import Special
from unjax.targets.python.writer import Module

_LONGEST_REPEATED = 60  # A longer part gets a name, so that its repetition can be seen.
_LONGEST_ALONE = 90
_MOST_INTERLEAVED = 16  # Layers of one class in a block, where they are numbered throughout.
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
        return _as_dictionary(_entries(module, layout, hint))
    if isinstance(layout, tuple | list):
        items = [spelled_layout(module, x, item_hint(hint).removesuffix("_i")) for x in layout]
        return _sequence(module, items, isinstance(layout, list), item_hint(hint))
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
        named_layout(module, node, special.args[0]) if len(node.text) > 200 and not is_box else node
    )


def _in_order(module: Module, parts: Mapping[Any, Any], hint: str) -> Expr:
    if len({type(key) for key in parts}) == 1 and list(parts) == sorted(parts):
        entries = _entries(module, parts, hint)
        if len(entries) < len(parts):
            items = _as_dictionary(entries).attr("items")()
            return module.lib("dict")(module.lib("sorted")(items))
    return dict_of((Constant(key), spelled_layout(module, x, str(key))) for key, x in parts.items())


def _as_dictionary(entries: Sequence[Expr]) -> Expr:
    if len(entries) == 1 and isinstance(entries[0], Prefixed) and entries[0].prefix == "**":
        return entries[0].operand
    return Bracketed(None, "{}", entries)


def _entries(module: Module, parts: Mapping[Any, Any], hint: str) -> list[Expr]:
    hints = {key: key if isinstance(key, str) else item_hint(hint) for key in parts}
    values = {key: spelled_layout(module, part, hints[key]) for key, part in parts.items()}
    groups = _progressions(parts, {key: value.text for key, value in values.items()})
    entries = []
    for key, value in values.items():
        if key not in groups:
            is_alone = len(parts) == 1 and len(value.text) > _LONGEST_ALONE
            named = named_layout(module, value, hints[key]) if is_alone else value
            entries.append(entry(Constant(key), named))
        elif (found := groups[key]) is not None:
            pattern, numbers = found
            if len(value.text) > _LONGEST_REPEATED:
                value = named_layout(module, value, hints[key])
            bounds = numbers.start, numbers.stop, numbers.step
            given = bounds if numbers.step > 1 else bounds[numbers.start == 0 : 2]
            each = Comprehension(
                entry(pattern, value), _COUNTER, module.lib("range")(*map(Constant, given))
            )
            entries.append(starred(Bracketed(None, "{}", [each]), double=True))
    return entries


def _progressions(
    keys: Mapping[Any, Any], texts: Mapping[Any, str]
) -> dict[Any, tuple[Expr, range] | None]:
    """The numbered keys with equal values. The first of each group says what its keys are."""
    sizes = Counter((x[:2], texts[key]) for key in keys for x in _numberings(key))
    groups: dict[Any, dict[int, Any]] = {}
    for key in keys:
        options = list(_numberings(key))
        if options:
            before, after, number = max(options, key=lambda x: sizes[x[:2], texts[key]])
            groups.setdefault((before, after, texts[key]), {})[number] = key
    found: dict[Any, tuple[Expr, range] | None] = {}
    for (before, after, _), members in groups.items():
        pattern = _COUNTER if before is None else Formatted(before, _COUNTER, after)
        for numbers in _as_ranges(sorted(members)):
            found |= dict.fromkeys(members[number] for number in numbers)
            found[members[numbers[0]]] = pattern, numbers
    return found


def _numberings(key: Any) -> Iterator[tuple[Any, Any, int]]:
    """The ways to see a number in a key, each with the text before and after it."""
    if type(key) is int and key >= 0:
        yield None, None, key
    for match in re.finditer(r"(?<!\d)(0|[1-9][0-9]{0,8})(?!\d)", key if type(key) is str else ""):
        yield key[: match.start()], key[match.end() :], int(match[0])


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
        named_layout(module, x, hint.removesuffix("_i")) if len(x.text) > _LONGEST_REPEATED else x
        for x in items[start : start + period]
    ]
    total: Expr = Binary(display(layers), "*", Constant(longest.count))
    if before := items[:start]:
        total = Binary(_sequence(module, before, is_list, hint), "+", total)
    after = items[start + longest.count * period :]
    return Binary(total, "+", _sequence(module, after, is_list, hint)) if after else total
