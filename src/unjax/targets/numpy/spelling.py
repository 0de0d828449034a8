"""Prints the NumPy form of an equation (a term from `evaluate/`) as a Python expression."""

import operator
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from unjax.evaluate.evaluator import works_on_arrays
from unjax.evaluate.rules.idioms import term_for
from unjax.evaluate.terms import Bare, Call, Member, Owned, Stop, Store, Term, variables_in
from unjax.evaluate.views import overwrites_operand
from unjax.ir import Block, Const, Eqn, Var
from unjax.ir.sizes import Size
from unjax.ops.elementwise import POINTWISE
from unjax.ops.idioms import Span
from unjax.passes.inplace import COPY_RESULT, OVERWRITES
from unjax.source.expr import WHOLE, Binary, Expr, Name, Slice, arrays_of, tuple_of, unary
from unjax.source.statements import assign, evaluate, update
from unjax.targets.python.functions import local_function
from unjax.targets.python.operands import settle_readers
from unjax.targets.python.spelling import broadcasting, span_slice
from unjax.targets.python.writer import Writer

_BINARY: dict[Any, str] = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.pow: "**",
    operator.matmul: "@",
    operator.and_: "&",
    operator.or_: "|",
    operator.xor: "^",
    operator.lshift: "<<",
    operator.rshift: ">>",
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}
_UNARY: dict[Any, str] = {operator.neg: "-", operator.invert: "~"}
_MODULES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft}
_SHORT_NAMES = {"absolute": "abs", "conjugate": "conj"}


def array_rule(writer: Writer, eqn: Eqn) -> Expr | None:
    term = term_for(eqn)
    if term is None:
        return None
    speller = Speller(writer, eqn, term)
    if overwrites_operand(term):
        return speller.update(term)
    expr = speller.spell(term)
    return expr.attr("copy")() if eqn.attrs.get(COPY_RESULT) else expr


def _broadcasts(term: Term) -> bool:
    """Whether it is only operators and the like, which take arrays of any ranks."""
    if not isinstance(term, Call):
        return True
    function = term.function
    is_plain = function in _BINARY or function is np.where or isinstance(function, np.ufunc)
    return is_plain and all(map(_broadcasts, term.args))


@cache
def numpy_path(function: Callable[..., Any]) -> str | None:
    """Such as "np.linalg.qr"; None for a function that is not NumPy's."""
    name = _SHORT_NAMES.get(function.__name__, function.__name__)
    homes = [path for path, module in _MODULES.items() if getattr(module, name, None) is function]
    return f"{homes[0]}.{name}" if homes else None


class Speller:
    """Spells the term of one equation."""

    def __init__(self, writer: Writer, eqn: Eqn, term: Term) -> None:
        self._writer, self._module, self._eqn = writer, writer.module, eqn
        self._owned: Expr | None = None
        counts = Counter(variables_in(term))
        self._operands = {
            x: writer.variable(x) if counts[x] > 1 else writer.value(x)
            for x in eqn.inputs
            if isinstance(x, Var)
        }
        if eqn.op in POINTWISE and len(eqn.inputs) > 1 and _broadcasts(term):
            variables, exprs = zip(*self._operands.items()) if self._operands else ((), ())
            if variables and max(x.type.ndim for x in variables) == eqn.output.type.ndim:
                self._operands = dict(zip(variables, broadcasting(exprs, variables)))

    def spell(self, term: Term) -> Expr:
        module = self._module
        match term:
            case Var():
                return self._operands[term]
            case Const():
                return self._writer.value(term)
            case Bare(constant):
                return module.constants.number(constant) or self._writer.value(constant)
            case Call():
                return self._call(term)
            case Owned():
                assert self._owned is not None
                return self._owned
            case Size():
                return self._writer.spell(term)
            case Block():
                return self._block(term)
            case tuple() | list():
                return (arrays_of if isinstance(term, list) else tuple_of)(
                    list(map(self.spell, term))
                )
            case slice(stop=Stop() as stop):
                return span_slice(
                    self._writer, Span(term.start, stop.position, term.step), stop.size
                )
            case slice(start=None, stop=None, step=None):
                return WHOLE
            case slice():
                bounds = term.start, term.stop, term.step
                return Slice(*(None if x is None else self.spell(x) for x in bounds))
        if term is np.s_:
            return module.lib("np.s_")
        return self._function(term) if callable(term) else module.literal(term)

    def update(self, term: Term) -> Expr:
        """Writes a statement that overwrites the first operand or a copy, and gives that array."""
        writer, array = self._writer, self.spell(self._eqn.inputs[0])
        if self._eqn.attrs.get(OVERWRITES):
            settle_readers(writer)
        else:
            array = array.attr("copy")()
        if not isinstance(array, Name):
            value, array = array, writer.target(self._eqn.output)
            writer.add(assign(array, value))
        self._owned = array
        if isinstance(term, Store):
            place, value = self._subscript(array, term.key), self.spell(term.value)
            writer.add(
                update(place, term.operator, value) if term.operator else assign(place, value)
            )
        else:
            writer.add(evaluate(self.spell(term)))
        return array

    def _subscript(self, owner: Expr, index: Term) -> Expr:
        return owner.index(*map(self.spell, index if isinstance(index, tuple) else [index]))

    def _call(self, term: Call) -> Expr:
        function = term.function
        if function is operator.getitem:
            return self._subscript(self.spell(term.args[0]), term.args[1])
        args = [self.spell(arg) for arg in term.args]
        if function in _BINARY:
            return Binary(args[0], _BINARY[function], args[1])
        if function in _UNARY:
            return unary(_UNARY[function], args[0])
        keywords = {key: self.spell(value) for key, value in term.kwargs.items()}
        if not isinstance(function, Member):
            return self._function(function)(*args, **keywords)
        member = args[0].attr(function.name)
        return member(*args[1:], **keywords) if function.called else member

    def _function(self, function: Callable[..., Any]) -> Expr:
        path = numpy_path(function)
        return self._module.helper(function.__name__) if path is None else self._module.lib(path)

    def _block(self, block: Block) -> Expr:
        function = local_function(self._writer, block, "combine")
        if works_on_arrays(block):
            return function
        dtypes = self._module.literal([type.dtype for type in block.result_types])
        return self._module.helper("elementwise_function")(function, dtypes)
