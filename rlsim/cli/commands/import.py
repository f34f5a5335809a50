from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import say
from rlsim.cli.overview import print_overview


@click.command("import", short_help="Make a recording of decisions that were logged elsewhere.")
@click.argument("table", required=False, type=options.PATH, metavar="[FILE.csv|FILE.parquet]")
@click.option("--action", metavar="COLUMN", help="What was done.")
@click.option("--reward", metavar="COLUMN", help="What it earned.")
@click.option("--probability", metavar="COLUMN", help="How likely the logging policy was to do it.")
@click.option("--context", metavar="'A,B,pixel*'", help="What was seen first. Text columns are categories.")
@click.option("--categories", metavar="A,B", help="Columns of the context whose numbers are only names.")
@click.option("--episode", metavar="COLUMN", help="Names each row's episode. Without it, each row stands alone.")
@click.option("--terminated", metavar="COLUMN", help="Is 0 in the last row of an episode that was only cut short.")
@click.option("--continuous", is_flag=True, help="The action is a number, or several, and not a choice.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The mark that begins a fraction, if that is unclear.")
@click.option("--like", type=options.PATH, metavar="FILE", help="Take the context and actions of this recording.")
@click.option("--minari", metavar="DATASET_ID", help="A local Minari dataset, in place of a table.")
@click.option("--discount", type=float, metavar="D", help="For learning from episodes.  [default: 0.99]")
@click.option("-o", "--out", required=True, type=options.PATH, metavar="LOG", help="The new recording.")
@options.force
@options.as_json
def command(table: Path | None, as_json: bool, **arguments: Any) -> None:
    """Make a recording of a table with a decision a row, or of a Minari dataset.

    \b
    rlsim import log.csv --action offer --reward bought --probability p --context 'age,plan' -o log.h5
    """
    from rlsim.analysis.formatting import describe_size, describe_spaces

    recording = rlsim.import_log(table, **arguments)
    if as_json:
        print_overview(recording, as_json)
    else:
        say(f"Imported {describe_size(recording)} into {recording.path}.", *describe_spaces(recording.problem))
