from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("replay")
@options.file
@click.argument("other", required=False, type=options.PATH)
@options.run
@options.episode
@options.step_range
@click.option("-o", "--out", type=options.PATH, metavar="OUT", help="An .html player or a .gif, in place of the table.")
@click.option("--label", multiple=True, metavar="TEXT", help="With -o, a name for each recording. Repeatable.")
@options.force
@options.plugins
@options.as_json
def command(
    file: Path,
    other: Path | None,
    out: Path | None,
    label: tuple[str, ...],
    force: bool | None,
    plugins: tuple[str, ...],
    as_json: bool,
    **which: Any,
) -> None:
    """Show an episode step by step, beside the same one of OTHER.

    By default it is the last one; where episodes never end, it is the last 20 steps, or with -o the last 200.
    """
    from rlsim.cli.steps_table import print_steps, steps_as_data  # imports NumPy, which --help does without

    recordings = [rlsim.open(path, plugins=plugins) for path in (file, other) if path]
    if out:
        rlsim.replay(*recordings, out=out, label=label, force=force, **which)
    if as_json:
        found = [{"file": out}] if out else [steps_as_data(recording, **which) for recording in recordings]
        print_json(found if len(found) > 1 else found[0])
    elif out:
        say(f"Wrote {out}.")
    else:
        for recording in recordings:
            if other:
                say(f"{recording.path}:")
            print_steps(recording, **which)
