from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.overview import print_overview, suggest_next
from rlsim.cli.progress import progress


@click.command("run", short_help="Run an experiment and record every step.")
@click.argument("words", nargs=-1, required=True, metavar="ENV POLICY [KEY=VALUE]... | EXPERIMENT.toml")
@click.option("-o", "--out", type=options.PATH, metavar="FILE", help="By default, a new file in recordings/.")
@options.force
@options.experiment
@options.as_json
def command(words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Run an experiment and record every step.

    `rlsim list` shows the plugins, and `rlsim list NAME` the settings of one.

    \b
    rlsim run cartpole pg
    rlsim run slots eg epsilon=0.25 --steps 100k --runs 100
    """
    plugins, settings = options.experiment_words(words)
    with progress() as on_commit:
        recording = rlsim.run(*plugins, settings=settings, on_commit=on_commit, **arguments)
    print_overview(recording, as_json)
    if not as_json:
        suggest_next(recording)
