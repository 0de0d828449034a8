"""Finds causal masks, also where one function makes them and another uses them.

iota(n)[:, None] >= iota(n)[None, :]   is true where the column is at most the row
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unjax.ir import Atom, Block, Const, Eqn, Shape, Var, dtypes
from unjax.ops.idioms import Span
from unjax.passes.algebra import is_number


class Fact(NamedTuple):
    """A "ramp" holds its own index on one axis. "past" is 1 where the index on the second axis is
    at most that on the first and 0 elsewhere, and "future" the opposite. "ones" has no axes.
    """

    kind: str
    axes: Shape = ()


Facts = tuple[Fact | None, ...]
_ONES = Fact("ones")
_OPPOSITE = {"past": "future", "future": "past"}
_COMPARISONS = {"ge": ("past", 1), "le": ("past", -1), "lt": ("future", 1), "gt": ("future", -1)}


class Masks:
    def __init__(self, program: Block) -> None:
        self._known: dict[Var, Fact | None] = {}  # What holds wherever its block is used.
        self._results: dict[tuple[Block, Facts], Facts] = {}
        self._run(program, ())

    def of(self, atom: Atom) -> Fact | None:
        return _of_constant(atom) if isinstance(atom, Const) else self._known.get(atom)

    def _run(self, block: Block, given: Facts) -> Facts:
        if (block, given) not in self._results:
            facts: dict[Var, Fact | None] = dict.fromkeys(block.params)
            facts.update(zip(block.params, given))

            def of(atoms: Sequence[Atom]) -> Facts:
                return tuple(_of_constant(x) if isinstance(x, Const) else facts[x] for x in atoms)

            for eqn in block.eqns:
                facts.update(dict.fromkeys(eqn.outputs))
                facts.update(zip(eqn.outputs, self._equation(eqn, of(eqn.inputs))))
            for var, fact in facts.items():
                self._known[var] = fact if self._known.get(var, fact) == fact else None
            self._results[block, given] = of(block.results)
        return self._results[block, given]

    def _equation(self, eqn: Eqn, given: Facts) -> Facts:
        if eqn.op in ("call", "remat2"):
            return self._run(eqn.attrs["body"], given)
        for inner in eqn.blocks() if eqn.attrs else ():
            self._run(inner, given[: eqn.attrs["num_consts"]] if eqn.op == "scan" else ())
        if eqn.op == "iota" and eqn.output.type.dtype in (dtypes.I32, dtypes.I64):
            return (Fact("ramp", (eqn.attrs["dimension"],)),)
        fact = _derived(eqn, given) if len(eqn.outputs) == 1 and any(given) else None
        return (fact,) if fact else ()


def _of_constant(constant: Const) -> Fact | None:
    value, rank = constant.value, constant.type.ndim
    if is_number(constant, 1):
        return _ONES
    if rank < 2 or constant.type.dtype.kind not in "biuf" or min(value.shape[-2:]) < 2:
        return None
    if not value.size or value.flat[0] != 1 or value.flat[1] != 0:
        return None
    return (
        Fact("past", (rank - 2, rank - 1)) if (value == np.tri(*value.shape[-2:])).all() else None
    )


def _derived(eqn: Eqn, given: Facts) -> Fact | None:
    op, attrs, shape = eqn.op, eqn.attrs, eqn.output.type.shape
    fact, x = given[0], eqn.inputs[0]
    if op == "broadcast_in_dim" and fact:
        axes = tuple(attrs["broadcast_dimensions"][axis] for axis in fact.axes)
        is_whole = all(x.type.shape[old] == shape[new] for old, new in zip(fact.axes, axes))
        return fact._replace(axes=axes) if is_whole else None
    if op == "triangle" and fact == _ONES and attrs["lower"] and attrs["offset"] == 0:
        return Fact("past", (len(shape) - 2, len(shape) - 1))
    if op in ("slice", "index") and len(shape) == x.type.ndim and len(eqn.inputs) == 1:
        spans = attrs.get("key") or map(Span, *(attrs[k] for k in _SLICE))
        return fact if all(span.start == 0 and span.step == 1 for span in spans) else None
    pairs = ((y.type.shape, known) for y, known in zip(eqn.inputs, given) if known)
    if op not in _POINTWISE or any(own[at] != shape[at] for own, y in pairs for at in y.axes):
        return None
    return _pointwise(eqn, given)


_SLICE = ("start_indices", "limit_indices", "strides")
_POINTWISE = ("convert_element_type", "not", "and", "mul", "eq", "ne", "select_n", *_COMPARISONS)


def _pointwise(eqn: Eqn, given: Facts) -> Fact | None:
    op, (first, second) = eqn.op, (*given, None)[:2]
    if op in _COMPARISONS and first and second and first.kind == second.kind == "ramp":
        kind, step = _COMPARISONS[op]
        return Fact(kind, (first.axes + second.axes)[::step]) if first != second else None
    if op in ("and", "mul") and _ONES in given:
        other = second if first == _ONES else first
        return other if other and other.kind != "ramp" else None
    if first is None or first.kind == "ramp":
        return None
    if op == "select_n":
        is_same = len(given) == 3 and is_number(eqn.inputs[1], 0) and given[2] == _ONES
        return first if is_same else None
    is_test = op in ("eq", "ne", "gt") and is_number(eqn.inputs[1], 0)
    if op == "convert_element_type" or (is_test and op != "eq"):
        return first
    negates = is_test or (op == "not" and eqn.output.type.dtype is dtypes.BOOL)
    return Fact(_OPPOSITE[first.kind], first.axes) if negates and first != _ONES else None
