"""Decides which parts of a call's arguments are baked in, and traces the call with them.

What is no array always is. A Python number is traced like an array wherever that means the same.
It is baked in if the function says so, or if it is a field of a module and the function needs it
to be a number. Any other number that must be static is an error that names it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from jax.extend import core

from unjax.errors import UnjaxError
from unjax.ir import Path
from unjax.read.live import internals
from unjax.read.live.frames import place_of
from unjax.read.live.original import Binding, bind, by_key
from unjax.read.live.tracing import Traced, trace_call
from unjax.read.live.trees import Place, is_array, is_number, parts_in, shared_nodes

_MOST_SUSPECTS = 64  # Each takes one more trace to rule out.
_FREE = ("convert_element_type", "broadcast_in_dim")
Key = int | str  # The position or the keyword of an argument.


def trace_with_statics(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Traced:
    call = _Call(fn, args, kwargs, internals.static_arguments(fn, len(args), kwargs))
    fields, loose = call.numbers(in_modules=True), call.numbers(in_modules=False)
    if is_of_equinox(type(fn)):
        fields, loose = fields + loose, []
    if any(is_of_equinox(place.owner) and not is_array(x) for place, x in call.leaves):
        return _with_needed(call, fields, loose)
    traced = _attempt(call, ())
    if isinstance(traced, Exception):
        if isinstance(traced, UnjaxError) or not (fields or loose):
            raise traced
        counts = call.numbers(in_modules=True, kind=int)
        fewest = _attempt(call, counts) if 0 < len(counts) < len(fields) else None
        return fewest if isinstance(fewest, Traced) else _with_needed(call, fields, loose)
    if fields and any(map(is_of_equinox, (type(fn), *(place.owner for place, _ in call.leaves)))):
        # `eqx.filter_grad` would differentiate a traced number, which the original leaves alone.
        with_numbers = _attempt(call, fields)
        if isinstance(with_numbers, Traced) and not _does_the_same(traced, with_numbers):
            return with_numbers
    return traced


def is_of_equinox(kind: type | None) -> bool:
    """Whether it is of Equinox, which takes all but arrays as static."""
    return any(x.__module__.partition(".")[0] == "equinox" for x in getattr(kind, "__mro__", ()))


class _Call:
    def __init__(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        declared: Collection[Key],
    ) -> None:
        self._fn, self._args, self._kwargs = fn, args, kwargs
        parts = [
            part
            for key, value in by_key(args, kwargs).items()
            if key not in declared
            for part in parts_in(value, Place((key,)))
        ]
        self._declared = set(declared)
        self.leaves = [(place, x) for place, x, opened in parts if opened is None]
        self._shared = shared_nodes(parts)

    def numbers(self, in_modules: bool, kind: type = object) -> list[Path]:
        found = (place for place, x in self.leaves if is_number(x) and isinstance(x, kind))
        return [place.path for place in found if in_modules == bool(place.owner)]

    def trace(self, numbers: Collection[Path]) -> Traced:
        """The paths start with the position or the keyword of an argument."""
        chosen = set(numbers)
        kinds: dict[Key, set[bool]] = {}
        for place, leaf in self.leaves:
            kinds.setdefault(place.path[0], set()).add(place.path in chosen or not is_array(leaf))
        static = self._declared | {key for key, found in kinds.items() if found == {True}}
        binding = bind(self._fn, self._args, self._kwargs, static)
        paths = {self._renamed(path, binding) for path in chosen if path[0] not in static}
        traced = trace_call(binding, paths, self._shared)
        if not self._shared or traced.outcome.containers.changes:
            return traced
        # One object may have been passed twice only as an example of both arguments.
        apart = trace_call(binding, paths, ())
        return apart if _does_the_same(traced, apart) else traced

    def _renamed(self, path: Path, binding: Binding) -> Path:
        return (*binding.places[path[0]], *path[1:])

    def describe(self, path: Path) -> tuple[str, Any]:
        name, *steps = self._renamed(path, bind(self._fn, self._args, self._kwargs))
        value = next(leaf for place, leaf in self.leaves if place.path == path)
        return name + "".join(f"[{step!r}]" for step in steps), value


def _with_needed(call: _Call, fields: list[Path], loose: list[Path]) -> Traced:
    """Traces with the fields baked in. A loose number that has to be as well is an error."""
    if loose and isinstance(first := _attempt(call, fields), Traced):
        return first
    traced = call.trace(needed := fields + loose)  # If this fails, no number is the cause.
    for path in loose[:_MOST_SUSPECTS]:
        without = [x for x in needed if x != path]
        attempt = _attempt(call, without)
        if isinstance(attempt, Traced):
            needed, traced = without, attempt
        elif "hashable static" not in str(attempt):  # If so, an inner `jit` says that it is static.
            raise _must_be_static(*call.describe(path), attempt) from attempt
    return traced


def _attempt(call: _Call, numbers: Collection[Path]) -> Traced | Exception:
    try:
        return call.trace(numbers)
    except Exception as error:
        return error


def _must_be_static(label: str, value: Any, error: Exception) -> UnjaxError:
    remedy = (
        f"`functools.partial(fn, {label}={value!r})`, or `jax.jit(fn, static_argnames={label!r})`"
        if label.isidentifier()
        else "a closure or `functools.partial`"
    )
    return UnjaxError(
        f"the argument {label} = {value!r} must be static: the function uses its value while JAX "
        f"traces it, as for a size or an `if`{place_of(error)}. Fix it with {remedy}, and trace "
        "that."
    )


def _does_the_same(first: Traced, second: Traced) -> bool:
    """Whether both do as much work on arrays, and have as many results."""

    def summary(traced: Traced) -> tuple[int, int]:
        jaxpr, result = traced.closed.jaxpr, traced.outcome.result
        arrays = {x for x in jaxpr.invars if getattr(x.aval, "shape", ()) or not x.aval.weak_type}
        leaves = sum(x.kind in ("leaf", "static") for _, x in result.walk())
        return sum(1 for _ in _reached(jaxpr, arrays)), leaves

    return summary(first) == summary(second)


def _reached(jaxpr: Any, variables: set[Any]) -> Iterator[Any]:
    """The equations, at any depth, that depend on these variables or on a constant array."""
    variables |= set(jaxpr.constvars)
    for eqn in jaxpr.eqns:
        flags = [not hasattr(x, "val") and x in variables for x in eqn.invars]
        if not any(flags):
            continue
        variables.update(eqn.outvars)
        bodies = list(core.jaxprs_in_params(eqn.params))
        if not bodies and eqn.primitive.name not in _FREE:
            yield eqn
        for body in bodies:
            pairs = zip(reversed(body.invars), reversed(flags))
            yield from _reached(body, {x for x, flag in pairs if flag})
