from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("export")
@options.file
@click.option(
    "-o", "--out", type=options.PATH, metavar="OUT", help="Steps as .csv or .parquet, or the policy as .onnx."
)
@click.option("--minari", metavar="DATASET_ID", help="A local Minari dataset, such as cartpole/pg-v0.")
@click.option("--run", type=int, metavar="R", help="One run, numbered from 0. By default, all.")
@options.episode
@options.step_range
@click.option("--at", metavar="STEP|best", help="For .onnx: the policy before this step, or its best.")
@options.force
@options.plugins
@options.as_json
def command(file: Path, force: bool | None, as_json: bool, **choices: Any) -> None:
    """Write steps to CSV, Parquet or Minari, or a policy to ONNX.

    Without --run, --episode and --steps pick from every run.
    """
    exported = rlsim.export(file, force=bool(force), **choices)
    if as_json:
        print_json(exported)
    elif exported.path.suffix.lower() == ".onnx":
        say(f"Exported the policy of run {choices['run'] or 0} to {exported.path}.")
    else:
        from rlsim.analysis.formatting import counted

        say(f"Exported {counted(exported.steps, 'step')} of {counted(exported.runs, 'run')} to {exported.path}.")
