"""Gives results the weak types that the original's have. Inside, every value has a fixed dtype.

A weakly typed array takes the dtype of whatever it is combined with, as a Python number does.
"""

from unjax.ir import Block, Const, DType, Eqn, Var, dtypes
from unjax.source.expr import Expr
from unjax.targets.python.spelling import bare_number
from unjax.targets.python.writer import Module, Writer

# Written with operators and functions that give a weak result when all their operands are weak.
_KEEP_WEAKNESS = frozenset(
    (
        *("add", "sub", "mul", "div", "neg", "integer_pow", "square", "sqrt", "abs", "max", "min"),
        *("exp", "log", "log1p", "expm1", "sin", "cos", "tan", "tanh", "logistic"),
    )
)


def _python_types(module: Module) -> tuple[DType, ...]:
    wide = (dtypes.I64, dtypes.F64, dtypes.C128)
    return wide if module.x64 else (dtypes.I32, dtypes.F32, dtypes.C64)


def _followers(module: Module, block: Block) -> set[Var]:
    """The values that are weak if Python numbers are passed where they were when tracing.

    It is empty unless that holds for all that the weak parameters reach: any other operation might
    or might not pass weakness on.
    """

    def find() -> set[Var]:
        weak = {x for x in block.params if x.type.weak and x.type.dtype in _python_types(module)}
        for eqn in block.eqns if weak else ():
            variables = [x for x in eqn.inputs if isinstance(x, Var)]
            if weak.isdisjoint(variables):
                continue
            if eqn.op not in _KEEP_WEAKNESS:
                return set()
            if weak.issuperset(variables) and not eqn.output.type.shape:
                weak.add(eqn.output)
        declared = module.function.body.result_types
        agrees = all(type.weak for x, type in zip(block.results, declared) if x in weak)
        return weak if agrees and not weak.isdisjoint(block.results) else set()

    return module.once("weak values", find)


def weak_params(module: Module, block: Block) -> set[Var]:
    return _followers(module, block).intersection(block.params)


def weak_results(module: Module, block: Block) -> set[int]:
    """The positions of those that must be made weak."""
    pairs = enumerate(zip(block.results, module.function.body.result_types))
    return {at for at, (x, type) in pairs if type.weak and x not in _followers(module, block)}


def weaken(writer: Writer, eqn: Eqn) -> Expr:
    (atom,) = eqn.inputs
    if isinstance(atom, Const) and atom.type.dtype in _python_types(writer.module):
        number = bare_number(writer, atom)
        if number is not None:
            return number
    return writer.module.helper("weakly_typed")(writer.value(atom))
