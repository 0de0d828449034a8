"""Calls of the helpers in runtime/torch/."""

from unjax.ir import Eqn
from unjax.source.expr import Constant, Expr
from unjax.targets.python.writer import Writer


def helper_call(writer: Writer, eqn: Eqn) -> Expr:
    """Of the one that has the operation's name."""
    return writer.call(writer.module.helper(eqn.op), *eqn.inputs)


def only_result(eqn: Eqn, results: Expr) -> Expr:
    """Adapts a helper that gives a list however many results there are."""
    return results.index(Constant(0)) if len(eqn.outputs) == 1 else results
