"""The two ways to compute one equation: with NumPy made to act as XLA, and with JAX itself."""

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from unjax.evaluate import evaluate_eqn
from unjax.ir import Block, Const, DType, Eqn, Function, Var, dtypes
from unjax.ir.compare import Fingerprints
from unjax.ops.table import ARRAY_OPS
from unjax.targets.arguments import as_result
from unjax.targets.record import JAX
from unjax.tools.nan.flow import MOVES

Arithmetic = Callable[[Eqn, Sequence[Any]], Sequence[NDArray[Any]]]

_KEEP_BITS = MOVES | {"select_n", "neg", "abs", "bitcast_convert_type", "nextafter"}
_SMALLEST_NORMAL = {
    dtype: ml_dtypes.finfo(dtype.numpy).tiny
    for dtype in (dtypes.BF16, dtypes.F32, dtypes.F64, dtypes.C64, dtypes.C128)
}


def with_numpy(eqn: Eqn, values: Sequence[Any]) -> Sequence[NDArray[Any]]:
    """XLA takes a subnormal number for zero, and that makes many a 0 / 0."""
    if eqn.op in ARRAY_OPS and eqn.op not in _KEEP_BITS:
        flushed = [_flushed(value, atom.type.dtype) for atom, value in zip(eqn.inputs, values)]
        if any(new is not old for new, old in zip(flushed, values)):
            return evaluate_eqn(without_constants(eqn), flushed)
    return evaluate_eqn(eqn, values)


def _flushed(value: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtype not in _SMALLEST_NORMAL:
        return value
    magnitude = np.abs(value)
    subnormal = (magnitude < _SMALLEST_NORMAL[dtype]) & (magnitude != 0)
    return np.where(subnormal, value * value.dtype.type(0), value) if subnormal.any() else value


def without_constants(eqn: Eqn) -> Eqn:
    inputs = tuple(Var(atom.type.plain()) for atom in eqn.inputs)
    outputs = tuple(Var(var.type.plain()) for var in eqn.outputs)
    return Eqn(eqn.op, inputs, outputs, eqn.attrs)


class WithJax:
    """Compiles each equation on its own. That is slow, but rounds as JAX does."""

    def __init__(self) -> None:
        self._fingerprints = Fingerprints()
        self._compiled: dict[Any, Callable[..., Sequence[Any]]] = {}

    def __call__(self, eqn: Eqn, values: Sequence[Any]) -> Sequence[NDArray[Any]]:
        inexact = any(x.type.dtype.is_inexact for x in (*eqn.inputs, *eqn.outputs))
        if eqn.op != "ffi_call" and (
            eqn.op in _KEEP_BITS or eqn.op not in ARRAY_OPS or not inexact
        ):
            return evaluate_eqn(eqn, values)
        types = tuple(atom.type.plain() for atom in eqn.inputs)
        key = eqn.op, types, self._fingerprints.of_attr(tuple(eqn.attrs.values()))
        if key not in self._compiled:
            alone = without_constants(eqn)
            params = tuple(x for x in alone.inputs if not isinstance(x, Const))
            function = Function.flat("step", Block(params, (alone,), alone.outputs))
            self._compiled[key] = JAX.load(function)
        return list(map(as_result, self._compiled[key](*JAX.arguments(values, types))))
