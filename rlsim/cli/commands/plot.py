from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("plot")
@click.argument("kind")
@click.argument("files", nargs=-1, required=True, type=options.PATH, metavar="FILE...|FOLDER")
@click.option("-o", "--out", type=options.PATH, metavar="OUT", help="A .png, .svg or .pdf. By default, FILE-KIND.png.")
@click.option("--data", type=options.PATH, metavar="OUT.csv", help="Write the plotted numbers.")
@click.option("--label", multiple=True, metavar="TEXT", help="A name for each recording, in order. Repeatable.")
@click.option("--size", metavar="WxH", help="In inches, such as 6x4.")
@click.option("--log", is_flag=True, help="Make time, or the number of visits, logarithmic.")
@click.option("--log-y", is_flag=True, help="Make the values logarithmic.")
@click.option("--over", type=click.Choice(["steps", "episodes"]), help="What a curve runs over.")
@click.option("--optimum", is_flag=True, help="Mark the best expected return, as rlsim solve finds it.")
@click.option("--measure", metavar="NAME", help="The result of a sweep, as in rlsim compare.")
@click.option("--at", metavar="STEP|best", help="Draw the map before this step, not at the end.")
@click.option("--smooth", metavar="N", help="Make each point the mean of the last N steps or episodes.")
@click.option("--name", help="What to show: see each kind above.")
@click.option(
    "--run", type=int, metavar="R", help="Which run. By default visits counts all, and the others show run 0."
)
@options.episode
@options.force
@options.plugins
@options.as_json
def command(
    kind: str, files: tuple[Path, ...], out: Path | None, data: Path | None, as_json: bool, **arguments: Any
) -> None:
    """Draw a chart of one or more recordings.

    \b
    learning    return per episode, or reward per step
    evaluation  return of greedy test episodes
    regret      expected reward lost so far
    optimal     share of best actions
    column      any recorded number over time: --name entropy
    map         values, greedy actions and visits over the observations: --name x,y
    visits      how often each action was taken
    values      each action's average reward, beside its true mean
    rewards     the spread of the environment's own samples, or with --name actions, of what each action paid
    weights     the density of each learned parameter over the runs: --name FIELD[:FIRST]
    trajectory  paths through two observed dimensions: --name position,angle
    sweep       the results of a sweep's folder against its settings
    """
    if not (out or data or as_json):
        out = Path(f"{files[0].resolve().stem}-{kind}.png")
    chart = rlsim.plot(kind, *files, out=out, data=data, **arguments)
    if as_json:
        print_json({"file": out, "data_file": data, "data": chart.data})
    else:
        say(*(f"Wrote {path}." for path in (out, data) if path))
