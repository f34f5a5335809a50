from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.overview import print_overview
from rlsim.cli.progress import progress


@click.command("resume")
@options.file
@options.budget
@options.threads
@options.plugins
@options.as_json
def command(file: Path, as_json: bool, **arguments: Any) -> None:
    """Finish a run's budget, or go on to a new total.

    The result is that of one uninterrupted run.
    """
    with progress() as on_commit:
        recording = rlsim.resume(file, on_commit=on_commit, **arguments)
    print_overview(recording, as_json)
