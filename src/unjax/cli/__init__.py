"""The command line."""

import sys
import warnings
from typing import Any, NoReturn

import click

import unjax
from unjax.cli.commands import bench, check, decompile, run
from unjax.cli.explain import explain
from unjax.cli.find_nan import find_nan
from unjax.cli.library import library
from unjax.cli.minimize import minimize

_BAD_INPUT = 2


@click.group(
    commands=[decompile, library, run, check, bench, find_nan, minimize, explain],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(unjax.__version__, prog_name="unjax")
def cli() -> None:
    """Takes a program out of JAX, as readable JAX, NumPy or C.

    INPUT is a file with a printed jaxpr, - for standard input, file.py:function or module:function.

    The exit status is 0 for success, 1 if a check or a search found a fault in the program, and 2
    if the input is wrong or not supported.
    """


def main() -> None:
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, unjax.UnjaxWarning):
            click.echo(f"warning: {message}", err=True)
        else:
            show_others(message, category, *rest, **more)

    warnings.showwarning = show
    try:
        cli(prog_name="unjax")
    except unjax.UnjaxError as error:
        _fail(str(error))
    except MemoryError:
        _fail("the program needs more memory than there is. Try smaller shapes, or --target c.")


def _fail(message: str) -> NoReturn:
    click.echo(f"error: {message}", err=True)
    sys.exit(_BAD_INPUT)
