from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.flags import with_flags
from rlsim.cli.output import print_json, print_table, say


def _cell(value: Any) -> str:
    """An interval, to two digits of its width."""
    if value is None:
        return "-"
    from rlsim.analysis.intervals import Interval

    return f"{Interval(value.mean, value.low, value.high):short}"


def _print_columns(columns: Mapping[str, Sequence[object]], left: Sequence[int]) -> None:
    filled = {head: cells for head, cells in columns.items() if set(cells) != {"-"}}
    print_table(list(filled), zip(*filled.values(), strict=True), left)


@click.command("compare", short_help="Rank recordings, and say which differences are real.")
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE... | FOLDER")
@options.measure
@options.plugins
@options.as_json
def command(files: tuple[Path, ...], as_json: bool, **arguments: Any) -> None:
    """Rank recordings by final performance or another measure, and say which differences are real.

    Runs are paired where the seeds match. Brackets hold 95% intervals over runs.
    """
    found = rlsim.compare(*files, **arguments)
    if as_json:
        print_json(found)
        return
    entries, pairs = found.entries, found.pairs
    chosen = arguments["measure"] or found.lower_is_better
    head = "measure" if chosen else "final"
    subject = "The measure" if chosen else "Final performance"
    lower = ", and lower is better" if found.lower_is_better else ""
    say(
        f"{subject} is the {found.measure}{lower}. Brackets hold 95% intervals.",
        "",
    )
    ranking = {
        "rank": [str(one.rank) for one in entries],
        "recording": [one.name for one in entries],
        "runs": [f"{one.runs:,}" for one in entries],
        head: [_cell(one.final) for one in entries],
        "interquartile mean": [_cell(one.interquartile_mean) for one in entries],
        "regret": [_cell(one.regret) for one in entries],
        "solved": ["-" if one.solved is None else f"{one.solved:,}" for one in entries],
        "steps to solve": [_cell(one.steps_to_solve) for one in entries],
    }
    _print_columns(ranking, left=(1,))
    if pairs:
        ranks = {one.name: one.rank for one in entries}
        differences = {
            "ranks": [f"{ranks[one.first]} - {ranks[one.second]}" for one in pairs],
            "verdict": ["better" if one.apart else "cannot tell" for one in pairs],
            "paired": ["yes" if one.paired else "no" for one in pairs],
            head: [_cell(one.final) for one in pairs],
            "chance of beating": [_cell(one.chance_of_beating) for one in pairs],
            "regret": [_cell(one.regret) for one in pairs],
            "steps to solve": [_cell(one.steps_to_solve) for one in pairs],
        }
        say("")
        _print_columns(differences, left=(0, 1, 2))
    if found.notes:
        say("", *map(with_flags, found.notes))
