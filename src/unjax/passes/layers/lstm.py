"""Recognises a scan whose step is an LSTM cell, however its weights are split and joined.

c = sigmoid(f) * c + sigmoid(i) * tanh(g); h = sigmoid(o) * tanh(c), with gates affine in x and h
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, building, current_scope, emit_all
from unjax.ir import Atom, Block, Const, Eqn, Var, dtypes
from unjax.ir.sizes import is_fixed, may_be_empty
from unjax.ops.builder import Builder
from unjax.ops.control import split_at
from unjax.ops.handover import all_links, credit
from unjax.ops.rewrite import rewrite
from unjax.ops.table import has_effects
from unjax.passes.hoist import hoist_invariants
from unjax.passes.simplify import simplify


class _Term(NamedTuple):
    """`source @ weight[rows:][:, columns:]`, or with no source the bias `weight[columns:]`."""

    source: Atom | None
    weight: Atom
    columns: int = 0
    rows: int = 0
    is_flipped: bool = False  # The weight has its columns first.


class _MismatchError(Exception):
    pass


def recognize_lstms(block: Block) -> Block:
    return rewrite(block, _lstm)


def _lstm(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    attrs = eqn.attrs
    if eqn.op != "scan" or attrs["num_carry"] != 2 or len(eqn.inputs) != attrs["num_consts"] + 3:
        return None
    if has_effects(eqn) or not {"tanh", "logistic"} <= {x.op for x in attrs["body"].walk()}:
        return None
    params = tuple(Var(x.type, x.name) for x in eqn.inputs)
    alone = Block(params, (Eqn(eqn.op, params, eqn.outputs, attrs, eqn.origin),), eqn.outputs)
    alone = hoist_invariants(simplify(alone))
    scan = alone.eqns[-1]
    if scan.op != "scan" or len(scan.inputs) != scan.attrs["num_consts"] + 3:
        return None
    inner = Builder(eqn.origin)
    for step in alone.eqns[:-1]:
        inner.append(step)
    for order in permutations(range(2)):
        try:
            with building(inner):
                results = _Cell(scan, *order).as_layer()
        except _MismatchError:
            continue
        credit(next(x for x in inner.eqns if x.op == "lstm"), all_links([scan]))
        return builder.inline(inner.finish(params, [x.atom for x in results]), eqn.inputs)
    return None


def _require(condition: object) -> None:
    if not condition:
        raise _MismatchError


class _Cell:
    def __init__(self, scan: Eqn, c_at: int, h_at: int) -> None:
        self._scan, self._positions, body = scan, (c_at, h_at), scan.attrs["body"]
        self._producers = body.producers()
        consts, carry, (self._x,) = split_at(body.params, scan.attrs["num_consts"], 2)
        self._outer: dict[Atom, Atom] = dict(zip(consts, scan.inputs))
        self._c, self._h = carry[c_at], carry[h_at]
        type = self._h.type
        _require(type.dtype in (dtypes.F32, dtypes.F64) and self._c.type.matches(type))
        _require(type.ndim in (1, 2) and self._x.type.shape[:-1] == type.shape[:-1])
        _require(self._x.type.dtype is type.dtype and self._x.type.ndim == type.ndim)
        _require(is_fixed(type.shape[-1], self._x.type.shape[-1]))
        _require(not may_be_empty((scan.attrs["length"], *type.shape, *self._x.type.shape)))
        _require(all(y is body.results[h_at] for y in body.results[2:]))
        self._gates = self._gates_of(body.results[c_at], body.results[h_at])

    def _made_by(self, atom: Atom, op: str) -> Sequence[Atom]:
        eqn = self._producers.get(atom) if type(atom) is Var else None
        return eqn.inputs if eqn and eqn.op == op and atom.type.matches(self._h.type) else ()

    def _gated(self, atom: Atom) -> tuple[Atom, Atom]:
        """The g and the x of `sigmoid(g) * x`."""
        for gate, other in permutations(self._made_by(atom, "mul"), 2):
            if opened := self._made_by(gate, "logistic"):
                return opened[0], other
        raise _MismatchError

    def _gates_of(self, new_c: Atom, new_h: Atom) -> list[list[_Term]]:
        output, squashed = self._gated(new_h)
        _require(tuple(self._made_by(squashed, "tanh")) == (new_c,))
        parts = [self._gated(x) for x in self._made_by(new_c, "add")]
        for (forget, old), (admit, candidate) in permutations(parts, 2):
            if old is self._c and (cell := self._made_by(candidate, "tanh")):
                return [self._terms(x, x.type.ndim - 1) for x in (admit, forget, *cell, output)]
        raise _MismatchError

    def _terms(self, atom: Atom, axis: int) -> list[_Term]:
        """What it is the sum of. Its features lie along `axis`."""
        shape = atom.type.shape
        if isinstance(atom, Const) or atom in self._outer:
            return [_Term(None, self._bias(self._outer.get(atom, atom), axis))]
        eqn = self._producers.get(atom)
        _require(eqn and len(shape) == self._h.type.ndim)
        assert eqn is not None
        if eqn.op == "add":
            _require(all(x.type.shape[axis:][:1] in ((), (shape[axis],)) for x in eqn.inputs))
            return [term for x in eqn.inputs for term in self._terms(x, axis)]
        if eqn.op == "transpose":
            return self._terms(eqn.inputs[0], eqn.attrs["permutation"][axis])
        if eqn.op == "dot_general":
            return self._products(eqn, axis)
        start = _start_of(eqn, atom, axis)
        return [x._replace(columns=x.columns + start) for x in self._terms(eqn.inputs[0], axis)]

    def _bias(self, atom: Atom, axis: int) -> Atom:
        """A scalar, or an array with one number for each feature."""
        spread = current_scope().builder.producer(atom, "broadcast_in_dim")
        axes = spread.attrs["broadcast_dimensions"] if spread else ()
        if spread and (axis in axes or not axes):
            return self._bias(spread.inputs[0], axes.index(axis) if axes else 0)
        _require(not atom.type.shape or atom.type.size == atom.type.shape[axis] > 1)
        return atom

    def _products(self, eqn: Eqn, axis: int) -> list[_Term]:
        side = int(not (isinstance(eqn.inputs[0], Const) or eqn.inputs[0] in self._outer))
        weight, x = eqn.inputs[side], eqn.inputs[1 - side]
        summed = [eqn.attrs[f"{name}_contracting"] for name in ("lhs", "rhs")]
        _require(weight.type.ndim == 2 and not eqn.attrs["lhs_batch"] and len(summed[0]) == 1)
        _require(summed[1 - side] == (x.type.ndim - 1,) and axis == side * (x.type.ndim - 1))
        _require(isinstance(weight, Const) or weight in self._outer)
        _require(weight.type.dtype is x.type.dtype is eqn.output.type.dtype)
        joined = self._producers.get(x) if type(x) is Var else None
        is_joined = joined and joined.attrs.get("dimension") == x.type.ndim - 1
        terms, rows = [], 0
        for part in joined.inputs if joined and is_joined and joined.op == "concatenate" else [x]:
            _require(part is self._x or part is self._h)
            terms.append(
                _Term(part, self._outer.get(weight, weight), 0, rows, summed[side] == (1,))
            )
            rows += part.type.shape[-1]
        return terms

    def _weights(self, source: Atom | None) -> Value:
        """Those of all four gates side by side."""
        width = self._h.type.shape[-1]
        gates = [[x for x in terms if x.source is source] for terms in self._gates]
        shifted = [
            [x._replace(columns=x.columns + at * width) for x in gates[0]] for at in range(4)
        ]
        if gates == shifted:
            return self._sum(source, gates[0], 4 * width)
        return xp.concatenate([self._sum(source, terms, width) for terms in gates], -1)

    def _sum(self, source: Atom | None, terms: Sequence[_Term], width: int) -> Value:
        shape = (width,) if source is None else (source.type.shape[-1], width)
        parts = []
        for _, atom, columns, rows, is_flipped in terms:
            weight = Value(atom)
            if source is not None:
                weight = (weight.mT if is_flipped else weight)[rows : rows + shape[0]]
            elif weight.ndim:
                weight = weight.reshape((weight.size,))
            parts.append(weight[..., columns : columns + width] if weight.ndim else weight)
        first, *others = parts or [xp.full((), 0, self._h.type.dtype)]
        return sum(others, start=first).broadcast_to(shape)

    def as_layer(self) -> list[Value]:
        scan, is_batch = self._scan, self._h.type.ndim == 2
        *carry, xs = map(Value, scan.inputs[-3:])
        c, h = (carry[at] if is_batch else carry[at][None] for at in self._positions)
        reverse = (0,) * scan.attrs["reverse"]
        xs = xp.flip(xs if is_batch else xs[:, None], *reverse)
        weights = map(self._weights, (self._x, self._h, None))
        every, *last = (
            x if is_batch else x[..., 0, :] for x in emit_all("lstm", xs, h, c, *weights)
        )
        finals = last[::-1] if self._positions == (0, 1) else last
        return finals + [xp.flip(every, *reverse)] * (len(scan.outputs) - 2)


def _start_of(eqn: Eqn, part: Atom, axis: int) -> int:
    """Where a part of the features begins."""
    if eqn.op == "split" and eqn.attrs["axis"] == axis and isinstance(part, Var):
        return int(sum(eqn.attrs["sizes"][: eqn.outputs.index(part)]))
    _require(eqn.op == "slice" and set(eqn.attrs["strides"]) == {1})
    sizes = zip(part.type.shape, eqn.inputs[0].type.shape)
    _require(all(new == old for at, (new, old) in enumerate(sizes) if at != axis))
    return int(eqn.attrs["start_indices"][axis])
