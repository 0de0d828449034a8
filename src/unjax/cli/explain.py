"""The command that shows a program."""

import sys
from pathlib import Path

import click

import unjax
from unjax.cli.inputs import Input, takes_program


@click.command()
@takes_program
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write the page here.")
def explain(input: Input, output: Path | None) -> None:
    """Shows INPUT as one HTML page, or on a terminal as a short summary.

    With --args, it also times the C output and shows the path of a NaN.
    """
    explanation = unjax.explain(input.program, *(input.given or ()))
    if str(output) == "-" or (output is None and not sys.stdout.isatty()):
        click.echo(explanation.html().encode(), nl=False)
        return
    if output is not None:
        explanation.save(output)
    click.echo(explanation)
    if output is None:
        click.echo("\nAdd `-o page.html` for the whole page.")
