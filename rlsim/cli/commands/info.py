from pathlib import Path

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.overview import print_overview


@click.command("info")
@options.file
@options.plugins
@options.as_json
def command(file: Path, plugins: tuple[str, ...], as_json: bool) -> None:
    """Show what ran, and what it learned."""
    print_overview(rlsim.open(file, plugins=plugins), as_json, detailed=True)
