"""Results go to stdout, as text or JSON. Everything else goes to stderr."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import click

from rlsim.cli.streams import exit_if_results_were_lost
from rlsim.contract.shell import command_line


def _strict(value: Any) -> Any:
    """The value in strict JSON's terms, where NaN and infinities are null."""
    if hasattr(value, "__attrs_attrs__"):
        value = {field.name: getattr(value, field.name) for field in value.__attrs_attrs__}
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(member) for key, member in value.items()}
    if isinstance(value, list | tuple | range):
        return [_strict(member) for member in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    click.echo(json.dumps(_strict(value), default=str, ensure_ascii=True))


def printable(text: object) -> str:
    """Text from a recording must not steer the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in str(text))


def say(*lines: object) -> None:
    click.echo("\n".join(map(printable, lines)))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = ()) -> None:
    """Columns are aligned to the right, but for those listed in `left`. No cell is ever cut short."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in (heads, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    justify = [str.ljust if index in left else str.rjust for index in range(len(widths))]
    lines = (
        "  ".join(fit(cell, width) for fit, cell, width in zip(justify, row, widths, strict=True)) for row in cells
    )
    click.echo("\n".join(line.rstrip() for line in lines))
    exit_if_results_were_lost()  # a table may be the first of very many


def number(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def suggest(*commands: Sequence[object]) -> None:
    lines = (f"  {command_line(['rlsim', *words])}" for words in commands)
    click.echo("\n".join(["", "Try next:", *lines]), err=True)
