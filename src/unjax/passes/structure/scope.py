"""Knows which arrays of a block lie in which containers, and fetches and packs them on demand."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unjax.ir import NO_ORIGIN, Atom, Eqn, Opaque, Origin, Path, Tree, Var, shared_length
from unjax.ops.structure import CONTAINER, Packing
from unjax.ops.table import OPS
from unjax.passes.structure.trees import Position, Trees, key_of
from unjax.source.names import snake_case

_WEIGHTS = re.compile("param|variable|weight|model|self|net|layer")


class Home(NamedTuple):
    """A part of a container: the way to it from a variable."""

    root: Var
    path: Position = ()

    def child(self, *steps: int) -> "Home":
        return Home(self.root, (*self.path, *steps))


class Scope:
    """Collects the equations of one block. In the `outermost` one, names say the whole path."""

    def __init__(self, trees: Trees, outermost: bool = False) -> None:
        self.trees, self.is_outermost = trees, outermost
        self.eqns: list[Eqn] = []
        self.homes: dict[Atom, Home] = {}
        self.origin: Origin = NO_ORIGIN  # Of the equation that is being rewritten.
        self.filled: set[Var] = set()  # The containers that loops have filled.
        self.arguments: Mapping[str, tuple[Tree, Var]] = {}  # The program's, by name.
        self._forms: dict[Var, Tree] = {}
        self._residents: dict[Home, Atom] = {}
        self._fetched: dict[Home, Atom] = {}
        self._packed: dict[tuple[Atom, ...], tuple[Tree, Var]] = {}

    def describe(self, root: Var, form: Tree) -> None:
        self._forms[root], self._fetched[Home(root)] = form, root

    def adopt(self, root: Var, form: Tree, leaves: Iterable[tuple[Position, Atom]]) -> None:
        """From here on, these arrays are found in this container."""
        self.describe(root, form)
        for path, atom in leaves:
            self.homes[atom], self._residents[Home(root, path)] = Home(root, path), atom

    def remember(self, container: Atom, form: Tree, atoms: Sequence[Atom]) -> None:
        """So that `assemble` finds it the next time."""
        if isinstance(container, Var):
            self._packed[tuple(atoms)] = form, container

    def add(self, eqn: Eqn) -> None:
        inputs = tuple(map(self.value, eqn.inputs)) if self.homes else eqn.inputs
        same = inputs == eqn.inputs
        self.eqns.append(eqn if same else Eqn(eqn.op, inputs, eqn.outputs, eqn.attrs, eqn.origin))

    def form(self, home: Home) -> Tree:
        return self.trees.at(self._forms[home.root], home.path)

    def value(self, atom: Atom) -> Atom:
        return self.fetch(self.homes[atom]) if type(atom) is Var and atom in self.homes else atom

    def emit(self, op: str, inputs: Sequence[Atom], outputs: Sequence[Var], **attrs: Any) -> None:
        given = OPS[op].normalize({**attrs, "types": [x.type for x in outputs]})
        self.eqns.append(Eqn(op, tuple(inputs), tuple(outputs), given, self._plain_origin()))

    def _plain_origin(self) -> Origin:
        """It keeps a `with` block in one piece, and links the line to nothing."""
        context = self.origin.context
        return NO_ORIGIN if context is None else Origin(context=context)

    def fetch(self, home: Home) -> Atom:
        if home not in self._fetched:
            outer = Home(home.root, home.path[:-1])
            container, form, position = self.fetch(outer), self.form(outer), home.path[-1]
            if names := self._unpacked_as(form, position):
                parts = [self._variable(outer.child(at), x) for at, x in enumerate(names)]
                self.emit("unpack", [container], parts)
                self._fetched.update((outer.child(at), x) for at, x in enumerate(parts))
            else:
                part = self._fetched[home] = self._variable(home, self._name(home, form))
                length = None if form.kind == "dict" else len(form.children)
                self.emit("item", [container], [part], key=key_of(form, position), length=length)
        return self._fetched[home]

    def _unpacked_as(self, form: Tree, position: int) -> Sequence[str]:
        """The fields of a named tuple, or the user's variables for a plain one."""
        if form.kind == "dict":
            return ()
        if form.keys:
            return tuple(map(str, form.keys))
        if form.children[position].kind != "leaf":
            return ()
        fitting = (
            names
            for frame in reversed(self.origin.frames)
            for names in frame.tuples
            if len(names) == len(form.children) and names[position] in frame.reads
        )
        return next(fitting, ())

    def _variable(self, home: Home, name: str | None) -> Var:
        resident = self._residents.get(home)
        return Var(CONTAINER if resident is None else resident.type, name)

    def _name(self, home: Home, outer: Tree) -> str | None:
        key, resident = key_of(outer, home.path[-1]), self._residents.get(home)
        if resident is not None:
            return resident.name if self.is_outermost or not isinstance(key, str) else key
        root = home.root.name or ""
        if not isinstance(key, str):
            return "layer" if _WEIGHTS.search(root) else f"{root}_i"
        name = snake_case(re.sub(r"_?\d+$", "", key.rpartition("/")[2]))
        is_plain = _WEIGHTS.fullmatch(name.removesuffix("s")) or not _WEIGHTS.search(root)
        return name if is_plain else f"{name}_params"

    def is_saved(self, home: Home) -> bool:
        return (home.root.name or "").endswith("saved")

    def parameter_name(self, home: Home, is_module: bool) -> str:
        """For this container, in a function that takes it."""
        root = home.root.name or "tree"
        if self.is_saved(home):
            return "saved"
        holds_weights = _WEIGHTS.search(root) or (is_module and len(root) == 1)
        return "params" if holds_weights and (home.path or root != "layers") else root

    def assemble(self, form: Tree, atoms: Sequence[Atom], name: str | None = None) -> Atom:
        """A container of these arrays. Parts that exist already are used as they are."""
        if form.kind == "leaf":
            return self.value(atoms[0])
        if (known := self._packed.get(tuple(atoms))) and known[0] == form:
            return known[1]
        operands: list[Atom] = []
        spread: list[int] = []
        remaining = self._existing_parts(form, atoms, operands, spread)
        if remaining.kind == "leaf":
            return operands[0]
        return self.pack(remaining, operands, Var(CONTAINER, name), spread)

    def pack(
        self, form: Tree, operands: Sequence[Atom], into: Var, spread: Sequence[int] = ()
    ) -> Var:
        self.emit("pack", operands, [into], packing=Opaque(Packing(form, tuple(spread))))
        return into

    def _argument(self, path: Path) -> Atom:
        """A part of an argument, which the result holds too."""
        tree, root = self.arguments[path[0]]
        home = Home(root)
        for key in path[1:]:
            parts = [
                (x, child)
                for x, child in tree.items()
                if tree.kind != "object" or child.has("leaf")
            ]
            position = [x for x, _ in parts].index(key)
            home, tree = home if tree.is_box else home.child(position), parts[position][1]
        return self.fetch(home) if home.path else root

    def _existing_parts(
        self, form: Tree, atoms: Sequence[Atom], operands: list[Atom], spread: list[int]
    ) -> Tree:
        """The form with a leaf for each of those, which is added to the operands."""
        if form.kind == "leaf":
            operands.append(self.value(atoms[0]))
            return form
        if form.kind == "same":
            operands.append(self._argument(form.keys))
            return Tree()
        if home := self.find(form, atoms):
            operands.append(self.fetch(home))
            return Tree()
        parts = list(self.trees.split(form, atoms))
        collected = self._collected(form, parts)
        children, keys = list[Tree](), list[Any]()
        for at, (child, leaves) in enumerate(parts):
            if at not in collected:
                children.append(self._existing_parts(child, leaves, operands, spread))
            elif collected[at] not in operands:
                spread.append(len(operands))
                operands.append(collected[at])
                children.append(Tree())
            else:
                continue
            keys += form.keys[at : at + 1]
        return form._replace(children=tuple(children), keys=tuple(keys))

    def find(self, form: Tree, atoms: Sequence[Atom]) -> Home | None:
        """A container that has this form and holds these arrays."""
        first = self.homes.get(atoms[0]) if atoms and type(atoms[0]) is Var else None
        if first is None:
            return None
        depth = len(first.path) - len(next(self.trees.positions(form)))
        home = Home(first.root, first.path[:depth])
        if depth < 0 or self.form(home) != form:
            return None
        pairs = zip(self.trees.positions(form), atoms)
        return home if all(self._residents.get(home.child(*x)) is y for x, y in pairs) else None

    def _collected(
        self, form: Tree, parts: Sequence[tuple[Tree, Sequence[Atom]]]
    ) -> Mapping[int, Var]:
        """The parts that are all that a loop has filled, to be written as `*rows` or `**rows`."""
        entries: dict[Var, dict[int, int]] = {}
        for at, (child, leaves) in enumerate(parts if self.filled and form.node is None else ()):
            home = self.find(child, leaves)
            if home and home.root in self.filled and len(home.path) == 1:
                entries.setdefault(home.root, {})[at] = home.path[0]
        return {
            at: x for x, found in entries.items() if self._is_all(x, form, found) for at in found
        }

    def _is_all(self, root: Var, form: Tree, found: Mapping[int, int]) -> bool:
        filled = self._forms[root]
        if len(found) != len(filled.children) or (filled.kind == "dict") != (form.kind == "dict"):
            return False
        if form.kind == "dict":
            return all(form.keys[at] == filled.keys[entry] for at, entry in found.items())
        return all(at - entry == min(found) for at, entry in found.items())

    def by_root(self, atoms: Iterable[tuple[int, Atom]]) -> Iterator[dict[int, Home]]:
        """The homes of the numbered arrays that have one, for each container that holds any."""
        roots: dict[Var, dict[int, Home]] = {}
        for number, atom in atoms:
            if type(atom) is Var and atom in self.homes and not atom.type.ref:
                roots.setdefault(self.homes[atom].root, {})[number] = self.homes[atom]
        return iter(roots.values())


def common_home(homes: Iterable[Home]) -> Home:
    """The innermost container around these parts of one variable."""
    listed = list(homes)
    root, paths = listed[0].root, [x.path for x in listed]
    return Home(root, paths[0][: min(shared_length(paths), len(paths[0]) - 1)])
