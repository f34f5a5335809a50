from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("report")
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE...|FOLDER")
@click.option(
    "-o", "--out", default="report.html", type=options.PATH, metavar="OUT.html", help="By default, report.html."
)
@click.option("--title", metavar="TEXT", help="By default, what was compared.")
@click.option("--watch", is_flag=True, help="Keep the page current while runs are recording, until Ctrl-C.")
@click.option("--label", multiple=True, metavar="TEXT", help="A name for each recording, in order. Repeatable.")
@options.measure
@options.force
@options.plugins
@options.as_json
def command(files: tuple[Path, ...], out: Path, as_json: bool, **arguments: Any) -> None:
    """Write one page on some recordings.

    It says which is best, and has plots, episodes to watch, the settings, and the commands that reproduce them.
    """
    rlsim.report(*files, out=out, **arguments)
    if as_json:
        print_json({"file": out})
    else:
        say(f"Wrote {out}.")
