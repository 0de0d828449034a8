"""The interface of brainstate's and jax_sourceror's decompilers, for code written for it."""

import ast
import warnings
from collections.abc import Callable
from typing import Any

from unjax.api import from_jaxpr, trace
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.read.loaded import HANDLERS
from unjax.read.translate import is_known

Handler = Callable[[Any, Any], ast.stmt | list[ast.stmt]]


def fn_to_python_code(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """JAX source for `fn`, traced on these arguments."""
    return trace(fn, *args, **kwargs).source()


def jaxpr_to_python_code(jaxpr: Any, fn_name: str = "generated_function") -> str:
    """JAX source for a jaxpr."""
    return from_jaxpr(jaxpr, fn_name).source()


def register_prim_handler(prim_name: str, handler: Handler) -> None:
    """Has `handler(state, eqn)` write the statements for a primitive of a live program, in JAX.

    `state.name(var, ctx=...)` gives an `ast.Name` for an operand or a result of `eqn`,
    `state.str_name(var)` that name as text, and `state.skolem(prefix)` an unused identifier.
    """
    if not isinstance(prim_name, str) or not callable(handler):
        raise UnjaxError(
            "register_prim_handler takes a primitive's name and `handler(state, eqn)`."
        )
    if prim_name in HANDLERS or is_known(prim_name):
        warnings.warn(f"overwriting the handler for {prim_name}", UnjaxWarning, stacklevel=2)
    HANDLERS[prim_name] = handler
