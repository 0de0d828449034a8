"""Evaluating callbacks and errors. What only informs the user is skipped."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unjax.errors import CannotExpress
from unjax.ir import Eqn
from unjax.ops.effect import Arguments
from unjax.runtime.numpy.effect import callback_results


def passed(arguments: Arguments, operands: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """The positional arguments and the keywords that the operands make up."""
    leaves = list(operands)
    for position, text in sorted(arguments.texts):
        leaves.insert(position, text)
    args, kwargs = arguments.tree.build(iter(leaves))
    return args, kwargs


def _callback(eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
    callback = eqn.attrs["callback"]
    if callback.function is None:
        raise CannotExpress(
            f"the text does not hold its callback {callback.name}", "Trace the live function."
        )
    args, kwargs = passed(eqn.attrs["arguments"], operands)
    results = callback.function.value(*args, **kwargs)
    types = [(x.type.storage_shape, x.type.dtype.numpy) for x in eqn.outputs]
    return callback_results(results, types)


def _check(eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
    if operands[0] and not eqn.attrs["debug"]:
        args, kwargs = passed(eqn.attrs["arguments"], operands[1:])
        raise ValueError(eqn.attrs["fmt"].format(*args, **kwargs))
    return []


def _raise_error(eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
    messages = eqn.attrs["messages"]
    raise RuntimeError(messages[int(np.clip(operands[0], 0, len(messages) - 1)) if operands else 0])


EFFECTS: dict[str, Callable[[Eqn, Sequence[Any]], Sequence[Any]]] = {
    **dict.fromkeys(("debug_print", "debug_callback", "set_error"), lambda *_: []),
    **dict.fromkeys(("pure_callback", "io_callback"), _callback),
    **dict.fromkeys(("create_token", "after_all"), lambda *_: [np.False_]),
    "check": _check,
    "raise_error": _raise_error,
}
