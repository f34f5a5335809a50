from pathlib import Path

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.steps_table import print_steps


@click.command("replay")
@options.file
@options.run
@options.episode
@options.step_range
@options.plugins
@options.as_json
def command(
    file: Path, run: int, episode: int | str | None, steps: slice | None, plugins: tuple[str, ...], as_json: bool
) -> None:
    """Show an episode step by step.

    By default it is the last one; where episodes never end, it is the last 20 steps.
    """
    print_steps(rlsim.open(file, plugins=plugins), run, episode, steps, as_json)
