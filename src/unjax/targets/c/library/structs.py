"""Names the structs of a library, and writes them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from unjax.ir import Path, dotted
from unjax.source.names import Namer, snake_case
from unjax.targets.c.library.layouts import Array, Layout, Part, Row, Struct
from unjax.targets.c.library.names import field_names, variable_name
from unjax.targets.c.naming import Names, commentary
from unjax.targets.c.runtime import c_type


class Root(NamedTuple):
    """A whole argument or result."""

    part: Part
    hints: Sequence[str]  # For the name of its type, best first.
    place: str  # For a message.


class Structs:
    """One for each layout. A class whose fields are those of another is a second name for it."""

    def __init__(self, library: str, roots: Sequence[Root], namer: Namer) -> None:
        self._library, self._namer = library, namer
        self._fields: dict[Layout, dict[Any, str]] = {}
        self._names: dict[tuple[Layout, str], str] = {}
        self.definitions: list[str] = []
        parts = [(x.place, *pair) for x in roots for pair in x.part.walk()]
        for place, path, part in parts:
            if isinstance(part.layout, Struct) and part.layout not in self._fields:
                within = f"{dotted(path)} of {place}" if path else place
                self._fields[part.layout] = field_names(part.children, within)
        # C++ does not allow a field that has the name of a type in the same struct.
        namer.keep({name: name for each in self._fields.values() for name in each.values()})
        self._versions = Counter(x for x, _ in {(x.class_name, x.layout) for *_, x in parts})
        for root in roots:
            self._define(root.part, root.hints)

    def name(self, part: Part) -> str:
        """The type of a struct, or that of an element of an array or a row."""
        if isinstance(part.layout, Array):
            return c_type(part.layout.dtype)
        if isinstance(part.layout, Row):
            return self.name(part.children[0])
        return self._names.get((part.layout, part.class_name)) or self._names[part.layout, ""]

    def steps(self, part: Part, path: Path) -> str:
        """From a part to something in it, as in `.layers[0].kernel`."""
        text = ""
        for key in path:
            is_row = isinstance(part.layout, Row)
            text += f"[{key}]" if is_row else f".{self._fields[part.layout][key]}"
            part = part.children[key]
        return text

    def declaration(self, part: Part, name: str) -> str:
        """Of a field or a variable. An array of symbolic size cannot be inline."""
        layout = part.layout
        if isinstance(layout, Array) and not layout.is_fixed:
            return f"{self.name(part)} *{name}"
        shape = layout.shape if isinstance(layout, Array) else ()
        shape = (layout.count,) if isinstance(layout, Row) else shape
        return f"{self.name(part)} {name}{''.join(f'[{size}]' for size in shape)}"

    def _define(self, part: Part, hints: Sequence[str]) -> None:
        layout = part.layout
        if isinstance(layout, Row):
            self._define(part.children[0], [f"{hint}_item" for hint in hints])
        if not isinstance(layout, Struct) or (layout, part.class_name) in self._names:
            return
        has_one_layout = part.class_name and self._versions[part.class_name] == 1
        known = self._names.get((layout, ""))
        if known and not has_one_layout:
            return
        name = self._fresh([snake_case(part.class_name)] * bool(has_one_layout) + list(hints))
        self._names[layout, part.class_name] = name
        if known:
            self.definitions.append(f"typedef {known} {name};\n")
            return
        self._names[layout, ""] = name
        for key, child in part.children.items():
            self._define(child, [f"{name.removeprefix(f'{self._library}_')}_{key}"])
        lines = [f"    {self._field(part, key)}" for key in part.children]
        self.definitions.append("\n".join([f"typedef struct {name} {{", *lines, f"}} {name};\n"]))

    def _fresh(self, hints: Iterable[str]) -> str:
        words = (Names().fresh(f"x_{hint}", whole=True)[1:] for hint in hints)
        names = [variable_name(self._library + word) for word in words]
        return self._namer.fresh(next((x for x in names if x not in self._namer), names[-1]))

    def _field(self, owner: Part, key: Any) -> str:
        name, part = self._fields[owner.layout][key], owner.children[key]
        notes = [commentary(repr(key))] * (
            isinstance(key, str) and key.isascii() and name.rstrip("_") != key
        )
        if isinstance(part.layout, Array) and (part.layout.dtype.kind == "k"):
            notes.append(f"the data of {part.layout}")
        elif isinstance(part.layout, Array) and not part.layout.is_fixed:
            notes.append(f"{commentary(str(part.layout))}, in memory that the caller provides")
        return f"{self.declaration(part, name)};" + f" /* {'; '.join(notes)} */" * bool(notes)
