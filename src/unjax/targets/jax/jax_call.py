"""Writes the calls of JAX's public functions that `passes/jax_calls` has found."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Const, Eqn
from unjax.ops.jax_call import JaxCall, Operand
from unjax.passes.jax_calls.calls import substituted
from unjax.source.expr import Binary, Expr, lambda_of
from unjax.targets.python.writer import Rule, Writer


def _spelled(writer: Writer, call: JaxCall, operands: Sequence[Expr]) -> Expr:
    def value(argument: Any) -> Any:
        if isinstance(argument, Operand):
            return operands[argument.position]
        return argument.value.item() if isinstance(argument, Const) else argument

    given, literal = substituted(call, value), writer.spell
    args = [literal(x) for x in given.args]
    if "." not in call.function:
        return Binary(args[0], call.function, args[1])
    return writer.module.lib(call.function)(*args, **{k: literal(x) for k, x in given.keywords})


def _call(writer: Writer, eqn: Eqn) -> Expr:
    call: JaxCall = eqn.attrs["call"]
    if call.mapped:
        result = _mapped(writer, call, eqn)
    else:
        result = _spelled(writer, call, writer.values(eqn.inputs))
    return result if call.astype is None else writer.call(result.attr("astype"), call.astype)


def _mapped(writer: Writer, call: JaxCall, eqn: Eqn) -> Expr:
    batches = [eqn.inputs[at] for at in call.mapped]
    if "." in call.function and not call.keywords and call.args == tuple(map(Operand, call.mapped)):
        function = writer.module.lib(call.function)
    else:
        operands = [
            writer.fresh("key" if x.type.dtype.kind == "k" else "row")
            if at in call.mapped
            else writer.variable(x)
            for at, x in enumerate(eqn.inputs)
        ]
        function = lambda_of([operands[at] for at in call.mapped], _spelled(writer, call, operands))
    return writer.call(writer.call("jax.vmap", function), *batches)


RULES: dict[str, Rule] = {"jax_call": _call}
