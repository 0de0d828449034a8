"""What a target is, and the table of them. A new one is a folder here and a line in `TARGETS`."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

from unjax.errors import Problem, UnjaxError, UnsupportedPrimitiveError
from unjax.ir import Function, Type
from unjax.ir.bulk_work import bulk_work
from unjax.ir.links import Line
from unjax.ir.sizes import Undecided
from unjax.progress import working
from unjax.targets.arguments import for_jax, for_numpy

Flat = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Options:
    stem: str | None = None  # The name of the saved file, without its suffix; None for `source`.
    optimize: bool = True  # Without it, one statement per equation and no idioms.
    locations: bool = False  # Adds `file:line` comments.
    explain_buffers: bool = False  # C: says of each stored buffer why it was not fused.
    through_link: bool = False  # Python: the saved file is a link, and its data is by the real one.
    weights: str | None = None  # Python: the path of their file, from the saved one's folder.


@dataclass(frozen=True)
class Output:
    text: str
    # Files that belong beside the text when `Options.stem` is given, by suffix: ".npz", ".h".
    companions: Mapping[str, str | bytes] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    lines: Mapping[int, Line] = field(default_factory=dict)  # Those with links, counted from 0.


@dataclass(frozen=True)
class Target:
    """The package `unjax.targets.<name>` has its `generate` and `load`, and is imported on use."""

    name: str
    title: str
    language: str = "python"  # As Pygments calls it.
    suffixes: tuple[str, ...] = ()  # Of the files that only this target writes, the main one first.
    uses_jax: bool = False  # Its code runs on JAX, and takes typed keys.
    keeps_rules: bool = False  # Its code can be differentiated, so it needs the derivative rules.
    holds_weights: bool = False  # It keeps the weights apart from the code without being asked.
    library: str = ""  # A package that its code needs to run, and that is an extra of unjax.
    embeds_constants: bool = False  # It writes out every number of an array, however large.

    def generate(self, function: Function, options: Options) -> Output:
        """Writes the source, or raises one `UnsupportedPrimitiveError` that lists every problem."""
        with self.writing(function), working(f"writing {self.title}"):
            return cast(Output, self._package().generate(function, options))

    def load(self, function: Function, optimize: bool = True) -> Flat:
        """Runs the generated source: the body's parameters in, its results out, both flat."""
        self.require_library()
        with self.writing(function), working(f"writing and loading {self.title}"):
            return cast(Flat, self._package().load(function, Options(optimize=optimize)))

    @property
    def can_run(self) -> bool:
        return not self.library or importlib.util.find_spec(self.library) is not None

    def require_library(self) -> None:
        if not self.can_run:
            raise UnjaxError(
                f"running the {self.name} target needs {self.title}, although writing its source "
                f"does not. Install it with `pip install 'unjax[{self.library}]'`."
            )

    def arguments(self, values: Iterable[Any], types: Iterable[Type]) -> list[Any]:
        """Flat arguments, with PRNG keys and references in the form that this target takes."""
        return [
            for_jax(x, type) if self.uses_jax else for_numpy(x) for x, type in zip(values, types)
        ]

    @contextmanager
    def writing(self, function: Function) -> Iterator[None]:
        """A rule for one equation gives its own place. This is for the passes over all of them."""
        try:
            with bulk_work():
                yield
        except Undecided as reason:
            eqns = (x for x in function.body.walk() if not all(y.type.is_fixed for y in x.outputs))
            place = next((x.origin.place for x in eqns), "")
            problem = Problem(function.name, place, reason.cause, reason.remedy)
            raise UnsupportedPrimitiveError([problem], self.name) from reason

    def _package(self) -> Any:
        return importlib.import_module(f"unjax.targets.{self.name}")


JAX = Target("jax", "JAX", uses_jax=True, keeps_rules=True)
TARGETS = {
    target.name: target
    for target in (
        JAX,
        Target("numpy", "NumPy"),
        Target("c", "C", language="c", suffixes=(".c", ".h"), embeds_constants=True),
        Target("torch", "PyTorch", keeps_rules=True, holds_weights=True, library="torch"),
    )
}


def find_target(name: str) -> Target:
    if not isinstance(name, str) or name not in TARGETS:
        raise UnjaxError(f"there is no target {name!r}. Choose one of: {', '.join(TARGETS)}.")
    return TARGETS[name]


def target_for(path: str | os.PathLike[str]) -> Target:
    """The target whose files have this suffix, or else JAX."""
    suffix = os.path.splitext(path)[1]
    return next((target for target in TARGETS.values() if suffix in target.suffixes), JAX)
