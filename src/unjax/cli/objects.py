"""Imports the Python objects that the command line names as file.py:name or module:name."""

import functools
import importlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from unjax.errors import UnjaxError

_REFERENCE = re.compile(r"(.+\.py|[^\W\d][\w.]*):([^\W\d][\w.]*)")


def is_reference(source: str) -> bool:
    return bool(_REFERENCE.fullmatch(source)) and not os.path.exists(source)


def file_of(source: str) -> str:
    """The file that an input on the command line is read from."""
    if not is_reference(source):
        return "/dev/stdin" if source == "-" else source
    return getattr(_import(source.rpartition(":")[0]), "__file__", None) or ""


def resolve(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    module = _import(place)
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        raise UnjaxError(
            f"{place} has no {name}. It defines: {', '.join(own) or 'no function'}."
        ) from None


@functools.cache
def _import(place: str) -> ModuleType:
    is_file = place.endswith(".py")
    if is_file and not Path(place).is_file():
        raise UnjaxError(f"there is no file {place}. Give its path from the current folder.")
    # As under `python file.py`, the module finds its neighbours.
    sys.path.insert(0, str(Path(place).resolve().parent) if is_file else os.getcwd())
    try:
        return _import_file(Path(place)) if is_file else importlib.import_module(place)
    except Exception as error:
        raise _user_error(f"importing {place}", error) from error


def _import_file(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_file"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _user_error(doing: str, error: Exception) -> UnjaxError:
    frames = [
        x for x in traceback.extract_tb(error.__traceback__) if not x.filename.startswith("<")
    ]
    inside = [x for x in frames if x.filename != __file__ and "importlib" not in x.filename]
    place = f" at {inside[0].filename}:{inside[0].lineno}" if inside else ""
    return UnjaxError(f"{doing} failed{place}: {type(error).__name__}: {error}")


def build_arguments(reference: str) -> tuple[Any, ...]:
    """What the named callable returns: a tuple of arguments, or else the one argument."""
    built = resolve(reference)
    try:
        built = built() if callable(built) else built
    except Exception as error:
        raise _user_error(f"calling {reference}", error) from error
    return built if type(built) is tuple else (built,)


def missing_arguments(function: Callable[..., Any]) -> str:
    """Why it cannot be called with none, if so."""
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        return str(error)
    except ValueError:
        pass  # It has no signature to read, so a call will tell.
    return ""


def require_no_arguments(function: Callable[..., Any], reference: str) -> None:
    if reason := missing_arguments(function):
        raise UnjaxError(
            f"{reference} needs arguments ({reason}). Give each type, as in --arg 'f32[8,5]', "
            "or their values, with --args file.npz or --args file.py:function."
        )
