"""Checks that what was one object in two places of the traced arguments still is."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from unjax.runtime.calls import Call, adapting
from unjax.runtime.containers import AsArray
from unjax.runtime.modules import opened


class Shared:
    """A node that appears earlier among the arguments too. It is read there."""

    parts = ()

    def conform(self, value: Any, path: str, as_array: AsArray) -> Any:
        return {}


def part_at(value: Any, keys: Sequence[Any]) -> Any:
    """What these keys, field names or positions lead to, or None."""
    for key in keys:
        if isinstance(value, Mapping) and type(next(iter(value), 0)) in (str, int, bool):
            value = value.get(key, value.get(str(key)))
        elif isinstance(key, str):
            value = getattr(value, key, None)
        else:
            items = value if isinstance(value, Sequence) else (opened(value) or (0, ()))[1]
            value = items[key] if 0 <= key < len(items) else None
    return value


def require_shared(arguments: Mapping[str, Any], pairs: Sequence[Sequence[Sequence[Any]]]) -> None:
    for pair in pairs:
        second, first = (part_at(arguments, path) for path in pair)
        if second is not first and second is not None and (type(second) is not dict or second):
            names = " and ".join(".".join(map(str, path)) for path in pair)
            raise TypeError(f"{names} must be one object, as they were when traced")


def with_shared_parts(function: Any, *pairs: Sequence[Sequence[Any]]) -> Any:
    """Checks that each pair of paths leads to one object, as tied weights are."""
    signature = inspect.signature(function)

    def adapt(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        require_shared(signature.bind(*args, **kwargs).arguments, pairs)
        return args, kwargs

    return adapting(function, adapt)
