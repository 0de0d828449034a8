"""Computes a candidate's values with NumPy, which cannot crash or hang as JAX might."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from unjax.errors import UnjaxError
from unjax.evaluate.effect import EFFECTS
from unjax.ir import Atom, Block, Const, Eqn, Type, Var
from unjax.ops.table import ARRAY_OPS
from unjax.tools.minimize.case import Case
from unjax.tools.nan.arithmetic import Arithmetic
from unjax.tools.nan.marks import Marked
from unjax.tools.nan.tracer import OutOfTime, Tracer, steppable

T = TypeVar("T")

_LEAST_PATIENCE = 1.0  # Seconds.


def ones(type: Type) -> NDArray[Any]:
    return np.ones(type.storage_shape, type.dtype.numpy)


class Recording:
    """The value of every top-level variable. Ones stand in for what cannot be computed here."""

    def __init__(self, recorder: "Recorder", block: Block, args: Sequence[Any]) -> None:
        self._values: dict[Var, NDArray[Any]] = dict(zip(block.params, args))
        self.ends = True  # False if a loop was cut short.
        for eqn in block.eqns:
            try:
                results = recorder.run(eqn, [self[atom] for atom in eqn.inputs])
            except UnjaxError as error:
                self.ends &= not isinstance(error, OutOfTime)
                results = [ones(var.type) for var in eqn.outputs]
            self._values.update(zip(eqn.outputs, results))

    def __getitem__(self, atom: Atom) -> NDArray[Any]:
        return atom.value if isinstance(atom, Const) else self._values[atom]


class Recorder:
    def __init__(self, arithmetic: Arithmetic, calls_back: bool, patience: float) -> None:
        """`patience` is how many seconds a loop of the original may take."""
        self._arithmetic, self._calls_back, self._patience = arithmetic, calls_back, patience

    def record(self, case: Case) -> Recording:
        start = time.monotonic()
        recording = Recording(self, case.block, case.args)
        # Later candidates are smaller, so one that takes much longer has an endless loop.
        spent = time.monotonic() - start if recording.ends else 0
        self._patience = min(self._patience, _LEAST_PATIENCE + 10 * spent)
        return recording

    def run(self, eqn: Eqn, values: Sequence[Any]) -> Sequence[NDArray[Any]]:
        if eqn.op in ARRAY_OPS:
            with np.errstate(all="ignore"):
                return self.compute(eqn, values)
        if any(atom.type.ref for atom in (*eqn.inputs, *eqn.outputs)):
            raise UnjaxError("a reference has no single value")
        block = steppable(_alone(eqn))
        results = self._tracing(lambda tracer: tracer.run(block, list(map(Marked, values))))
        return [result.value for result in results]

    def iterations(self, loop: Eqn, values: Sequence[Any]) -> int:
        """How often a `while` runs."""
        plain = steppable(_alone(loop)).eqns[-1]
        if plain.op != "while" or len(plain.inputs) != len(values):
            raise UnjaxError("the loop takes references")
        return self._tracing(lambda tracer: tracer.until_done(plain, list(map(Marked, values))))[1]

    def _tracing(self, task: Callable[[Tracer], T]) -> T:
        with np.errstate(all="ignore"):
            return task(Tracer(self.compute, time.monotonic() + self._patience))

    def compute(self, eqn: Eqn, values: Sequence[Any]) -> Sequence[NDArray[Any]]:
        if eqn.op in EFFECTS and not (self._calls_back and eqn.op == "pure_callback"):
            return [ones(var.type) for var in eqn.outputs]
        return self._arithmetic(eqn, values)


def _alone(eqn: Eqn) -> Block:
    params = tuple(Var(atom.type) for atom in eqn.inputs)
    return Block(params, (Eqn(eqn.op, params, eqn.outputs, eqn.attrs, eqn.origin),), eqn.outputs)
