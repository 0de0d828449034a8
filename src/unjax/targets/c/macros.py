"""Lists that repeat for each layer, written once as a macro of the layer's number `N`."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from unjax.source.numbering import Numbering, numberings
from unjax.targets.c.wrapping import WIDTH

FEWEST_LAYERS = 3


class Numbered(NamedTuple):
    group: Numbering
    number: int


def layers_among(values: dict[str, object]) -> dict[str, Numbered]:
    """The names that differ only in a layer's number, from enough others with an equal value."""
    groups = (x for x in numberings(values) if len(x.keys) >= FEWEST_LAYERS)
    return {name: Numbered(x, number) for x in groups for number, name in x.keys.items()}


class Macros:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix.upper().rstrip("_")
        self._names: dict[tuple[str, tuple[str, ...]], str] = {}

    def _call(self, kind: str, parameter: str, items: Sequence[str], argument: object) -> str:
        key = parameter, tuple(items)
        name = self._names.setdefault(key, f"{self._prefix}_{kind}_{len(self._names) + 1}")
        return f"{name}({argument})"

    def by_layer(self, items: Iterable[tuple[Numbered | None, str]]) -> list[str]:
        """The items of a list. Those of one layer, in terms of `N`, become one call of a macro."""
        listed = []
        for layer, run in groupby(items, lambda x: x[0] and (x[0].group.before, x[0].number)):
            texts = [text for _, text in run]
            listed += [self._call("LAYER", "N", texts, layer[1])] if layer else texts
        return listed

    def across_layers(self, names: Sequence[Numbered]) -> str:
        """The names of one group, as a list."""
        before, after, _ = names[0].group
        return self._call("EACH", "NAME", [f"{before}{x.number}##NAME" for x in names], after)

    def definitions(self) -> list[str]:
        definitions = []
        for (parameter, items), name in self._names.items():
            lines = [f"#define {name}({parameter})"]
            for item in items:
                fits = len(lines) > 1 and len(lines[-1]) + len(item) + 4 <= WIDTH
                lines[-1:] = [f"{lines[-1]} {item},"] if fits else [lines[-1], f"    {item},"]
            definitions.append(" \\\n".join(lines).removesuffix(",") + "\n")
        return definitions
