"""A candidate for the shrunken program: a block with its arguments, and how large it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Atom, Block, Const, Eqn, Function, Parameter, Tree, Var
from unjax.ops.builder import Builder
from unjax.ops.control import CALLS
from unjax.ops.rewrite import rewrite
from unjax.ops.spec import require
from unjax.passes import eliminate_dead_code
from unjax.source.names import Namer

Values = Mapping[Var, NDArray[Any]]


class Size(NamedTuple):
    """Smaller is better, field by field."""

    equations: int
    iterations: int
    elements: int
    roughness: int


@dataclass(frozen=True, eq=False)
class Case:
    block: Block
    args: tuple[NDArray[Any], ...]

    @staticmethod
    def of(inputs: Values, eqns: Sequence[Eqn], results: Sequence[Atom]) -> "Case":
        """Keeps only the results that are computed and can be compared, and what they need."""
        computed = {var for eqn in eqns for var in eqn.outputs if is_numeric(var)}
        kept = tuple(dict.fromkeys(x for x in results if x in computed))
        block = eliminate_dead_code(Block(tuple(inputs), tuple(eqns), kept))
        uses = block.use_counts()
        params = tuple(param for param in inputs if param in uses)
        return Case(Block(params, block.eqns, block.results), tuple(inputs[x] for x in params))

    @property
    def inputs(self) -> dict[Var, NDArray[Any]]:
        return dict(zip(self.block.params, self.args))

    def with_block(self, block: Block) -> "Case":
        """`block` has the same parameters."""
        return Case.of(self.inputs, block.eqns, block.results)

    def function(self, name: str = "f") -> Function:
        namer = Namer([name])
        parameters = tuple(Parameter(namer.fresh(x.name or "x")) for x in self.block.params)
        return Function(name, self.block, parameters, Tree.flat(len(self.block.results)))

    @cached_property
    def size(self) -> Size:
        eqns = list(self.block.walk())
        arrays: list[Atom] = [*self.block.params, *self.block.results]
        arrays += [x for eqn in eqns for x in eqn.inputs if isinstance(x, Const)]
        return Size(
            equation_count(self.block),
            sum(eqn.attrs["length"] for eqn in eqns if eqn.op == "scan"),
            sum(x.type.size + x.type.ndim for x in arrays),
            sum(map(roughness, self.args)),
        )


def substituted(eqns: Sequence[Eqn], new: Mapping[Any, Atom]) -> list[Eqn]:
    """The equations with some operands replaced by others of the same type."""
    for old in (x for eqn in eqns for x in eqn.inputs if x in new):
        require(new[old].type.matches(old.type), "an operand has changed its type")
    return [
        Eqn(eqn.op, tuple(new.get(x, x) for x in eqn.inputs), eqn.outputs, eqn.attrs, eqn.origin)
        for eqn in eqns
    ]


def without_calls(block: Block) -> Block:
    def inline(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        return builder.inline(eqn.attrs["body"], eqn.inputs) if eqn.op in CALLS else None

    return rewrite(block, inline)


def is_numeric(atom: Atom) -> bool:
    return atom.type.dtype.kind in "biufc" and not atom.type.ref


def equation_count(block: Block) -> int:
    """At any depth. A function that is called twice counts twice."""
    counts: dict[Block, int] = {}

    def count(block: Block) -> int:
        if block not in counts:
            counts[block] = sum(1 + sum(map(count, eqn.blocks())) for eqn in block.eqns)
        return counts[block]

    return count(block)


def plainer_values(value: NDArray[Any]) -> list[NDArray[Any]]:
    """Arrays that are easier to read, the easiest first."""
    plainer = [np.zeros_like(value), np.ones_like(value)]
    if value.dtype.kind not in "biu":
        wide = value.astype(complex if value.dtype.kind == "c" else float)
        with np.errstate(all="ignore"):
            plainer += [np.asarray(wide.round(digits), value.dtype) for digits in (0, 1, 3)]
    return plainer


def roughness(value: NDArray[Any]) -> int:
    plainer = [x.tobytes() for x in plainer_values(value)]
    return [*plainer, value.tobytes()].index(value.tobytes())
