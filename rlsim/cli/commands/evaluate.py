from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import number, print_json, print_table, say


@click.command("evaluate", short_help="Estimate another policy's value from logged steps.")
@click.argument("log", type=options.PATH)
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--policy", required=True, metavar="FILE|NAME", help="A recording's policy, a new one, or a table of probabilities."
)
@click.option("--at", metavar="STEP|best", help="With a FILE: its memory before this step, or its best.")
@click.option("--run", type=int, metavar="R", help="Use only this run of the log.")
@options.step_range
@click.option("--predictions", type=options.PATH, metavar="FILE", help="A table of your own predicted rewards.")
@click.option("--discount", type=float, metavar="D", help="For the returns of episodes.  [default: 1]")
@click.option("--assume-support", is_flag=True, help="Trust that the log's policy could take every action needed.")
@click.option("--interpret", is_flag=True, help="Run as plain Python, for debugging.")
@options.plugins
@options.as_json
def command(log: Path, words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Estimate how another policy would have done, from logged steps alone.

    That policy is held fixed, and KEY=VALUE changes its settings.

    \b
    rlsim evaluate log.h5 --policy trained.h5 greedy=true
    """
    from rlsim.analysis.intervals import Interval
    from rlsim.loading.values import parse_assignments

    found = rlsim.evaluate(log, settings=parse_assignments(words), **arguments)
    if as_json:
        print_json(found)
        return
    say(f"Estimated {found.measure}: {Interval(found.estimate, found.low, found.high)}.")
    lift = found.lift
    verdict = (
        "It is better." if lift.low > 0 else "It is worse." if lift.high < 0 else "The log cannot tell which is better."
    )
    say(f"The logging policy earned {found.logged}.", f"Lift over that: {lift}. {verdict}", "")
    rows = [
        (
            name.replace("_", " ") + (" (recommended)" if name == found.method else ""),
            *map(number, (one.mean, one.low, one.high)),
        )
        for name, one in found.estimates.items()
    ]
    print_table(["method", "estimate", "low", "high"], rows, left=(0,))
    late = f", and {found.steps_unfinished:,} in episodes too near a run's end" if found.steps_unfinished else ""
    say(
        "",
        f"Effective sample size: {found.effective_sample_size:,.1f} of {found.units:,} {found.unit}s.",
        f"Used {found.steps_used:,} steps. Left out {found.steps_left_out:,} where the behavior policy could not take "
        f"every action that the target takes{late}.",
        *found.notes,
    )
