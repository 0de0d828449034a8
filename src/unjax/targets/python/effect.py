"""Writes prints, callbacks and errors, for the targets that run eagerly."""

from unjax.ir import Block, Eqn
from unjax.ops.effect import error_messages
from unjax.source.expr import Constant, Expr
from unjax.source.statements import Compound, raising
from unjax.targets.python.callbacks import callback_name, field_count, messages_of, passed
from unjax.targets.python.writer import Module, Rule, Writer

CALLBACKS = ("debug_callback", "pure_callback", "io_callback")


def _debug_print(writer: Writer, eqn: Eqn) -> Expr:
    fmt, arguments = eqn.attrs["fmt"], passed(writer, eqn.attrs["arguments"], eqn.inputs)
    if field_count(fmt):
        return writer.call("print", Constant(fmt).attr("format")(*arguments))
    return writer.call("print", fmt, *arguments)


def callback(writer: Writer, eqn: Eqn, copy: Expr, **placement: Expr | None) -> Expr:
    """`copy` makes a NumPy array of an operand."""
    function = callback_name(writer.module, eqn.attrs["callback"], eqn.origin.place)
    call = function(*passed(writer, eqn.attrs["arguments"], eqn.inputs, copy))
    if not eqn.outputs:
        return call
    types = [(var.type.storage_shape, var.type.dtype) for var in eqn.outputs]
    results = writer.call(writer.module.helper("callback_results"), call, types, **placement)
    return results.index(Constant(0)) if len(types) == 1 else results


def _check(writer: Writer, eqn: Eqn) -> list[Expr] | None:
    if eqn.attrs["debug"]:
        return None
    failed = writer.value(eqn.inputs[0])
    arguments = passed(writer, eqn.attrs["arguments"], eqn.inputs[1:])
    message = Constant(eqn.attrs["fmt"] + " (`check` failed)").attr("format")(*arguments)
    writer.add(Compound("if", [failed], [raising(writer.call("ValueError", message))]))
    return []


def _raise_error(writer: Writer, eqn: Eqn) -> Expr:
    messages = messages_of(writer.module, eqn.attrs["messages"])
    return writer.call(writer.module.helper("stop_with"), messages, *eqn.inputs)


def _set_error(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(writer.module.helper("set_error_if"), *eqn.inputs, eqn.attrs["message"])


def error_decorators(module: Module, block: Block) -> list[Expr]:
    """For the main function."""
    return [module.helper("raising_afterwards")()] if error_messages(block) else []


RULES: dict[str, Rule] = {
    "debug_print": _debug_print,
    "check": _check,
    "raise_error": _raise_error,
    "set_error": _set_error,
}
