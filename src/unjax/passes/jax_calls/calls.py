"""Reads and replaces the arguments of a `JaxCall`, at any depth of tuples."""

from collections.abc import Callable
from typing import Any

from unjax.ir import Const
from unjax.ops.jax_call import JaxCall, Operand


def substituted(call: JaxCall, change: Callable[[Any], Any]) -> JaxCall:
    """The call with each argument changed, at any depth of tuples."""

    def visit(value: Any) -> Any:
        return tuple(map(visit, value)) if type(value) is tuple else change(value)

    keywords = tuple((key, visit(value)) for key, value in call.keywords)
    return call._replace(args=visit(call.args), keywords=keywords)


def operands_of(call: JaxCall) -> list[int]:
    """The positions of the operands that the call passes, in its order."""
    found: list[Any] = []
    substituted(call._replace(args=(call.args, call.keywords), keywords=()), found.append)
    return [value.position for value in found if isinstance(value, Operand)]


def is_scalar_constant(value: object) -> bool:
    return isinstance(value, Const) and not value.type.shape and value.type.dtype.kind in "biufc"
