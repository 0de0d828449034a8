"""Replaces mutable references by plain values.

    r = new_ref(x); r[...] += y; z = r[...]   ->   z = x + y

A block is replayed with a `Cell` for each reference; loops and branches carry the cells they write.
A reference that is a parameter stays: it is read whole at the start, and written whole at the end.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from unjax.decompose import views
from unjax.decompose.blocks import scan, trace, while_loop
from unjax.decompose.value import Value, building, current_scope, emit, emit_all
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.links import Removal, note_removal
from unjax.ops.builder import Builder
from unjax.ops.control import cpu_choice, split_at
from unjax.ops.rewrite import map_blocks


@dataclass(eq=False)
class Cell:
    value: Value


Slot = Any  # A `Value`, or a `Cell` where the block has a reference.

_ACCESSES = ("get", "swap", "addupdate", "freeze", "free_ref")
_CALLS = ("call", "jit", "remat2", "custom_jvp_call", "custom_vjp_call", "custom_vmap_call")


class Replay:
    """Emits the equations of blocks without their references.

    `known` gives the value of equations that have no operands, such as a position in a grid.
    """

    def __init__(self, known: Mapping[str, Callable[..., Value]] | None = None) -> None:
        self._known = known or {}
        self._discharged: dict[Block, Block] = {}
        self._written: dict[Block, set[Atom]] = {}

    def run(self, block: Block, args: Sequence[Slot]) -> list[Slot]:
        builder = current_scope().builder
        outer = builder.origin
        slots: dict[Atom, Slot] = dict(zip(block.params, args, strict=True))

        def find(atoms: Sequence[Atom]) -> list[Slot]:
            return [slots[atom] if type(atom) is Var else Value(atom) for atom in atoms]

        for eqn in block.eqns:
            builder.origin = eqn.origin
            if eqn.op in ("new_ref", *_ACCESSES):
                note_removal(eqn.origin.links, Removal.REFERENCE)
            slots.update(zip(eqn.outputs, self._equation(eqn, find(eqn.inputs)), strict=True))
        builder.origin = outer
        return find(block.results)

    def writes(self, block: Block) -> list[bool]:
        """For each parameter, whether it is a reference that the block may write."""
        if block not in self._written:
            self._written[block] = {atom for eqn in block.eqns for atom in self._targets(eqn)}
        return [param in self._written[block] for param in block.params]

    def _targets(self, eqn: Eqn) -> list[Atom]:
        refs = [atom for atom in eqn.inputs if atom.type.ref]
        if not refs or eqn.op == "get":
            return []
        bound = _bindings(eqn)
        if not bound:
            return refs
        return [x for block, args in bound for x, w in zip(args, self.writes(block)) if w]

    def _equation(self, eqn: Eqn, inputs: list[Slot]) -> Sequence[Slot]:
        if eqn.op in self._known:
            return [self._known[eqn.op](**eqn.attrs)]
        if eqn.op == "new_ref":
            return [Cell(*inputs)]
        if eqn.op in _ACCESSES:
            return _access(eqn, *inputs)
        if not _bindings(eqn) or not (_cells(inputs) or self._asks(eqn)):
            return self._copy(eqn, inputs)
        targets = set(self._targets(eqn))
        written = _cells([slot for atom, slot in zip(eqn.inputs, inputs) if atom in targets])
        if eqn.op == "scan":
            return self._scan(inputs, written, **eqn.attrs)
        if eqn.op == "while":
            return self._while(inputs, written, **eqn.attrs)
        if eqn.op == "cond":
            return self._cond(inputs, written, **eqn.attrs)
        return self.run(_bindings(eqn)[0][0], inputs)

    def _asks(self, eqn: Eqn) -> bool:
        inner = (inner for block in eqn.blocks() for inner in block.walk())
        return bool(self._known) and any(each.op in self._known for each in inner)

    def _copy(self, eqn: Eqn, inputs: list[Slot]) -> list[Slot]:
        """A reference that an unknown operation takes is made anew, for the target to refuse."""
        refs = {cell: emit("new_ref", cell.value) for cell in _cells(inputs)}
        scope = current_scope()
        atoms = tuple(scope.atom(refs[x] if isinstance(x, Cell) else x) for x in inputs)
        outputs = tuple(Var(var.type, var.name, var.chosen) for var in eqn.outputs)
        attrs = map_blocks(eqn.attrs, self.discharge)
        scope.builder.append(Eqn(eqn.op, atoms, outputs, attrs, eqn.origin))
        for cell, ref in refs.items():
            cell.value = emit("get", ref)
        return [_slot(var) for var in outputs]

    def discharge(self, block: Block) -> Block:
        if block not in self._discharged:
            needed = any(atom.type.ref for eqn in block.walk() for atom in eqn.inputs + eqn.outputs)
            self._discharged[block] = self._discharge(block) if needed else block
        return self._discharged[block]

    def _discharge(self, block: Block) -> Block:
        builder = Builder()
        with building(builder):
            slots = [_slot(param) for param in block.params]
            results = self.run(block, slots)
            for param, slot, written in zip(block.params, slots, self.writes(block)):
                if written:
                    emit("swap", Value(param), slot.value)
            # JAX returns no reference from a jitted function, so the contents stand for it.
            atoms = [(x.value if isinstance(x, Cell) else x).atom for x in results]
        return builder.finish(block.params, atoms)

    def _carrying(
        self, block: Block, args: Sequence[Slot], cells: Sequence[Cell], contents: Sequence[Value]
    ) -> list[Slot]:
        """Runs a block with other contents in `cells`. Gives their last contents, then results."""
        inner = dict(zip(cells, map(Cell, contents), strict=True))
        results = self.run(block, [inner.get(x, x) if isinstance(x, Cell) else x for x in args])
        return [*(cell.value for cell in inner.values()), *results]

    def _scan(
        self,
        inputs: list[Slot],
        written: list[Cell],
        *,
        body: Block,
        length: int,
        num_consts: int,
        num_carry: int,
        reverse: bool,
        **_: object,
    ) -> list[Slot]:
        consts, carry, xs = split_at(inputs, num_consts, num_carry)
        carried = [cell for cell in written if cell not in _cells(xs)]

        def step(*values: Value) -> list[Value]:
            contents, state, rows = split_at(values, len(carried), num_carry)
            slices = [Cell(row) if isinstance(x, Cell) else row for x, row in zip(xs, rows)]
            results = self._carrying(body, [*consts, *state, *slices], carried, contents)
            return [*results, *(cell.value for cell in _cells(slices))]

        arrays = [x.value if isinstance(x, Cell) else x for x in xs]
        results = scan(step, [*(cell.value for cell in carried), *carry], arrays, length, reverse)
        contents, outputs, stacked = split_at(results, len(carried), len(body.results))
        _fill(_cells(xs), stacked)
        return _fill(carried, [*contents, *outputs])

    def _while(
        self,
        inputs: list[Slot],
        written: list[Cell],
        *,
        cond: Block,
        body: Block,
        cond_nconsts: int,
        body_nconsts: int,
    ) -> list[Slot]:
        cond_consts, body_consts, carry = split_at(inputs, cond_nconsts, body_nconsts)

        def tested(*values: Value) -> list[Value]:
            """The condition may write too, so it is computed ahead and carried."""
            contents, state = split_at(values, len(written))
            *contents, test = self._carrying(cond, [*cond_consts, *state], written, contents)
            return [test, *contents, *state]

        def step(_test: Value, *values: Value) -> list[Value]:
            contents, state = split_at(values, len(written))
            return tested(*self._carrying(body, [*body_consts, *state], written, contents))

        start = tested(*(cell.value for cell in written), *carry)
        return _fill(written, while_loop(lambda test, *_: test, step, start)[1:])

    def _cond(
        self, inputs: list[Slot], written: list[Cell], *, branches: Sequence[Block]
    ) -> list[Slot]:
        index, *args = inputs
        contents = [cell.value for cell in written]

        def traced(branch: Block) -> tuple[Block, list[Value]]:
            return trace(lambda: self._carrying(branch, args, written, contents), ())

        parts = list(map(traced, branches))
        used = {value.atom: value for _, values in parts for value in values}
        blocks = []
        for block, values in parts:
            own = {value.atom: param for value, param in zip(values, block.params)}
            params = tuple(own.get(atom) or Var(atom.type) for atom in used)
            blocks.append(Block(params, block.eqns, block.results))
        return _fill(written, emit_all("cond", index, *used.values(), branches=blocks))


def _bindings(eqn: Eqn) -> list[tuple[Block, Sequence[Atom]]]:
    """The blocks that a call, a loop or a branch runs, each with the operands that it takes."""
    attrs = eqn.attrs
    if eqn.op == "scan" or eqn.op in _CALLS:
        return [(attrs["body"], eqn.inputs)]
    if eqn.op == "cond":
        return [(branch, eqn.inputs[1:]) for branch in attrs["branches"]]
    if eqn.op == "while":
        for_cond, for_body, _ = split_at(eqn.inputs, attrs["cond_nconsts"], attrs["body_nconsts"])
        return [(attrs["cond"], for_cond), (attrs["body"], for_body)]
    if eqn.op == "platform_dependent" and (choice := cpu_choice(attrs["platforms"])) is not None:
        return [(attrs["branches"][choice], eqn.inputs)]
    return []


def _access(eqn: Eqn, cell: Cell, *operands: Value) -> list[Value]:
    if eqn.op == "free_ref":
        return []
    array, through = cell.value, eqn.attrs.get("views", ())
    if eqn.op in ("get", "freeze"):
        return [views.read(array, through, operands)]
    part, *indices = operands
    old = [views.read(array, through, indices)] if eqn.op == "swap" else []
    cell.value = views.write(array, through, indices, part, "set" if old else "add")
    return old


def _slot(var: Var) -> Slot:
    return Cell(emit("get", Value(var))) if var.type.ref else Value(var)


def _cells(slots: Sequence[Slot]) -> list[Cell]:
    return list(dict.fromkeys(slot for slot in slots if isinstance(slot, Cell)))


def _fill(cells: Sequence[Cell], values: Sequence[Value]) -> list[Value]:
    """Puts the first values in the cells, and gives the others."""
    for cell, value in zip(cells, values):
        cell.value = value
    return list(values[len(cells) :])


def uses_references(eqn: Eqn) -> bool:
    return eqn.op == "new_ref" or eqn.op in _ACCESSES
