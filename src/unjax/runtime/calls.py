"""Lets a generated function be called like the original, with arguments that became constants."""

import functools
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Call = tuple[Sequence[Any], Mapping[str, Any]]
Adapter = Callable[[Sequence[Any], Mapping[str, Any]], Call]


def adapting(function: Any, adapt: Adapter) -> Any:
    """The function with a step before it. It keeps the methods that `jax.jit` gave it."""

    @functools.wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        args, kwargs = adapt(given, named)
        return function(*args, **kwargs)

    for name in ("lower", "trace", "eval_shape", "clear_cache"):
        if hasattr(function, name):
            setattr(call, name, getattr(function, name))
    return call


def is_baked(value: Any, baked: Any) -> bool:
    equal = value is baked or baked == value
    return not getattr(equal, "shape", ()) and bool(equal)


def shortening(
    short: inspect.Signature,
    positions: Sequence[str],
    required: Sequence[str],
    baked: Mapping[str, Any],
    warn: Callable[[str], None],
) -> Adapter:
    """Turns a call of the original into one of the `short` signature, and leaves those alone."""
    names = [*short.parameters, None]
    first = next((at for at, name in enumerate(positions) if name != names[at]), len(positions))

    def is_short(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        try:
            short.bind(*args, **kwargs)
        except TypeError:
            return False
        value = baked.get(positions[first], 0)  # A number or a tuple could be meant either way.
        return isinstance(value, int | float | tuple) or not is_baked(args[first], value)

    def adapt(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        moved = dict(zip(positions[first:], args[first:]))
        fits = len(args) <= len(positions) and moved.keys().isdisjoint(kwargs)
        if baked.keys().isdisjoint(kwargs) and (not moved or is_short(args, kwargs)):
            if moved and fits and set(required) <= {*positions[: len(args)], *kwargs}:
                warn(
                    f"argument {first + 1} is taken as `{names[first]}`, but the original takes it "
                    f"as `{positions[first]}`. Give it by keyword, or give every argument."
                )
            return args, kwargs
        if moved and not fits:
            raise TypeError(f"the call fits neither {short} nor ({', '.join(positions)})")
        named = {**moved, **kwargs}
        for name, value in baked.items():
            if name in named and not is_baked(named.pop(name), value):
                raise TypeError(f"{name} is baked in as {value!r}, and cannot be changed")
        return args[:first] if moved else args, named

    return adapt


def with_baked_arguments(
    function: Any, positions: Sequence[str], required: Sequence[str], baked: Mapping[str, Any]
) -> Any:
    """Lets the function be called as the original is, with the values that are baked in."""
    short, warn = inspect.signature(function), functools.partial(warnings.warn, stacklevel=3)
    return adapting(function, shortening(short, positions, required, baked, warn))
