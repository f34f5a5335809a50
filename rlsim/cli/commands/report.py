from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE...|FOLDER")
@click.option("-o", "--out", required=True, type=options.PATH, metavar="OUT.html", help="The page to write.")
@click.option("--label", multiple=True, metavar="TEXT", help="A name for each recording, in order. Repeatable.")
@options.measure
@options.force
@options.plugins
@options.as_json
def command(files: tuple[Path, ...], out: Path, as_json: bool, **arguments: Any) -> None:
    """Write one page on some recordings.

    It has the results, the plots that suit them, episodes to watch, the settings, and the commands that reproduce them.
    """
    rlsim.report(*files, out=out, **arguments)
    if as_json:
        print_json({"file": out})
    else:
        say(f"Wrote {out}.")
