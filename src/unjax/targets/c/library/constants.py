"""Keeps one copy of each array that several functions of a library embed.

Passes make other arrays of a constant, as when they stack those of layers. They make none of a
parameter, so the weights that functions share become parameters first.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Atom, Block, Const, DType, Eqn, Function, Parameter, Var
from unjax.loops.ir.expr import Buffer
from unjax.loops.schedule import Schedule
from unjax.ops.builder import Builder
from unjax.read.weights import constants_in
from unjax.source.names import Namer
from unjax.targets.c.naming import Names
from unjax.targets.c.printer import array_definition

_LARGEST_FOLDED = 16  # Elements. Smaller arrays mostly end up as literals in the code.


def shared_weights(functions: Iterable[Function]) -> dict[Const, Const]:
    """For each weight that is held more than once, the array to keep: itself, or its transpose.

    NumPy transposes at once, so a program has no equation for that.
    """
    kept: dict[Const, Const] = {}
    holders = Counter[Const]()
    for function in functions:
        found = (x for block in function.body.nested() for x in constants_in(block))
        for constant in filter(_is_weight, dict.fromkeys(found)):
            if constant not in kept:
                kept[constant] = constant
                if constant.type.ndim == 2:
                    kept.setdefault(Const(constant.value.T), constant)
            holders[kept[constant]] += 1
    return {x: one for x, one in kept.items() if holders[one] > 1}


def _is_weight(constant: Const) -> bool:
    """Wider integers are mostly indices, which the analysis of ranges wants to see."""
    dtype, value = constant.type.dtype, constant.value
    if value.size <= _LARGEST_FOLDED or not (dtype.is_inexact or dtype.is_integer):
        return False
    return (dtype.is_inexact or dtype.bits <= 8) and is_varied(value)


def is_varied(value: NDArray[Any]) -> bool:
    return value.tobytes() != value.reshape(-1)[:1].tobytes() * value.size


def with_parameters_for(
    function: Function, shared: Mapping[Const, Const]
) -> tuple[Function, list[Const]]:
    """The function with a leading parameter for each of these that it has, and their arrays."""
    body, arrays = _lifted(function.body, shared, {})
    if not arrays:
        return function, []
    leading = (Parameter(x.name or "table") for x in arrays)
    parameters = (*leading, *function.parameters)
    return dataclasses.replace(function, body=body, parameters=parameters), arrays


def _lifted(
    block: Block, shared: Mapping[Const, Const], done: dict[Block, tuple[Block, list[Const]]]
) -> tuple[Block, list[Const]]:
    """An inner `jit` keeps its own constants, so a call gets more operands too."""
    if block in done:
        return done[block]
    builder, variables = Builder(), dict[Const, Var]()

    def changed(atom: Atom) -> Atom:
        if not isinstance(atom, Const) or not _is_weight(atom) or atom not in shared:
            return atom
        kept = shared[atom]
        variable = variables.setdefault(kept, Var(kept.type.plain(), kept.name))
        return variable if kept == atom else builder.emit("transpose", variable, permutation=(1, 0))

    for eqn in block.eqns:
        builder.origin, inputs, attrs = eqn.origin, eqn.inputs, eqn.attrs
        if eqn.op == "call":
            body, more = _lifted(attrs["body"], shared, done)
            inputs, attrs = (*more, *inputs), {**attrs, "body": body}
        builder.append(Eqn(eqn.op, tuple(map(changed, inputs)), eqn.outputs, attrs, eqn.origin))
    results = list(map(changed, block.results))
    done[block] = builder.finish((*variables.values(), *block.params), results), list(variables)
    return done[block]


def constant_buffers(schedule: Schedule) -> dict[Buffer, Const]:
    """Each with its elements in a row, which is all that C keeps of it."""
    homes = dict.fromkeys(schedule.memory.home.values())
    return {x: flattened(x.data, x.dtype, x.name) for x in homes if x.data is not None}


def flattened(value: NDArray[Any], dtype: DType, name: str | None) -> Const:
    constant = Const.of(np.reshape(value, -1), dtype)
    constant.name = name
    return constant


class SharedArrays:
    """The arrays at the top of the source, each under one name."""

    def __init__(self, library: str, namer: Namer) -> None:
        self._library, self._namer = library, namer
        self._names: dict[Const, str] = {}

    def name(self, array: Const) -> str:
        if array not in self._names:
            word = Names().fresh(f"data_{array.name or ''}", whole=True)
            self._names[array] = self._namer.fresh(f"{self._library}_{word}")
        return self._names[array]

    def definitions(self) -> list[str]:
        return [array_definition(name, x.value, x.type.dtype) for x, name in self._names.items()]
