from pathlib import Path

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("diff")
@click.argument("first", type=options.PATH, metavar="A")
@click.argument("second", type=options.PATH, metavar="B")
@options.plugins
@options.as_json
def command(first: Path, second: Path, plugins: tuple[str, ...], as_json: bool) -> None:
    """Show the settings that differ, and the first step that does.

    Exits with 1 unless the two are the same.
    """
    import attrs

    found = rlsim.diff(first, second, plugins=plugins)
    if as_json:
        print_json({"identical": found.identical, **attrs.asdict(found)})
    else:
        say(found)
    raise SystemExit(0 if found.identical else 1)
