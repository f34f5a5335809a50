"""The `rlsim` command. Each module in `commands` parses, calls the library and prints."""

import gc
import importlib
import logging
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click

from rlsim.cli import streams
from rlsim.cli.flags import with_flags
from rlsim.contract.errors import InputError, Interrupted, RunError, logger


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The stream is looked up each time, as a progress bar redirects it.
        print(with_flags(record.getMessage()), file=sys.stderr, flush=True)


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("commands"))])]

    def get_command(self, context: click.Context, name: str) -> Any:
        known = name in self.list_commands(context)
        return importlib.import_module(f"{__name__}.commands.{name}").command if known else None

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except InputError as error:
            status = 2
            message = f"Error: {error}"
        except RunError as error:
            status = 1
            message = f"Error: {error}"
        except MemoryError as error:
            status = 2
            message = f"Error: This machine has too little memory for that. {error}"
        except KeyboardInterrupt as error:
            status = 130
            message = str(error) if isinstance(error, Interrupted) else "Interrupted."
        click.echo(with_flags(message), err=True)
        raise SystemExit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="rlsim")
def cli() -> None:
    """Run reinforcement-learning experiments, record every step, and go back to any of them.

    Start with: rlsim run cartpole pg
    """


def main() -> None:
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    streams.guard()
    gc.set_threshold(200_000, 20, 50)  # collecting during imports and at exit takes a fifth of a short run
    try:
        cli()
    except SystemExit as end:
        if end.code != 130:
            streams.exit_if_results_were_lost()
        raise
    finally:
        gc.freeze()
