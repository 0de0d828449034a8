"""The errors and the warning that unjax raises on purpose."""

import inspect
import itertools
import traceback
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

_LIBRARIES = ("unjax.", "jax.", "torch.")


class UnjaxError(Exception):
    """Base of every error that unjax raises on purpose."""


class UnjaxWarning(UserWarning):
    """Something was guessed, or could not be kept in the output."""


def warn(message: str) -> None:
    """Points at the first line outside of unjax and JAX, whichever function was called."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    modules = (frame.f_globals.get("__name__", "") for frame in frames)
    depth = len(list(itertools.takewhile(lambda name: name.startswith(_LIBRARIES), modules)))
    warnings.warn(message, UnjaxWarning, stacklevel=depth + 1)


class IllTypedError(UnjaxError):
    """An equation's operands, attributes and results do not fit together."""


class InternalError(UnjaxError):
    """unjax found a fault in its own work, and stopped rather than give wrong code."""

    def __str__(self) -> str:
        return (
            f"internal error: {super().__str__()}. No code was generated. This is a bug in unjax, "
            "not in your program. Please report it with this message, the versions of unjax and "
            "JAX, and the text of `jax.make_jaxpr(fn)(*args)`, and use another target meanwhile."
        )


class ArgumentError(UnjaxError, TypeError, ValueError):
    """The arguments of a call are not those that the program takes."""


class CannotExpress(UnjaxError):
    """Raised by a rule for one equation; the caller adds the place and collects all of them."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}. {remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


class Problem(NamedTuple):
    """One equation that a reader or a target cannot handle."""

    primitive: str
    place: str
    cause: str
    remedy: str


class UnsupportedPrimitiveError(UnjaxError, NotImplementedError):
    """Lists everything in a program that cannot be written for a target."""

    def __init__(self, problems: Iterable[Problem], target: str = "") -> None:
        self.problems = tuple(dict.fromkeys(problems))
        self.target = target
        super().__init__(_describe(self.problems, target))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self.target)


_PLACES_SHOWN = 5


def _describe(problems: tuple[Problem, ...], target: str) -> str:
    places: dict[tuple[str, str, str], list[str]] = {}
    for primitive, place, cause, remedy in problems:
        places.setdefault((primitive, cause, remedy), []).append(place or "an unknown place")
    lines = [f"this program cannot be written{f' for the {target} target' if target else ''}:"]
    for (primitive, cause, remedy), where in places.items():
        hidden = len(where) - _PLACES_SHOWN
        more = f" and {hidden} more" if hidden > 0 else ""
        lines.append(f"- {primitive}, at {', '.join(where[:_PLACES_SHOWN])}{more}: {cause}.")
        if remedy:
            lines.append(f"  {remedy}")
    return "\n".join(lines)
