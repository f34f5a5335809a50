import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import number, print_json, print_table, say
from rlsim.cli.overview import print_overview

if TYPE_CHECKING:
    from rlsim.analysis.catalog import Listed


def _print_rows(rows: list["Listed"], folder: Path) -> None:
    from rlsim.loading.values import as_typed

    if not rows:
        say("No recording has those settings.")
        return
    keys = list(dict.fromkeys(key for row in rows for key in row.settings))
    cells = (
        [
            row.file.relative_to(folder),
            *(as_typed(row.settings[key]) if key in row.settings else "" for key in keys),
            row.state,
            "" if row.error else f"{row.steps:,}",
            "" if math.isnan(row.result) else number(row.result),
            row.error or "",
        ]
        for row in rows
    )
    print_table(["file", *keys, "state", "steps", "result", ""], cells, left=(*range(len(keys) + 2), len(keys) + 4))
    if measures := sorted({row.measure for row in rows} - {""}):
        say("", f"The result is the {', or without episodes the '.join(measures)}.")


@click.command("info", short_help="Show what ran and what it learned, or list a folder.")
@click.argument("path", type=options.PATH, metavar="FILE|FOLDER")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@options.plugins
@options.as_json
def command(path: Path, words: tuple[str, ...], plugins: tuple[str, ...], as_json: bool) -> None:
    """Show what ran, and what it learned.

    For a folder, list the recordings in and below it. KEY=VALUE keeps those with that setting, plugin or seed.
    """
    from rlsim.loading.values import parse_assignments

    if not (path.is_dir() or words):
        print_overview(rlsim.open(path, plugins=plugins), as_json, detailed=True)
        return
    rows = rlsim.info(path, parse_assignments(words))
    assert isinstance(rows, list)
    if as_json:
        print_json(rows)
    else:
        _print_rows(rows, path)
