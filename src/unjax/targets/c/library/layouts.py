"""A pytree as C holds it: arrays, structs of them, and rows of like structs.

{"x": f32[4], "layers": [Dense, Dense]}   ->   struct { float x[4]; dense layers[2]; }
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from unjax.ir import DType, Path, Tree, Type


@dataclass(frozen=True)
class Array:
    dtype: DType
    shape: tuple[int | str, ...]  # As it is stored. A symbolic size is its text.

    @property
    def is_fixed(self) -> bool:
        return str not in map(type, self.shape)

    def __str__(self) -> str:
        shape = self.shape[: len(self.shape) - len(self.dtype.key_shape)]
        return f"{self.dtype.short}[{','.join(map(str, shape))}]"


@dataclass(frozen=True)
class Struct:
    fields: tuple[tuple[Any, "Layout"], ...]


@dataclass(frozen=True)
class Row:
    element: Struct
    count: int


# Equal layouts are one type in C, whichever containers they came from.
Layout = Array | Struct | Row


@dataclass(frozen=True, eq=False)
class Part:
    """An argument or a result, or something inside one."""

    layout: Layout
    children: Mapping[Any, "Part"] = field(default_factory=dict)
    position: int = -1  # Of an array, among the function's flat arguments or results.
    class_name: str = ""

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Part"]]:
        """Itself and everything in it."""
        yield path, self
        for key, child in self.children.items():
            yield from child.walk((*path, key))

    def arrays(self) -> dict[Path, int]:
        return {path: x.position for path, x in self.walk() if isinstance(x.layout, Array)}


def part_of(tree: Tree, types: Iterator[tuple[int, Type]]) -> Part | None:
    """Takes the next types, with their positions. None if it holds no element, as C then cannot."""
    if tree.kind == "leaf" or tree.is_box:
        position, type = next(types)
        shape = tuple(x if isinstance(x, int) else str(x) for x in type.storage_shape)
        return None if 0 in shape else Part(Array(type.dtype, shape), position=position)
    parts = {key: part_of(child, types) for key, child in tree.items()} if tree.children else {}
    children = {key: part for key, part in parts.items() if part is not None}
    if not children:
        return None
    layouts = [x.layout for x in children.values()]
    is_sequence = list(children) == list(range(len(children))) and len(children) > 1
    if is_sequence and isinstance(layouts[0], Struct) and len(set(layouts)) == 1:
        return Part(Row(layouts[0], len(layouts)), children)
    name = tree.node.name.rpartition(".")[2] if tree.node else ""
    is_only_a_container = name.lower().endswith("dict") or name in ("List", "Sequential")
    return Part(
        Struct(tuple(zip(children, layouts))), children, -1, name * (not is_only_a_container)
    )
