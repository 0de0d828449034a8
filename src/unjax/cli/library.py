"""The command that saves several programs as one C library."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import unjax
from unjax.cli import objects
from unjax.cli.inputs import Request, with_input_options
from unjax.errors import UnjaxError
from unjax.program import Program


@click.command(add_help_option=False)
@with_input_options
def _function(**_: Any) -> None:
    """Only parses one function's INPUT and options."""


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("functions", nargs=-1, required=True, metavar="KEY=INPUT [ITS OPTIONS]...")
@click.option(
    "--weights",
    type=click.Path(path_type=Path),
    help="Put the weights in this .safetensors file, not in the source.",
)
@click.option("--casadi", is_flag=True, help="Add what casadi.external loads, with derivatives.")
@click.option("--x64", is_flag=True, help="Trace every function in JAX's 64-bit mode.")
def library(folder: Path, functions: Sequence[str], x64: bool, **options: Any) -> None:
    """Writes several programs as one C library, with a self-test and a CMakeLists.txt.

    Each KEY=INPUT becomes the function FOLDER_KEY. After it come the options that `decompile` takes
    for an INPUT, such as --arg and --args. In place of them all, file.py:name may give a dictionary
    of programs, or a function that returns one.

    \b
      unjax library robot policy=net.py:policy --arg 'f32[48]' \\
                          filter=ekf.py:step --args ekf.py:example
      unjax library robot export.py:programs
    """
    if x64:
        os.environ["JAX_ENABLE_X64"] = "1"
    if len(functions) == 1 and "=" not in functions[0] and objects.is_reference(functions[0]):
        programs = _dictionary(functions[0])
    else:
        requests = _requests(functions)
        for request in requests.values():
            request.set_up_jax()
        programs = {key: _program(key, request) for key, request in requests.items()}
    unjax.save_library(folder, programs, **options)


def _dictionary(reference: str) -> Mapping[str, Program]:
    found = objects.resolve(reference)
    if callable(found) and not objects.missing_arguments(found):
        found = next(iter(objects.build_arguments(reference)), None)
    if not isinstance(found, Mapping):
        raise UnjaxError(
            f"{reference} gives no dictionary of programs. If it is a function to trace, write "
            f"KEY={reference}, and then its --arg or --args."
        )
    return found


def _requests(words: Sequence[str]) -> dict[str, Request]:
    requests: dict[str, Request] = {}
    while words:
        key, equals, source = words[0].partition("=")
        if not equals or not source or key.startswith("-"):
            raise click.UsageError(
                f"expected KEY=INPUT, as in policy=net.py:policy, and got {words[0]}. The options "
                "of a function come after it."
            )
        if key in requests:
            raise click.UsageError(f"two functions have the key {key}. Choose another for one.")
        count = _option_count(words[1:])
        context = _function.make_context(
            words[0], [source, *words[1 : 1 + count]], click.get_current_context()
        )
        requests[key], words = Request(**context.params), words[1 + count :]
    return requests


def _option_count(words: Sequence[str]) -> int:
    """How many words belong to options. Each that is left to a function takes one value."""
    count = 0
    while count < len(words) and words[count].startswith("-"):
        count += 1 if "=" in words[count] else 2
    return count


def _program(key: str, request: Request) -> Program:
    try:
        return request.read().program
    except UnjaxError as error:
        raise UnjaxError(f"for {key}: {error}") from error
