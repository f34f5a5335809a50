from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("solve", short_help="Give the exact optimum of a finite problem, or a policy's value.")
@click.argument("environment")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option(
    "--policy", metavar="FILE|NAME", help="Judge this policy, not the best: one that was learned, or a new one."
)
@click.option("--discount", type=float, metavar="G", help="Give the discounted value, without a time limit.")
@options.run
@click.option("--at", metavar="STEP|best", help="With a FILE: its memory before this step, or its best.")
@options.plugins
@options.as_json
def command(environment: str, words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Give the best expected return of an episode within its time limit, exactly.

    KEY=VALUE changes a setting of the environment or the policy.

    \b
    rlsim solve grid map=windy
    rlsim solve gym:Taxi-v4 --policy trained.h5 greedy=true
    """
    from rlsim.loading.values import parse_assignments

    found = rlsim.solve(environment, settings=parse_assignments(words), **arguments)
    if as_json:
        facts = {name: getattr(found, name) for name in ("value", "discount", "time_limit", "policy")}
        print_json(facts | {"states": len(found.states)})
    else:
        say(found)
