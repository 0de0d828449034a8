"""Records how the traced function is called, including the arguments that became constants.

Those are its static arguments and unused defaults. The output has no parameters for them.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unjax.ir import Original, Parameter
from unjax.read.live import internals

_Kind = inspect.Parameter


def _declared(fn: Callable[..., Any]) -> list[inspect.Parameter]:
    """All but `*rest` and `**options`."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return []
    return [x for x in parameters if x.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)]


def plain_call(fn: Callable[..., Any], parameters: Sequence[Parameter]) -> Original:
    """The call of a function whose arguments were all traced. The other defaults are baked in."""
    declared, traced = _declared(fn), {parameter.name for parameter in parameters}
    baked = {x.name: x.default for x in declared if x.name not in traced}
    if any(value is _Kind.empty for value in baked.values()):
        return Original()  # The signature is not that of the call.
    positions = tuple(x.name for x in declared if x.kind != _Kind.KEYWORD_ONLY)
    required = tuple(x.name for x in declared if x.default is _Kind.empty)
    has_gap = any(x.kind == "keyword" and x.name in positions for x in parameters)
    return Original(positions, required, tuple(baked.items()), has_gap)


def jitted_call(
    fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], parameters: Sequence[Parameter]
) -> Original:
    """The call of a jitted function, whose static arguments are baked in too."""
    declared = _declared(fn)
    names = [x.name for x in declared if x.kind != _Kind.KEYWORD_ONLY]
    numbers = internals.static_argnums(fn)
    static = {number % len(args) for number in numbers if -len(args) <= number < len(args)}
    traced = [x.name for x in parameters if x.kind == "positional"]
    if len(traced) + len(static) != len(args):
        return Original()  # It is not `jax.jit`'s, and does not say which arguments are static.

    positions, baked, remaining = [], {}, iter(traced)
    for at, value in enumerate(args):
        if at in static:
            positions.append(names[at] if at < len(names) else f"argument {at + 1}")
            baked[positions[-1]] = value
        else:
            positions.append(next(remaining))
    positions += names[len(args) :]
    keywords = {x.name for x in parameters if x.kind == "keyword"}
    baked |= {name: value for name, value in kwargs.items() if name not in keywords}
    given = {*names[: len(args)], *kwargs}
    baked |= {x.name: x.default for x in declared if x.name not in given}
    optional = {x.name for x in declared if x.default is not _Kind.empty}
    required = tuple(x for x in dict.fromkeys([*positions, *kwargs]) if x not in optional)
    return Original(tuple(positions), required, tuple(baked.items()), differs=True)
