import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, say
from rlsim.contract.shell import command_line


@click.command("new")
@click.argument("kind", type=click.Choice(["environment", "policy", "agent"]))
@click.argument("name")
@options.as_json
def command(kind: str, name: str, as_json: bool) -> None:
    """Write a package with a working plugin, in ./rlsim-NAME."""
    package = rlsim.new(kind, name)
    if as_json:
        print_json(package)
        return
    say(f"Wrote {package.folder}. The {kind} is in {package.source}.")
    install = command_line(["pip", "install", "-e", f"./{package.folder}"])
    click.echo(f"\nTry next:\n  {install}\n  rlsim check {name}\n  {package.example}", err=True)
