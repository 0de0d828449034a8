"""The command that shrinks a failure."""

from pathlib import Path
from typing import Any

import click

import unjax
from unjax.cli import objects
from unjax.cli.inputs import Input, takes_program
from unjax.errors import UnjaxError
from unjax.files import require_replaceable


@click.command()
@takes_program
@click.option(
    "-f",
    "--failure",
    default="nan",
    metavar="KIND",
    help="nan (the default), inf, mismatch, mismatch:A,B (two of jit, eager, numpy and c), crash, "
    "hang, error:REGEX, command:COMMAND or predicate:file.py:function.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the script here.")
@click.option("--tolerance", type=click.FloatRange(min=0), help="A mismatch is larger than this.")
@click.option(
    "--timeout",
    default=60.0,
    type=click.FloatRange(min=0, min_open=True),
    help="Seconds for each run. Default: 60.",
)
@click.option("--max-runs", default=1000, type=click.IntRange(min=1), help="Default: 1000.")
def minimize(input: Input, failure: str, output: Path | None, **options: Any) -> None:
    """Shrinks INPUT to a short script that fails in the same way.

    Ctrl-C ends the search, and keeps the best so far.
    """
    if output is not None and not output.parent.is_dir():
        raise UnjaxError(f"cannot write {output}: there is no folder {output.parent}.")
    kind, _, reference = failure.partition(":")
    chosen = objects.resolve(reference) if kind == "predicate" else failure
    if output is not None:
        require_replaceable([output], output)  # Now, and not after a long search.
    result = unjax.minimize(input.program, *input.args, failure=chosen, progress=True, **options)
    click.echo(result, err=True)
    if output is None or str(output) == "-":
        click.echo(result.source(), nl=False)
    else:
        result.save(output)
