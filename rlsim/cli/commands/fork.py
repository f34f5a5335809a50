from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import suggest
from rlsim.cli.overview import print_overview
from rlsim.cli.progress import progress


@click.command("fork")
@options.file
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--at", required=True, metavar="STEP", help="The first step that may differ.")
@click.option("--action", metavar="A", help="Force this action at that step: a number, a label or a list.")
@click.option("--steps", metavar="N", help="The fork's total. By default it has its parent's budget.")
@click.option("-o", "--out", required=True, type=options.PATH, metavar="OUT", help="The new recording.")
@options.force
@options.threads
@options.plugins
@options.as_json
def command(file: Path, words: tuple[str, ...], action: str | None, as_json: bool, **arguments: Any) -> None:
    """Ask "what if" at one step.

    Keeps the steps before --at, then goes on under the same noise with changed settings or one forced action.
    """
    from rlsim.loading.values import parse_assignments, parse_value

    forced = None if action is None else parse_value(action)
    with progress() as on_commit:
        recording = rlsim.fork(file, settings=parse_assignments(words), action=forced, on_commit=on_commit, **arguments)
    print_overview(recording, as_json)
    if not as_json:
        suggest(("diff", file, recording.path))
