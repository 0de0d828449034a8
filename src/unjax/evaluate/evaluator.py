"""Computes equations and blocks with NumPy, for constant folding and for the debugging tools."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unjax.decompose import lower, why_not
from unjax.errors import CannotExpress
from unjax.evaluate.effect import EFFECTS
from unjax.evaluate.interpreter import Array, Interpreter
from unjax.evaluate.rules import term_for
from unjax.evaluate.terms import Bare, Call, Owned, Term
from unjax.ir import Block, Const, DType, Eqn, Var
from unjax.ops.control import branch_on_cpu
from unjax.ops.elementwise import POINTWISE
from unjax.runtime.numpy.shape import elementwise_function

_CONTROL_FLOW = ("call", "scan", "while", "cond", "platform_dependent", "platform_index")


def evaluate_eqn(eqn: Eqn, values: Sequence[Any]) -> list[Array]:
    """The results of an equation, given a value for each operand, the constant ones included.

    Results have exact types, and may be read-only views of the operands. Raises CannotExpress if
    the equation has no meaning in NumPy, or needs a library that is not installed.
    """
    bound = {atom: value for atom, value in zip(eqn.inputs, values) if isinstance(atom, Var)}
    block = Block(tuple(bound), (eqn,), eqn.outputs)
    return evaluate_block(block, list(bound.values()))


def evaluate_block(block: Block, args: Sequence[Any]) -> list[Array]:
    """The results of a block. A key is its data. Prints and debug callbacks are skipped."""
    values = [np.asarray(x, p.type.dtype.numpy) for p, x in zip(block.params, args, strict=True)]
    evaluator = Evaluator()
    if not all(map(evaluator.knows, block.walk())):
        block = lower(block, evaluator.knows)
    try:
        with np.errstate(all="ignore"):
            return list(evaluator.run(block, values))
    except ModuleNotFoundError as error:
        if error.name != "scipy":
            raise
        raise CannotExpress("it needs SciPy", "Install it: pip install scipy") from None


class Evaluator(Interpreter[Array]):
    def __init__(self) -> None:
        super().__init__()
        self._terms: dict[Eqn, Term] = {}

    def knows(self, eqn: Eqn) -> bool:
        if eqn.op in EFFECTS or eqn.op in _CONTROL_FLOW:
            return not any(atom.type.ref for atom in eqn.inputs)
        return self._term(eqn) is not None

    def _term(self, eqn: Eqn) -> Term:
        if eqn not in self._terms:
            self._terms[eqn] = term_for(eqn)
        return self._terms[eqn]

    def compute(self, eqn: Eqn, operands: Sequence[Array]) -> Sequence[Array]:
        if not self.knows(eqn):
            reason = why_not(eqn)
            raise CannotExpress(f"{eqn.op} cannot be evaluated: {reason.cause}", reason.remedy)
        if eqn.op == "platform_index":
            return [np.asarray(branch_on_cpu(eqn), np.int32)]
        if eqn.op in EFFECTS:
            return list(map(np.asarray, EFFECTS[eqn.op](eqn, operands)))
        values = {x: value for x, value in zip(eqn.inputs, operands) if type(x) is Var}
        result = self._value(self._term(eqn), values)
        return list(map(np.asarray, [result] if len(eqn.outputs) == 1 else result))

    def _value(self, term: Term, values: Mapping[Var, Any]) -> Any:
        match term:
            case Var():
                return values[term]
            case Const() | Bare():
                return (term if isinstance(term, Const) else term.constant).value
            case Call(function, args, kwargs):
                return function(*self._value(args, values), **self._value(kwargs, values))
            case Owned(value):
                return np.array(self._value(value, values), order="C")
            case DType():
                return term.numpy
            case Block():
                return self._function(term)
            case tuple() | list():
                return type(term)(self._value(part, values) for part in term)
            case dict():
                return {key: self._value(part, values) for key, part in term.items()}
            case slice():
                return slice(*self._value((term.start, term.stop, term.step), values))
        return term

    def _function(self, block: Block) -> Callable[..., Any]:
        """A block on scalars as a function of whole arrays."""

        def function(*args: Any) -> Any:
            results = self.run(block, list(map(np.asarray, args)))
            return results[0] if len(results) == 1 else tuple(results)

        if works_on_arrays(block):
            return function
        return elementwise_function(function, [x.dtype.numpy for x in block.result_types])


def works_on_arrays(block: Block) -> bool:
    """Whether NumPy's code for a block on scalars, given arrays, treats each element alike."""
    return all(eqn.op in POINTWISE and not eqn.output.type.shape for eqn in block.eqns)
