from pathlib import Path

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.overview import print_overview


@click.command("recover")
@options.file
@options.plugins
@options.as_json
def command(file: Path, plugins: tuple[str, ...], as_json: bool) -> None:
    """Make a killed run's file an ordinary one.

    rlsim reads such a file as it is; other HDF5 tools need this first.
    """
    print_overview(rlsim.recover(file, plugins=plugins), as_json)
