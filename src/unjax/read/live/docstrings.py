"""Finds the docstring that says what a traced callable does."""

import inspect
from typing import Any


def docstring_of(fn: Any) -> str:
    """Not that of a wrapper's class, nor of a framework's method such as Flax's `apply`."""
    if all(_has(fn, name) for name in ("func", "args", "keywords")):  # Any library's `partial`.
        return docstring_of(fn.func)
    if inspect.ismethod(fn) and _package(fn) != _package(type(fn.__self__)):
        return docstring_of(fn.__self__)
    inner = getattr(fn, "__wrapped__", None) if _has(fn, "__wrapped__") else None
    own = getattr(fn, "__doc__", None)
    if inner is not None and own in (getattr(inner, "__doc__", None), type(fn).__doc__):
        return docstring_of(inner)
    if inner is None and not inspect.isroutine(fn):
        call = inspect.getattr_static(type(fn), "__call__", None)
        own = (call.__doc__ if inspect.isfunction(call) else None) or own
    # A dataclass without a docstring gets its signature as one.
    is_written = isinstance(own, str) and not own.startswith(f"{type(fn).__name__}(")
    return inspect.cleandoc(str(own)) if is_written else ""


def _has(value: Any, name: str) -> bool:
    """Without running any `__getattr__`, which may answer to every name."""
    return inspect.getattr_static(value, name, None) is not None


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]
