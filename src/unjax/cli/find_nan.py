"""The command that finds where a NaN is born."""

import sys

import click

import unjax
from unjax.cli.inputs import Input, takes_program


@click.command("find-nan")
@takes_program
@click.option("--inf", is_flag=True, help="Look for infinities too.")
def find_nan(input: Input, inf: bool) -> None:
    """Finds the first equation of INPUT that makes a NaN which reaches a result."""
    found = unjax.find_nan(input.program, *input.args, inf=inf)
    if found is None:
        click.echo(f"No result holds a NaN{' or an infinity' if inf else ''}.")
        return
    click.echo(found)
    sys.exit(1)
