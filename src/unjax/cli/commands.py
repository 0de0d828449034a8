"""The commands that write, run, check and time a program."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from unjax.calling import as_arguments
from unjax.calling.leaves import sizes_of
from unjax.check import MismatchError
from unjax.cli import archives
from unjax.cli.inputs import Input, takes_program
from unjax.errors import UnjaxError
from unjax.ops.effect import error_messages
from unjax.program import leaves_of, loaded_of
from unjax.read.installed import has_jax
from unjax.targets.arguments import as_result
from unjax.targets.record import TARGETS

_TARGET = click.Choice(list(TARGETS), case_sensitive=False)
_FILE = click.Path(path_type=Path)


def _runnable_target() -> str:
    return "jax" if has_jax() else "numpy"


_target_option = click.option(
    "-t",
    "--target",
    type=_TARGET,
    default=_runnable_target,
    help="Default: jax, or numpy without it.",
)


@contextmanager
def running(name: str) -> Iterator[None]:
    """A program that fails when it runs, as a callback may, gets one message too."""
    try:
        yield
    except (UnjaxError, MemoryError, click.ClickException, BrokenPipeError):
        raise
    except Exception as error:
        raise UnjaxError(f"running {name} failed: {type(error).__name__}: {error}") from error


@click.command()
@takes_program
@click.option("-t", "--target", type=_TARGET, help="Default: jax, or c for a .c file.")
@click.option("-o", "--output", type=_FILE, help="Write this file, and those that go with it.")
@click.option("--locations", is_flag=True, help="Add file:line comments.")
@click.option("--explain-buffers", is_flag=True, help="In C, say why each array is stored.")
@click.option("--optimize/--no-optimize", default=True, help="Off: a statement for each equation.")
@click.option("--weights", type=_FILE, help="With -o, put the weights in this .safetensors file.")
def decompile(
    input: Input, target: str | None, output: Path | None, weights: Path | None, **options: Any
) -> None:
    """Writes INPUT as standalone source."""
    if output is not None and str(output) != "-":
        input.program.save(output, target, weights=weights, **options)
        return
    if weights is not None:
        raise click.UsageError("--weights needs -o, the file that will load them.")
    target = target or "jax"
    text = input.program.source(target, **options)
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        text = _highlighted(text, TARGETS[target].language)
    click.echo(text, nl=False)


def _highlighted(text: str, language: str) -> str:
    from pygments import formatters, highlight, lexers

    return str(highlight(text, lexers.get_lexer_by_name(language), formatters.TerminalFormatter()))


@click.command()
@takes_program
@_target_option
@click.option("-o", "--output", type=_FILE, help="Save the results as out0, out1, ... in an .npz.")
def run(input: Input, target: str, output: Path | None) -> None:
    """Runs the source that is generated for INPUT, and prints the results."""
    chosen = TARGETS[target]
    function = loaded_of(input.program).function(chosen.keeps_rules)
    flat = chosen.load(function)
    leaves = as_arguments(function, leaves_of(input.program, input.args))
    with running(function.name):
        results = list(map(as_result, flat(*chosen.arguments(leaves, function.body.param_types))))
        if chosen.uses_jax and error_messages(function.body):
            from unjax.read.live.error_check import take_error

            if (message := take_error()) is not None:
                raise ValueError(message)
    if output is not None:
        archives.save(output, results)
        return
    sizes = sizes_of(function, leaves)
    for label, type, result in zip(function.result_labels(), function.body.result_types, results):
        head = f"{label}: {type.at(sizes).plain()} = "
        click.echo(head + np.array2string(result, 100, prefix=head, threshold=200))


@click.command()
@takes_program
@_target_option
@click.option("--gradients", is_flag=True, help="Compare derivatives too (jax, torch).")
def check(input: Input, target: str, gradients: bool) -> None:
    """Runs the generated source beside the original; for a text, beside another target."""
    tries_sizes = input.given is None and loaded_of(input.program).function().named_sizes()
    args = () if tries_sizes else input.args
    try:
        with running(input.program.name):
            click.echo(input.program.check(*args, target=target, gradients=gradients))
    except MismatchError as mismatch:
        click.echo(str(mismatch), err=True)
        sys.exit(1)


@click.command()
@takes_program
@click.option("-t", "--target", "targets", type=_TARGET, multiple=True, help="Default: all.")
def bench(input: Input, targets: Sequence[str]) -> None:
    """Times the generated source beside `jax.jit` of the original."""
    from unjax.tools.bench import bench as measure

    available = [name for name, target in TARGETS.items() if target.can_run]
    with running(input.program.name):
        click.echo(measure(input.program, input.args, targets or available))
