"""What every target offers."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

from unjax.errors import UnjaxError
from unjax.ir import Function, Origin, Var

TARGETS = ("jax", "numpy", "c")


@dataclass(frozen=True)
class Options:
    stem: str | None = None  # The name of the saved file, without its suffix; None for `source`.
    optimize: bool = True  # Without it, one statement per equation and no idioms.
    locations: bool = False  # Adds `file:line` comments.
    explain_buffers: bool = False  # C: says of each stored buffer why it was not fused.
    through_link: bool = False  # Python: the saved file is a link, and its data is by the real one.


@dataclass(frozen=True)
class Output:
    text: str
    # Files that belong beside the text when `Options.stem` is given, by suffix: ".npz", ".h".
    companions: Mapping[str, str | bytes] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # For a line of the text, counted from 1, where its equations come from and what they define.
    lines: Mapping[int, Sequence[tuple[Origin, Sequence[Var]]]] = field(default_factory=dict)


class Target(Protocol):
    """A target is a package with these two functions. Both take the IR as a reader gave it."""

    def generate(self, function: Function, options: Options) -> Output:
        """Writes the source, or raises one `UnsupportedPrimitiveError` that lists every problem."""

    def load(self, function: Function, options: Options) -> Callable[..., Sequence[Any]]:
        """Runs the generated source: the body's parameters in, its results out, both flat."""


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise UnjaxError(f"there is no target {name!r}. Choose one of: {', '.join(TARGETS)}.")
    return cast(Target, importlib.import_module(f"unjax.targets.{name}"))
