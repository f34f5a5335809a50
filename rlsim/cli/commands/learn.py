from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.overview import print_overview


@click.command("learn", short_help="Train a policy from logged steps.")
@click.argument("log", type=options.PATH)
@click.argument("policy")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--agent", metavar="NAME", help="What learns. By default, the policy names one.")
@click.option("--run", type=int, metavar="R", help="Use only this run of the log.")
@options.step_range
@click.option("--passes", metavar="N", help="How often to go through the log. By default, the agent says.")
@click.option("--seed", default="0", metavar="N", help="For starting weights and minibatches.  [default: 0]")
@click.option("-o", "--out", required=True, type=options.PATH, metavar="FILE", help="The recording that will hold it.")
@click.option("--interpret", is_flag=True, help="Run as plain Python, for debugging.")
@options.force
@options.plugins
@options.as_json
def command(log: Path, policy: str, words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Train a policy from logged steps alone.

    The result serves evaluate --policy, run --from and export. Keep some steps back to judge it on.

    \b
    rlsim learn log.h5 linucb --steps :5000 -o policy.h5
    rlsim evaluate log.h5 --policy policy.h5 --steps 5000:
    """
    from rlsim.loading.values import parse_assignments

    print_overview(rlsim.learn(log, policy, settings=parse_assignments(words), **arguments), as_json)
