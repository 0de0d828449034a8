"""Evaluating calls, loops and branches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.errors import CannotExpress
from unjax.ir import Block, Eqn
from unjax.ops.control import cpu_choice, split_at

Values = list[NDArray[Any]]
Run = Callable[[Block, Sequence[Any]], Values]
Step = Callable[[Run, Eqn, Sequence[Any]], Sequence[Any]]


def _scan(run: Run, eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
    attrs = eqn.attrs
    consts, carry, xs = split_at(operands, attrs["num_consts"], attrs["num_carry"])
    types = [output.type for output in eqn.outputs[len(carry) :]]
    stacked = [np.empty(type.storage_shape, type.dtype.numpy) for type in types]
    for step in range(attrs["length"])[:: -1 if attrs["reverse"] else 1]:
        results = run(attrs["body"], [*consts, *carry, *(x[step, ...] for x in xs)])
        carry, ys = split_at(results, len(carry))
        for buffer, y in zip(stacked, ys):
            buffer[step] = y
    return [*carry, *stacked]


def _while(run: Run, eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
    attrs = eqn.attrs
    cond_consts, consts, carry = split_at(operands, attrs["cond_nconsts"], attrs["body_nconsts"])
    while run(attrs["cond"], [*cond_consts, *carry])[0]:
        carry = run(attrs["body"], [*consts, *carry])
    return carry


def _cond(run: Run, eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
    branches = eqn.attrs["branches"]
    return run(branches[min(max(int(operands[0]), 0), len(branches) - 1)], operands[1:])


def branch_on_cpu(eqn: Eqn) -> int:
    choice = cpu_choice(eqn.attrs["platforms"])
    if choice is None:
        raise CannotExpress("it has no branch for a CPU", "Give lax.platform_dependent a default.")
    return choice


STEPS: dict[str, Step] = {
    "call": lambda run, eqn, operands: run(eqn.attrs["body"], operands),
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "platform_dependent": lambda run, eqn, xs: run(eqn.attrs["branches"][branch_on_cpu(eqn)], xs),
    "platform_index": lambda _, eqn, __: [np.int32(branch_on_cpu(eqn))],
}
