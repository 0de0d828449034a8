"""Makes a `repeat` of a run: finds its constants, its rows and what it must hand on."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property

from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ir.links import NO_LINKS
from unjax.ops.idioms import Span
from unjax.ops.rewrite import substituted
from unjax.ops.table import OPS
from unjax.passes.structure.runs import Link, Run, Slot, Wiring

Column = tuple[Atom, ...]
_VIEWS = ("slice", "squeeze", "index", "unstack")


class Loop:
    def __init__(self, run: Run, wiring: Wiring, last_use: Mapping[Var, int]) -> None:
        self.run, self._wiring, self._last_use = run, wiring, last_use
        self.consts: dict[Atom, None] = {}
        self.columns: dict[Column, None] = {}
        # A column of parts of one array: that array, and for each iteration the steps to its part.
        self.parts: dict[Column, tuple[Atom, list[list[Eqn]]]] = {}
        self._slots: dict[Slot, Atom | Column] = {}
        for slot, atoms in run.outside.items():
            is_same = all(x == atoms[0] for x in atoms)
            if all(type(x) is Const and (is_same or not x.type.shape) for x in atoms):
                continue
            self._slots[slot] = atoms[0] if is_same else atoms
            if is_same:
                self.consts[atoms[0]] = None
            elif part := self._as_parts(atoms):
                self.parts[atoms], self.consts[part[0]] = part, None
            else:
                self.columns[atoms] = None

    def producer(self, atom: Atom) -> Eqn | None:
        position = self._wiring.position(atom)
        return self._wiring.eqns[position] if position >= 0 else None

    @cached_property
    def escaping(self) -> list[Link]:
        """The values that are used after the loop, other than as its last carry."""
        run, found = self.run, []
        for step, eqn in enumerate(run.iterations[0]):
            for output in range(len(eqn.outputs)):
                carried = sum(Link(step, output, back) in run.initial for back in (1, 2))
                rows = run.iterations[: len(run.iterations) - carried]
                if any(self._last_use.get(x[step].outputs[output], 0) >= run.stop for x in rows):
                    found.append(Link(step, output, 0))
        return found

    def odd_end(self, earlier: Sequence["Loop"]) -> int | None:
        """The first or last iteration, if it alone has a value of a column from no earlier loop."""
        for column, source in itertools.product(self.columns, earlier):
            span, initial = range(source.run.start, source.run.stop), source.run.initial.values()
            strays = [at for at, x in enumerate(column) if self._wiring.position(x) not in span]
            if strays in ([0], [len(column) - 1]) and column[strays[0]] not in initial:
                return strays[0]
        return None

    def without(self, iteration: int) -> "Loop | None":
        """Without its first or its last iteration."""
        period = len(self.run.iterations[0])
        start, stop = (
            self.run.start + period * (not iteration),
            self.run.stop - period * bool(iteration),
        )
        run = self._wiring.longest(start, stop, period)
        return None if run is None else Loop(run, self._wiring, self._last_use)

    def _as_parts(self, column: Column) -> tuple[Atom, list[list[Eqn]]] | None:
        """`for x in xs` makes all the parts first. Each iteration can take its own."""
        chains: list[list[Eqn]] = [[] for _ in column]
        while len(set(column)) > 1:
            steps = list(filter(None, map(self._view, column)))
            if len(steps) < len(column) or len({step.op for step in steps}) > 1:
                return None
            for chain, step in zip(chains, steps):
                chain.insert(0, step)
            column = tuple(chain[0].inputs[0] for chain in chains)
        return column[0], chains

    def _view(self, atom: Atom) -> Eqn | None:
        eqn = self.producer(atom)
        if eqn is None or eqn.op not in _VIEWS or len(eqn.inputs) != 1 or eqn.origin.tagged:
            return None
        if eqn.op != "unstack":
            return eqn
        assert isinstance(atom, Var)
        key: list[int | Span] = [Span(0, size) for size in eqn.inputs[0].type.shape]
        key[eqn.attrs["axis"]] = self._wiring.output_of(atom)
        attrs = OPS["index"].normalize({"key": key, "type": atom.type.plain()})
        return Eqn("index", eqn.inputs, (atom,), attrs, eqn.origin)

    def series(self, link: Link) -> Column:
        return tuple(self.run.value(link, at) for at in range(len(self.run.iterations)))

    def body(self, iteration: int, handed_on: Sequence[Link]) -> Block:
        run = self.run
        params: dict[object, Var] = {x: Var(x.type, x.name) for x in self.consts}
        for link in run.initial:
            name = run.value(link._replace(distance=0), len(run.iterations) - 1).name
            params[link] = Var(run.value(link, iteration).type, name)
        for position, column in enumerate(self.columns):
            params[position] = Var(column[iteration].type, column[0].name)
        values: dict[object, Atom] = dict(params)
        eqns: list[Eqn] = []
        for position, (array, chains) in enumerate(self.parts.values(), len(self.columns)):
            values[position] = values[array]
            for step in chains[iteration]:
                part = Var(step.output.type, step.output.name)
                eqns.append(Eqn(step.op, (values[position],), (part,), step.attrs, step.origin))
                values[position] = part
        own = self._named_alike(run.iterations[iteration])
        for eqn, replaced in zip(own, self._replaced):
            if replaced:
                inputs = list(eqn.inputs)
                for position, key in replaced:
                    inputs[position] = values[key]
                eqn = Eqn(eqn.op, tuple(inputs), eqn.outputs, eqn.attrs, eqn.origin)
            eqns.append(eqn)
        following = [link._replace(distance=link.distance - 1) for link in run.initial]
        results = [
            values[link] if link.distance else own[link.step].outputs[link.output]
            for link in (*following, *handed_on)
        ]
        return Block(tuple(params.values()), tuple(eqns), tuple(results))

    def _named_alike(self, eqns: Sequence[Eqn]) -> Sequence[Eqn]:
        """Which values get a statement depends on their names, and must not differ."""
        pairs = zip((x for eqn in eqns for x in eqn.outputs), self._names)
        renamed = {x: Var(x.type, *name) for x, name in pairs if (x.name, x.chosen) != name}
        return [substituted(eqn, renamed) for eqn in eqns] if renamed else eqns

    @cached_property
    def _names(self) -> list[tuple[str | None, bool]]:
        """Those that the iterations share. What one carries on is assigned at its end anyway."""
        carried = {self.run.value(link._replace(distance=0), 1) for link in self.run.initial}
        second, third = (
            [x for eqn in eqns for x in eqn.outputs] for eqns in self.run.iterations[1:3]
        )
        return [
            (x.name, x.chosen and x not in carried)
            if x.name == y.name or x in carried
            else (None, False)
            for x, y in zip(second, third)
        ]

    @cached_property
    def _replaced(self) -> list[list[tuple[int, object]]]:
        """For each step, the operands that come from outside the iteration, and their keys."""
        numbers = {column: at for at, column in enumerate((*self.columns, *self.parts))}
        keys: dict[Slot, object] = {x: link for x, link in self.run.links.items() if link.distance}
        keys |= {slot: numbers[x] if type(x) is tuple else x for slot, x in self._slots.items()}
        replaced: list[list[tuple[int, object]]] = [[] for _ in self.run.iterations[0]]
        for (step, position), key in keys.items():
            replaced[step].append((position, key))
        return replaced


def build_loops(
    eqns: Sequence[Eqn], results: Sequence[Atom], loops: Sequence[Loop]
) -> tuple[list[Eqn], Sequence[Atom]]:
    """The equations with a `repeat` for each loop, and the results."""
    handing = _Handing(loops)
    results = handing.read(results)
    built: list[Eqn] = []
    stop = len(eqns)
    # Backwards, so that all of a loop's readers are known by the time that it is built.
    for loop in reversed(loops):
        built += map(handing.equation, reversed(eqns[loop.run.stop : stop]))
        built.append(handing.repeat(loop))
        stop = loop.run.start
    return [*eqns[:stop], *reversed(built)], results


class _Handing:
    """A carried value can be read as the carry or from a row. This picks one for each reader."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self._read: set[Atom] = set()
        self._rows: dict[tuple[Loop, Link], list[Var]] = {}
        # For the last value that a loop carries: the one before it, and its stand-in in the row.
        self._last: dict[Atom, tuple[Atom, Var]] = {}
        self._incoming: dict[Atom, tuple[Loop, Link]] = {}  # By the first value that it makes.
        for loop in loops:
            for link in loop.run.initial:
                made = link._replace(distance=0)
                if made in loop.escaping and link._replace(distance=2) not in loop.run.initial:
                    first, *_, before, last = loop.series(made)
                    self._incoming[first] = loop, link
                    self._last[last] = before, Var(last.type, last.name)

    def read(self, atoms: Sequence[Atom]) -> Sequence[Atom]:
        """Atoms that are read together, as by a `stack`. Those of one series come from its rows."""
        last = [x for x in atoms if type(x) is Var and x in self._last]
        if last:
            together = set(atoms)
            rows = {x: self._last[x][1] for x in last if self._last[x][0] in together}
            atoms = [rows.get(x, x) if type(x) is Var else x for x in atoms]
        self._read.update([x for x in atoms if type(x) is Var])
        return atoms

    def equation(self, eqn: Eqn) -> Eqn:
        inputs = self.read(eqn.inputs)
        same = inputs is eqn.inputs
        return eqn if same else Eqn(eqn.op, tuple(inputs), eqn.outputs, eqn.attrs, eqn.origin)

    def _column(self, column: Column) -> Sequence[Atom]:
        """A backward loop reads what was carried into each iteration of the forward one."""
        source = next((self._incoming[x] for x in column if x in self._incoming), None)
        series = source[0].series(source[1]) if source else ()
        if source is None or series[0] not in column or not set(column) <= set(series):
            return self.read(column)
        rows = self._rows.setdefault(source, [Var(x.type, series[-1].name) for x in series])
        stand_ins = dict(zip(series, rows))
        return [stand_ins[x] for x in column]

    def repeat(self, loop: Loop) -> Eqn:
        run, count = loop.run, len(loop.run.iterations)
        final = [run.value(link, count) for link in run.initial]
        handed = {x: self._rows[loop, x] for x in run.initial if (loop, x) in self._rows}
        for link in loop.escaping:
            series = [
                (self._last[x][1] if x in self._last else Var(x.type, x.name)) if x in final else x
                for x in loop.series(link)
            ]
            if not self._read.isdisjoint(series):
                handed[link] = series  # type: ignore[assignment]
        columns = list(map(self._column, loop.columns))
        fixed = [*loop.consts, *run.initial.values()]
        self._read.update([x for x in fixed if type(x) is Var])
        inputs = (*fixed, *(x for row in zip(*columns) for x in row))
        outputs = (*final, *(x for row in zip(*handed.values()) for x in row))
        attrs = {
            "bodies": tuple(loop.body(at, list(handed)) for at in range(count)),
            "num_consts": len(loop.consts),
            "num_carry": len(run.initial),
            "types": tuple(x.type for x in outputs),
        }
        origin = run.iterations[0][0].origin._replace(context=None, scope=(), links=NO_LINKS)
        return Eqn("repeat", inputs, outputs, attrs, origin)  # type: ignore[arg-type]
