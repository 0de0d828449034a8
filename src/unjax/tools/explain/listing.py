"""The equations as the rows of a listing, each followed by the rows of its blocks."""

import itertools
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from unjax.analysis.places import Layers, Route, is_library
from unjax.ir import NO_ORIGIN, Atom, Block, Const, Eqn, Function, Origin, Var
from unjax.ir.printer import format_eqn
from unjax.ops.pallas import RECIPE_OPS
from unjax.source.names import Namer

# Beyond this many rows, a function that is called again is not listed again.
_MOST_REPEATED_ROWS = 20_000
_LONGEST_SETTINGS = 160

Runs = list[int]  # A set of rows, as the start and the end of each run of neighbours.


@dataclass(slots=True)
class Row:
    parent: int | None
    head: str  # What it defines.
    op: str  # A primitive, or a word such as "argument" for a row that is no equation.
    label: str  # In the graph.
    settings: str = ""
    operands: str = ""
    origin: Origin = NO_ORIGIN  # Its own, or that of the user's call around it.
    route: Route = ()  # Of an equation: those around it, and then itself.
    layer: tuple[str, ...] = ()
    needs: list[int] = field(default_factory=list)  # Rows of the same block.
    bodies: list[list[int]] = field(default_factory=list)  # The equations of each listed block.
    end: int = 0  # The first row after those inside it.

    @property
    def eqn(self) -> Eqn | None:
        return self.route[-1] if self.route else None


def bodies_of(eqn: Eqn) -> list[tuple[str, Block]]:
    """The blocks of an equation by name, without its derivative rules."""
    named = [(key, value) for key, value in eqn.attrs.items() if isinstance(value, Block)]
    named += [("body", x) for x in eqn.attrs.get("bodies", ())]
    return named + [(f"branch {at}", x) for at, x in enumerate(eqn.attrs.get("branches", ()))]


def as_runs(rows: Iterable[int]) -> Runs:
    runs: Runs = []
    for at in sorted(set(rows)):
        runs[-1:] = [at + 1] if runs and runs[-1] == at else [*runs[-1:], at, at + 1]
    return runs


def siblings(rows: Sequence[Row], parent: int | None) -> Iterator[int]:
    """The rows directly inside one, or the outermost."""
    at, end = (0, len(rows)) if parent is None else (parent + 1, rows[parent].end)
    while at < end:
        yield at
        at = rows[at].end


def _letters() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))


class Listing:
    def __init__(self, function: Function, is_text: bool) -> None:
        """The variables of a text keep the names that it has."""
        body, labels = function.body, function.leaf_labels()
        self.rows: list[Row] = []
        self._layers, self._listed = Layers(body), set[Block]()
        self._names = dict(zip(body.params, labels))
        if is_text:
            params = (x for block in body.nested() for x in block.params)
            every = (*params, *(x for eqn in body.walk() for x in eqn.outputs))
            self._names |= {x: x.name for x in every if x.name}
        elif len(body.eqns) == 1 and body.eqns[0].op == "call":  # All of it is jitted.
            pairs = zip(body.eqns[0].attrs["body"].params, body.eqns[0].inputs)
            self._names |= {x: self._names[y] for x, y in pairs if isinstance(y, Var)}
        self._namer, self._letters = Namer(self._names.values()), _letters()
        made = {
            var: self._add(Row(None, self._declared([var]), "argument", self._name(var)))
            for var in body.params
        }
        self.outermost = self._equations(body, None, (), made)
        titles = itertools.chain(function.result_labels(), itertools.repeat("state"))
        self.results = [
            self._using(Row(None, label, "result", label), [atom], made)
            for atom, label in zip(body.results, titles)
        ]

    def _add(self, row: Row) -> int:
        self.rows.append(row)
        row.end = len(self.rows)
        return row.end - 1

    def _using(self, row: Row, atoms: Sequence[Atom], made: dict[Var, int]) -> int:
        row.operands = " ".join(map(self._name, atoms))
        row.needs = list(dict.fromkeys(made[x] for x in atoms if isinstance(x, Var)))
        return self._add(row)

    def _name(self, atom: Atom) -> str:
        if isinstance(atom, Const):
            return str(atom.value) if not atom.value.ndim else atom.name or f"const:{atom.type}"
        if atom not in self._names:
            unused = (name for name in self._letters if name not in self._namer)
            self._names[atom] = self._namer.fresh((atom.chosen and atom.name) or next(unused))
        return self._names[atom]

    def _declared(self, variables: Sequence[Var]) -> str:
        return " ".join(f"{self._name(var)}:{var.type}" for var in variables)

    def _equations(
        self, block: Block, parent: int | None, around: Route, made: dict[Var, int]
    ) -> list[int]:
        outer, added = NO_ORIGIN if parent is None else self.rows[parent].origin, []
        for eqn in block.eqns:
            op = eqn.primitive
            label = f"{eqn.attrs['name']}()" if eqn.attrs.get("name") and eqn.blocks() else op
            row = Row(parent, self._declared(eqn.outputs), op, label, _settings(eqn))
            row.origin, row.route = _placed(eqn.origin, outer), (*around, eqn)
            row.layer = self._layers.of(row.route)
            added.append(self._using(row, eqn.inputs, made))
            made.update(dict.fromkeys(eqn.outputs, added[-1]))
            self._inside(eqn, added[-1])
        return added

    def _inside(self, eqn: Eqn, at: int) -> None:
        bodies, row = bodies_of(eqn), self.rows[at]
        if len(self.rows) > _MOST_REPEATED_ROWS and all(x in self._listed for _, x in bodies):
            return
        for name, body in bodies:
            self._listed.add(body)
            heading = Row(at, "", name, name, origin=row.origin, layer=row.layer)
            parent = at if len(bodies) == 1 else self._add(heading)
            takes = Row(parent, "", "takes", "takes", operands=self._declared(body.params))
            made = dict.fromkeys(body.params, self._add(takes))
            row.bodies.append(self._equations(body, parent, row.route, made))
            self._using(Row(parent, "", "return", "return"), body.results, made)
            self.rows[parent].end = row.end = len(self.rows)


def _placed(own: Origin, outer: Origin) -> Origin:
    inherits = outer.line is not None and (own.line is None or is_library(own.file))
    return (outer if inherits else own)._replace(backward=own.backward or outer.backward)


def _settings(eqn: Eqn) -> str:
    if eqn.op in RECIPE_OPS:
        return ""  # The JAX pane spells them.
    hidden = ("name", "branches", "num_consts") if eqn.blocks() else ()
    attrs = {
        key: x for key, x in eqn.attrs.items() if not isinstance(x, Block) and key not in hidden
    }
    text = format_eqn(Eqn("", (), (), attrs), str)
    return text if len(text) <= _LONGEST_SETTINGS else text[: _LONGEST_SETTINGS - 2] + "…]"
