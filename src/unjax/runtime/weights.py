"""Reads the weights of a generated function from a .safetensors file, and checks them."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from safetensors import SafetensorError, safe_open


def weight_types(layout: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each weight's name in the file, with its type."""
    for key, part in layout.items():
        name = f"{path}{key}"
        yield from weight_types(part, name + ".") if isinstance(part, dict) else [(name, part)]


def check_weights(file: Any, types: dict[str, str], unused: Sequence[str]) -> None:
    version, names = (file.metadata() or {}).get("unjax_format_version", "1"), file.keys()
    if version.partition("+")[0] != "1":
        raise ValueError(f"it has the format {version}, which needs code from a newer unjax")
    ignored = tuple(f"{name}." for name in unused)
    extra = [x for x in names if x not in types and not f"{x}.".startswith(ignored)]
    missing = sorted(types.keys() - set(names))
    if missing or extra:
        faults = {"it lacks": missing, "the model has no": extra}
        found = (f"{text} {x[0]} ({len(x)} in all)" for text, x in faults.items() if x)
        raise ValueError(", and ".join(found))
    for name, expected in types.items():
        stored = file.get_slice(name)
        given = f"{stored.get_dtype()}[{','.join(map(str, stored.get_shape()))}]"
        if given != expected:
            raise ValueError(f"{name} is {given}, not {expected}")


def read_weights(path: Any, layout: dict[Any, Any], unused: Sequence[str]) -> dict[Any, Any]:
    """Nested dictionaries of arrays. The file may also have those under the `unused` names."""

    def read(part: dict[Any, Any], prefix: str) -> dict[Any, Any]:
        return {
            key: read(x, f"{prefix}{key}.") if isinstance(x, dict) else tensor(f"{prefix}{key}")
            for key, x in part.items()
        }

    try:
        with safe_open(path, "numpy") as file:
            check_weights(file, dict(weight_types(layout)), unused)
            tensor = file.get_tensor
            return read(layout, "")
    except (SafetensorError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else f"it is damaged ({error})"
        message = f"cannot load {path}: {cause}. Use a whole checkpoint of the traced model."
        raise ValueError(message) from None


def with_weights(
    function: Any,
    path: Any,
    layout: dict[Any, Any],
    unused: Sequence[str] = (),
    place: Callable[[Any], Any] | None = None,
) -> Any:
    """Binds the first argument to the weights in a file. `.load_weights(path)` swaps them."""
    weights: dict[Any, Any] = {}

    def load_weights(path: Any) -> None:
        arrays = read_weights(path, layout, unused)
        weights.update(place(arrays) if place else arrays)

    load_weights(path)
    bound: Any = functools.partial(function, weights)
    bound.__signature__ = inspect.signature(bound)
    bound.__name__, bound.__doc__ = function.__name__, function.__doc__
    for name in filter(functools.partial(hasattr, function), ("lower", "trace", "eval_shape")):
        setattr(bound, name, functools.partial(getattr(function, name), weights))
    bound.load_weights = load_weights
    return bound
