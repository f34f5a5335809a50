from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.flags import with_flags
from rlsim.cli.output import print_json, say


@click.command("check")
@click.argument("name", metavar="NAME|FILE.py")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--environment", metavar="NAME", help="Try it on this one, not on built-in ones.")
@click.option("--policy", metavar="NAME", help="Try it with this one.")
@click.option("--agent", metavar="NAME", help="Try it with this one.")
@click.option("--steps", metavar="N", default="600", show_default=True, help="Steps in each trial run.")
@click.option("--seed", metavar="N", default="0", show_default=True, help="Of the trial runs.")
@click.option("--interpret", is_flag=True, help="Leave out the comparison with compiled code.")
@options.plugins
@options.as_json
def command(name: str, words: tuple[str, ...], as_json: bool, **arguments: Any) -> None:
    """Test a plugin against the contract.

    Exits with 1 if a check fails.
    """
    from rlsim.loading.values import parse_assignments

    report = rlsim.check(name, settings=parse_assignments(words), **arguments)
    if as_json:
        print_json({"passed": bool(report), "plugins": report.plugins})
    else:
        say(with_flags(report))
    raise SystemExit(0 if report else 1)
