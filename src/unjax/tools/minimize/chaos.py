"""Tells a mismatch that is only rounding, which the program amplifies, from a wrong result.

Two things must both hold. Changing the last bit of each result changes the outcome beyond the
tolerance. And the two sides agree on each short piece and each iteration, from the same values.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from unjax.analysis.places import shown_place
from unjax.ir import Atom, Block, Eqn, Type, Var
from unjax.ops.builder import Builder
from unjax.tools.minimize.case import Case, substituted, without_calls
from unjax.tools.minimize.recording import Recorder, Recording
from unjax.tools.nan.arithmetic import with_numpy
from unjax.tools.nan.marks import Marked
from unjax.tools.nan.tracer import Tracer, steppable

_ROUNDED = ("add", "sub", "mul", "div", "dot_general", "reduce_sum", "sin", "cos", "exp", "tanh")
_LOOPS = ("scan", "while")
_PIECE = 8  # Equations.
_PIECE_ERROR = 256  # In roundings: what one piece may differ by.
_LEAST_GROWTH = 1000  # In roundings too.
_MOST_BYTES = 1 << 24  # Of one loop's iterations. Beyond that, evenly spaced ones are tried.


def amplified_rounding(
    case: Case, tolerance: float, timeout: float, agree: Callable[[Case, float], bool]
) -> str:
    """A sentence that says so, or "". `agree` runs both sides, with a tolerance."""
    case = case.with_block(without_calls(steppable(case.block)))
    eqns = case.block.eqns
    rounding = max((_rounding(var) for eqn in eqns for var in eqn.outputs), default=0)
    if not rounding or (len(eqns) <= _PIECE and not any(eqn.op in _LOOPS for eqn in eqns)):
        return ""
    exact = Recorder(with_numpy, False, timeout).record(case)
    nudged = Recorder(_Nudging(), False, timeout).record(case)
    limit = max(tolerance, _LEAST_GROWTH * rounding)

    def gap(atoms: Sequence[Atom]) -> float:
        return max((_gap(exact[x], nudged[x]) for x in atoms if _rounding(x)), default=0)

    if not (exact.ends and nudged.ends and gap(case.block.results) > limit):
        return ""
    if not agree(_in_pieces(case, exact, timeout), _PIECE_ERROR * rounding):
        return ""
    first = next(eqn for eqn in eqns if gap(eqn.outputs) > limit)
    place = shown_place(first.origin) or "an unknown place"
    culprit = f"the loop at {place} amplifies"
    if first.op not in _LOOPS:
        culprit = f"the steps up to {place} amplify"
    return (
        f"The mismatch is rounding that {culprit}: the two agree on each step from the same "
        f"values, and changing only last bits moves a result by {gap(case.block.results):.1g}."
    )


def _rounding(atom: Atom) -> float:
    dtype = atom.type.dtype
    return float(ml_dtypes.finfo(dtype.numpy).eps) if dtype.is_inexact and not atom.type.ref else 0


def _gap(one: Any, other: Any) -> float:
    """As the script's comparison measures it: absolute for small values, relative for large."""
    with np.errstate(all="ignore"):
        one, other = one.astype(complex), other.astype(complex)
        return float(np.nanmax(abs(one - other) / (1 + abs(one)), initial=0))


class _Nudging:
    """NumPy's arithmetic, with each element one rounding up or down at random."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def __call__(self, eqn: Eqn, values: Sequence[Any]) -> Sequence[Any]:
        results = with_numpy(eqn, values)
        if eqn.op not in _ROUNDED or not (rounding := _rounding(eqn.output)):
            return results
        (result,) = results
        factor = 1 + rounding * self._random.integers(-1, 2, result.shape)
        return [np.asarray(result * factor, result.dtype)]


def _in_pieces(case: Case, values: Recording, timeout: float) -> Case:
    """The same equations, but each few of them start from recorded values, and give results."""
    builder, inputs = Builder(), case.inputs
    results: list[Atom] = []
    passed: dict[Atom, Atom] = {}
    piece: list[Var] = []

    def argument(type: Type, value: Any) -> Var:
        param = Var(type.plain())
        inputs[param] = value
        return param

    for at, eqn in enumerate(case.block.eqns):
        if eqn.op in _LOOPS or not at % _PIECE:
            passed |= {var: argument(var.type, values[var]) for var in piece}
            piece = []
        (eqn,) = substituted([original := eqn], passed)
        if eqn.op in _LOOPS:
            turns = _Turns(eqn, time.monotonic() + timeout)
            with np.errstate(all="ignore"):
                turns.step(eqn, [Marked(values[x]) for x in original.inputs])
            results += _each_iteration(builder, eqn, turns.seen, argument)
            passed |= {var: argument(var.type, values[var]) for var in eqn.outputs}
        else:
            builder.append(eqn)
            piece += eqn.outputs
            results += eqn.outputs
    # A comparison may fall either way by a rounding.
    return Case.of(inputs, builder.eqns, [x for x in results if _rounding(x)])


def _constants(loop: Eqn) -> Sequence[Atom]:
    if loop.op == "scan":
        return loop.inputs[: loop.attrs["num_consts"]]
    return loop.inputs[loop.attrs["cond_nconsts"] :][: loop.attrs["body_nconsts"]]


def _each_iteration(
    builder: Builder, loop: Eqn, seen: Sequence[Sequence[Any]], argument: Callable[..., Var]
) -> Sequence[Atom]:
    """A scan that carries nothing, over what each iteration of the loop began with."""
    if not seen:
        return ()
    body, consts = loop.attrs["body"], _constants(loop)
    rows = [
        argument(Type(type.dtype, (len(seen), *type.shape)), np.stack(column))
        for type, column in zip(body.param_types[len(consts) :], zip(*seen))
    ]
    builder.origin = loop.origin
    attrs = {"body": body, "length": len(seen), "num_consts": len(consts), "num_carry": 0}
    return builder.emit_all("scan", [*consts, *rows], attrs)


class _Turns(Tracer):
    def __init__(self, loop: Eqn, deadline: float) -> None:
        super().__init__(Recorder(with_numpy, False, 0).compute, deadline)
        self.seen: list[list[Any]] = []
        self._loop, self._turns, self._stride = loop, 0, 1

    def enter(
        self, eqn: Eqn, block: Block, args: Sequence[Marked], turn: int | None
    ) -> Sequence[Marked]:
        if eqn is self._loop and block is eqn.attrs["body"]:
            if not self._turns % self._stride:
                self.seen.append([x.value for x in args[len(_constants(eqn)) :]])
            self._turns += 1
            if len(self.seen) > max(_MOST_BYTES // (1 + sum(x.nbytes for x in self.seen[0])), 2):
                self.seen, self._stride = self.seen[::2], self._stride * 2
        return super().enter(eqn, block, args, turn)
