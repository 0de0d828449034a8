"""The equations as the rows of a listing, each followed by the rows of its blocks."""

import itertools
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from unjax.ir import NO_ORIGIN, Atom, Block, Const, Eqn, Origin, Var
from unjax.ir.printer import format_eqn
from unjax.source.names import Namer
from unjax.tools.explain.numbering import Numbering, bodies_of
from unjax.tools.nan.marks import is_library

# Beyond this many rows, a function that is called again is not listed again.
_MOST_REPEATED_ROWS = 20_000
_LONGEST_SETTINGS = 160


@dataclass(slots=True)
class Row:
    parent: int | None
    head: str  # What it defines.
    op: str  # A primitive, or a word such as "argument" for a row that is no equation.
    settings: str = ""
    operands: str = ""
    label: str = ""  # In the graph.
    origin: Origin = NO_ORIGIN  # Its own, or that of the user's call around it.
    eqn: Eqn | None = None
    needs: list[int] = field(default_factory=list)  # Rows of the same block.
    end: int = 0  # The first row after those inside it.


def _letters() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))


class Listing:
    def __init__(self, numbering: Numbering) -> None:
        function = numbering.function
        self.rows: list[Row] = []
        self._names = dict(zip(function.body.params, function.leaf_labels()))
        self._namer, self._letters = Namer(self._names.values()), _letters()
        self._listed: set[Block] = set()
        made = {
            var: self._add(Row(None, self._declared([var]), "argument", label=self._name(var)))
            for var in function.body.params
        }
        self._equations(function.body, None, made)

    def _add(self, row: Row) -> int:
        self.rows.append(row)
        row.end = len(self.rows)
        return row.end - 1

    def _name(self, atom: Atom) -> str:
        if isinstance(atom, Const):
            return str(atom.value) if not atom.value.ndim else atom.name or f"const:{atom.type}"
        if atom not in self._names:
            unused = (name for name in self._letters if name not in self._namer)
            self._names[atom] = self._namer.fresh((atom.chosen and atom.name) or next(unused))
        return self._names[atom]

    def _declared(self, variables: Sequence[Var]) -> str:
        return " ".join(f"{self._name(var)}:{var.type}" for var in variables)

    def _equations(self, block: Block, parent: int | None, made: dict[Var, int]) -> None:
        outer = NO_ORIGIN if parent is None else self.rows[parent].origin

        def using(row: Row, atoms: Sequence[Atom]) -> int:
            row.operands = " ".join(map(self._name, atoms))
            row.needs = list(dict.fromkeys(made[x] for x in atoms if isinstance(x, Var)))
            return self._add(row)

        for eqn in block.eqns:
            op = eqn.attrs["primitive"] if eqn.op == "foreign" else eqn.op
            label = f"{eqn.attrs['name']}()" if eqn.attrs.get("name") and eqn.blocks() else op
            head, origin = self._declared(eqn.outputs), _placed(eqn.origin, outer)
            at = using(Row(parent, head, op, _settings(eqn), "", label, origin, eqn), eqn.inputs)
            made.update(dict.fromkeys(eqn.outputs, at))
            self._inside(eqn, at)
        using(Row(parent, "", "return", label="return"), block.results)

    def _inside(self, eqn: Eqn, at: int) -> None:
        bodies, row = bodies_of(eqn), self.rows[at]
        for name, body in bodies:
            if body in self._listed and len(self.rows) > _MOST_REPEATED_ROWS:
                continue
            self._listed.add(body)
            parent = (
                at
                if len(bodies) == 1
                else self._add(Row(at, "", name, label=name, origin=row.origin))
            )
            takes = self._add(Row(parent, "", "takes", "", self._declared(body.params), "takes"))
            self._equations(body, parent, dict.fromkeys(body.params, takes))
            self.rows[parent].end = row.end = len(self.rows)


def _placed(own: Origin, outer: Origin) -> Origin:
    inherits = outer.line is not None and (own.line is None or is_library(own.file))
    return (outer if inherits else own)._replace(backward=own.backward or outer.backward)


def _settings(eqn: Eqn) -> str:
    hidden = ("name", "branches", "num_consts") if eqn.blocks() else ()
    attrs = {
        key: x for key, x in eqn.attrs.items() if not isinstance(x, Block) and key not in hidden
    }
    text = format_eqn(Eqn("", (), (), attrs), str)
    return text if len(text) <= _LONGEST_SETTINGS else text[: _LONGEST_SETTINGS - 2] + "…]"
