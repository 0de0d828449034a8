"""The evaluator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unjax.decompose import lower, why_not
from unjax.errors import CannotExpress
from unjax.evaluate import control, effect
from unjax.evaluate.control import Values
from unjax.evaluate.rules import term_for
from unjax.evaluate.terms import Bare, Call, Owned, Term
from unjax.ir import Block, Const, DType, Eqn, Var
from unjax.ops.elementwise import POINTWISE
from unjax.runtime.numpy.shape import elementwise_function

_STEPS = {**control.STEPS, **effect.STEPS}


def evaluate_eqn(eqn: Eqn, values: Sequence[Any]) -> Values:
    """The results of an equation, given a value for each operand, the constant ones included.

    Results have exact types, and may be read-only views of the operands. Raises CannotExpress if
    the equation has no meaning in NumPy, or needs a library that is not installed.
    """
    bound = {atom: value for atom, value in zip(eqn.inputs, values) if isinstance(atom, Var)}
    block = Block(tuple(bound), (eqn,), eqn.outputs)
    return evaluate_block(block, list(bound.values()))


def evaluate_block(block: Block, args: Sequence[Any]) -> Values:
    """The results of a block. A key is its data. Prints and debug callbacks are skipped."""
    values = [np.asarray(x, p.type.dtype.numpy) for p, x in zip(block.params, args, strict=True)]
    interpreter = _Interpreter()
    if not all(map(interpreter.knows, block.walk())):
        block = lower(block, interpreter.knows)
    try:
        with np.errstate(all="ignore"):
            return interpreter.run(block, values)
    except ModuleNotFoundError as error:
        if error.name != "scipy":
            raise
        raise CannotExpress("it needs SciPy", "Install it: pip install scipy") from None


def make_evaluable(block: Block) -> Block:
    """An equal block whose equations can be evaluated one by one: it has no references, say."""
    return lower(block, _Interpreter().knows)


class _Interpreter:
    def __init__(self) -> None:
        self._terms: dict[Eqn, Term] = {}
        self._last_uses: dict[Block, dict[Eqn, list[Var]]] = {}

    def knows(self, eqn: Eqn) -> bool:
        if eqn.op in _STEPS:
            return not any(atom.type.ref for atom in eqn.inputs)
        return self._term(eqn) is not None

    def run(self, block: Block, args: Sequence[Any]) -> Values:
        values: dict[Var, Any] = dict(zip(block.params, args))
        last_uses = self._dying(block)
        for eqn in block.eqns:
            values.update(zip(eqn.outputs, map(np.asarray, self._step(eqn, values))))
            for var in last_uses.get(eqn, ()):
                del values[var]
        return [np.asarray(self._value(atom, values)) for atom in block.results]

    def _dying(self, block: Block) -> dict[Eqn, list[Var]]:
        if block not in self._last_uses:
            last = {x: eqn for eqn in block.eqns for x in eqn.inputs if isinstance(x, Var)}
            results = {x for x in block.results if isinstance(x, Var)}
            dying = self._last_uses[block] = {}
            for var, eqn in last.items():
                if var not in results:
                    dying.setdefault(eqn, []).append(var)
        return self._last_uses[block]

    def _term(self, eqn: Eqn) -> Term:
        if eqn not in self._terms:
            self._terms[eqn] = term_for(eqn)
        return self._terms[eqn]

    def _step(self, eqn: Eqn, values: Mapping[Var, Any]) -> Sequence[Any]:
        if not self.knows(eqn):
            reason = why_not(eqn)
            raise CannotExpress(f"{eqn.op} cannot be evaluated: {reason.cause}", reason.remedy)
        if eqn.op in _STEPS:
            return _STEPS[eqn.op](self.run, eqn, [self._value(x, values) for x in eqn.inputs])
        result = self._value(self._term(eqn), values)
        return [result] if len(eqn.outputs) == 1 else list(result)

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
            results = self.run(block, args)
            return results[0] if len(results) == 1 else tuple(results)

        if works_on_arrays(block):
            return function
        return elementwise_function(function, [x.dtype.numpy for x in block.result_types])


def works_on_arrays(block: Block) -> bool:
    """Whether NumPy's code for a block on scalars, given arrays, treats each element alike."""
    return all(eqn.op in POINTWISE and not eqn.output.type.shape for eqn in block.eqns)
