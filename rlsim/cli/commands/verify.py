from pathlib import Path
from typing import Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say


@click.command("verify")
@options.file
@options.threads
@options.plugins
@options.as_json
def command(file: Path, as_json: bool, **arguments: Any) -> None:
    """Simulate again and compare every recorded value.

    Exits with 1 if any differs.
    """
    import attrs

    verdict = rlsim.verify(file, **arguments)
    if as_json:
        print_json({"verified": bool(verdict), **attrs.asdict(verdict)})
    else:
        say(verdict)
    raise SystemExit(0 if verdict else 1)
