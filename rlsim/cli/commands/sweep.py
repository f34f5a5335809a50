import collections
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, print_table, say, suggest
from rlsim.cli.progress import bar

_MOST_LISTED = 40


@click.command("sweep", short_help="Record every combination of some policies and settings.")
@click.argument("words", nargs=-1, required=True, metavar="ENV POLICY[,POLICY]... [KEY=A,B,...]... | SWEEP.toml")
@click.option("-o", "--out", type=options.PATH, metavar="FOLDER", help="Gets one recording for each cell.")
@click.option("--force", is_flag=True, default=None, help="Replace cells that were recorded with other options.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers share the folder.")
@options.experiment
@options.as_json
def command(words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Record every combination of some policies and settings, under one seed.

    Each setting applies to the plugins that have it. Run the same command again to finish a sweep that was stopped.
    Exits with 1 if a cell failed.

    \b
    rlsim sweep throw eg,ucb epsilon=0.05,0.25 angle_step=1,0.1 --runs 200 -o throws
    """
    plugins, settings = options.experiment_words(words)
    with bar() as show:
        sweep = rlsim.sweep(
            *plugins,
            settings=settings,
            on_progress=lambda fraction, finished, cells: show(fraction, f"{finished:,} of {cells:,} cells"),
            **arguments,
        )
    if as_json:
        print_json(sweep)
    else:
        listed = sweep.cells if len(sweep.cells) <= _MOST_LISTED else sweep.failed
        if listed:
            print_table(["status", "file"], [(cell.status, cell.file) for cell in listed], left=(0, 1))
        counts = collections.Counter(cell.status for cell in sweep.cells)
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        say(f"Cells in {sweep.folder}, with seed {sweep.seed}: {tally}.")
        suggest(("compare", sweep.folder), ("plot", "sweep", sweep.folder))
    raise SystemExit(1 if sweep.failed else 0)
