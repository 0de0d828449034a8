"""Turns INPUT and the options that every command shares into a program and its arguments."""

import dataclasses
import functools
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import unjax
from unjax.calling import as_arguments
from unjax.calling.samples import sample_leaves
from unjax.cli import archives, objects
from unjax.errors import UnjaxError
from unjax.files import require_distinct
from unjax.ir import Type
from unjax.program import Program, leaves_of, loaded_of
from unjax.read.installed import require_jax
from unjax.read.loaded import Loaded
from unjax.read.text import parse_type
from unjax.read.text.dimensions import scope_with
from unjax.read.text.limits import MAX_CHARACTERS
from unjax.source.names import identifier

# Enough for the reader to see that a text is over its limit, in any encoding.
_MOST_BYTES = 4 * (MAX_CHARACTERS + 2)


@dataclass(frozen=True)
class Input:
    program: Program
    given: tuple[Any, ...] | None  # The arguments, if the user gave values.
    seed: int

    @functools.cached_property
    def args(self) -> tuple[Any, ...]:
        """The arguments to call the program with: random ones, if the user gave none."""
        if self.given is None:
            args = self.program.example_args(self.seed)
            if args:
                click.echo(
                    f"note: random arguments, seed {self.seed}; --args gives yours", err=True
                )
            return args
        as_arguments(loaded_of(self.program).function(), leaves_of(self.program, self.given))
        return self.given


_OPTIONS = (
    click.argument("source", metavar="INPUT"),
    click.option(
        "--arg",
        "types",
        metavar="TYPE",
        multiple=True,
        help="The type of the next argument, such as 'f32[8,5]' or 'i32[batch,length]'.",
    ),
    click.option(
        "--constraint",
        "constraints",
        metavar="RULE",
        multiple=True,
        help="A constraint on the named sizes, such as 'length <= 512'.",
    ),
    click.option(
        "--args",
        "values",
        metavar="SOURCE",
        help="The arguments: file.npz, file.safetensors, or file.py:function that returns them.",
    ),
    click.option(
        "--seed", default=0, type=click.IntRange(min=0), help="The seed of random arguments."
    ),
    click.option("--name", help="The name of the generated function."),
    click.option("--jax-version", metavar="X.Y.Z", help="The release that printed the text."),
    click.option("--index", type=int, help="Which jaxpr to read, if the text holds several."),
    click.option(
        "--axis-size",
        "axes",
        metavar="NAME=N",
        multiple=True,
        help="The size of a named axis that the text does not bind.",
    ),
    click.option(
        "--devices", type=click.IntRange(1, 1024), help="How many CPU devices JAX should simulate."
    ),
    click.option("--x64", is_flag=True, help="Trace a function in JAX's 64-bit mode."),
)


@dataclass(frozen=True)
class Request:
    """INPUT and its options, before anything is imported or read."""

    source: str
    types: Sequence[str]
    constraints: Sequence[str]
    values: str | None
    seed: int
    name: str | None
    jax_version: str | None
    index: int | None
    axes: Sequence[str]
    devices: int | None
    x64: bool

    @functools.cached_property
    def _parsed(self) -> list[Type]:
        return [parse_type(type, scope_with(self.constraints)) for type in self.types]

    def set_up_jax(self) -> None:
        """JAX reads these when it is first imported, which the user's own module may do."""
        if self.devices:
            os.environ["JAX_NUM_CPU_DEVICES"] = str(self.devices)
        is_wide = any(type.dtype.needs_x64 for type in self._parsed)
        if self.x64 or (is_wide and objects.is_reference(self.source)):
            os.environ["JAX_ENABLE_X64"] = "1"

    def read(self) -> Input:
        if objects.is_reference(self.source):
            found = _trace(self.source, self._parsed, self.values, self.name, self.seed)
            return Input(*found, self.seed)
        settings: dict[str, Any] = {
            "jax_version": self.jax_version,
            "index": self.index,
            "axis_sizes": _axis_sizes(self.axes),
            "name": self.name,
            "constraints": self.constraints,
        }
        found = _parse(_read(self.source), self.types, self.values, self.seed, **settings)
        return Input(*found, self.seed)


def with_input_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """They are the fields of a `Request`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def takes_program(command: Callable[..., None]) -> Callable[..., None]:
    """Adds INPUT and its options to a command, which gets an `Input` as its first argument."""

    @functools.wraps(command)
    def with_input(**options: Any) -> None:
        request = Request(**{x.name: options.pop(x.name) for x in dataclasses.fields(Request)})
        request.set_up_jax()
        input = request.read()
        if options.get("output") is not None:
            files = map(objects.file_of, filter(None, (request.source, request.values)))
            require_distinct(options["output"], files)
        command(input, **options)

    return with_input_options(with_input)


def _axis_sizes(axes: Sequence[str]) -> dict[str, int]:
    matches = [re.fullmatch(r"(.+)=([1-9]\d{0,8})", axis) for axis in axes]
    if not all(matches):
        raise click.BadParameter("write it as NAME=N, such as batch=4.", param_hint="--axis-size")
    return {match[1]: int(match[2]) for match in matches if match}


def _read(source: str) -> bytes:
    if source == "-":
        return sys.stdin.buffer.read(_MOST_BYTES)
    if source.endswith(".py"):
        raise UnjaxError(f"name the function to trace, as in {source}:function.")
    try:
        with Path(source).open("rb") as file:
            return file.read(_MOST_BYTES)
    except OSError as error:
        raise UnjaxError(
            f"cannot read {source}: {error.strerror}. "
            "INPUT is a text file, -, file.py:function or module:function."
        ) from None


def _parse(
    text: bytes, types: Sequence[str], values: str | None, seed: int, **settings: Any
) -> tuple[Program, tuple[Any, ...] | None]:
    if values is None:
        return unjax.parse(text, inputs=types or None, **settings), None
    if objects.is_reference(values):
        args = objects.build_arguments(values)
        return unjax.parse(text, inputs=types or args, **settings), args
    arrays = archives.load(values)
    try:
        program = unjax.parse(text, inputs=types or None, **settings)
    except UnjaxError:
        if types:
            raise
        program = unjax.parse(text, inputs=archives.in_order(arrays), **settings)
    function = loaded_of(program).function()
    return program, tuple(archives.fill(function, arrays, values, seed))


def _trace(
    source: str, types: Sequence[Type], values: str | None, name: str | None, seed: int
) -> tuple[Program, tuple[Any, ...] | None]:
    require_jax(f"tracing {source}")
    from unjax.read.live.sizes import jax_struct

    if types and values and objects.is_reference(values):
        raise click.UsageError("--args file.py:function gives all arguments, so leave out --arg.")
    function, given = objects.resolve(source), None
    if values and objects.is_reference(values):
        args = given = objects.build_arguments(values)
    elif values:
        stored, samples = (
            archives.for_function(function, values, len(types)),
            sample_leaves(types, seed),
        )
        given = (*stored, *samples)
        args = (*stored, *(x if y.is_fixed else jax_struct(y) for x, y in zip(samples, types)))
    else:
        args = tuple(map(jax_struct, types))
    if not types and not values:
        objects.require_no_arguments(function, source)
    program = unjax.trace(function, *args)
    return (_renamed(program, name) if name else program), given


def _renamed(program: Program, name: str) -> Program:
    live = loaded_of(program).live
    assert live is not None
    live = dataclasses.replace(live, name=identifier(name, "function"))
    return Program(live.name, Loaded.of_live(live))
