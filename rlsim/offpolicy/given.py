"""The user's own number for each step and action of a log: a target's probabilities, or predicted rewards."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.names import category, column_name
from rlsim.contract.spaces import Array, Discrete
from rlsim.runs.recording import Recording

_SUM_ERROR = 0.005  # allows for probabilities that were rounded


def is_table(given: Any) -> bool:
    if isinstance(given, str | os.PathLike):
        return Path(given).suffix.lower() in (".csv", ".tsv", ".parquet", ".pq")
    return isinstance(given, np.ndarray | list | dict) or hasattr(given, "__arrow_c_stream__")


def _columns(names: list[str], labels: list[str]) -> list[list[str]]:
    """Each set of columns that are called after the actions, with the same text before each."""
    prefixes = [name.removesuffix(labels[0]) for name in names if name.endswith(labels[0])]
    sets = [[prefix + label for label in labels] for prefix in prefixes]
    return [columns for columns in sets if set(columns) <= set(names)]


def _from_table(given: Any, space: Discrete, what: str, choices: bool) -> tuple[Array, Array]:
    """Its numbers, and the number of each row."""
    from rlsim.tables import TableReader, action_numbers

    labels = [column_name(category(space.label(action))) for action in range(space.count)]
    table = TableReader(given, [[f"*{label}" for label in labels[:20]]])
    if len(found := _columns(table.names, labels)) == 1:
        rows, columns, _ = table.read_all(table.pick(found[0]))
        return np.column_stack([columns[name] for name in found[0]]), rows
    if choices and len(table.names) == 1:
        rows, columns, _ = table.read_all([], choice=table.names[0])
        chosen = action_numbers(table, table.names[0], space)[columns[table.names[0]]]
        return (chosen[:, None] == np.arange(space.count)).astype(float), rows
    alone = " Or give it a single column, of the action that the target takes." * choices
    raise InputError(
        f"{table.name} needs one set of columns of {what}, and has {len(found)}. Call each after its action, as in "
        f"{', '.join(labels[:3])}, or put the same text before each.{alone}"
    )


def _numbers(given: Any, log: Recording, steps: range, what: str, choices: bool = False) -> tuple[Array, Array]:
    space = log.problem.actions
    if not isinstance(space, Discrete) or log.runs > 1:
        raise InputError(f"A table of {what} needs a log with one run and Discrete actions.")
    if isinstance(given, np.ndarray | list):
        values = np.array(given, float)
        rows = np.arange(len(values))
        if values.shape[1:] != (space.count,) or not np.isfinite(values).all():
            raise InputError(f"The {what} must be finite, with a row for each step and {space.count:,} columns.")
    else:
        values, rows = _from_table(given, space, what, choices)
    if len(values) not in (log.steps, len(steps)):
        raise InputError(f"There are {len(values):,} rows of {what}, and {log.path} has {log.steps:,} steps.")
    return values, rows


def _by_step(values: Array, log: Recording, steps: range) -> Array:
    """They may be only those of the steps that are picked."""
    return values if len(values) == log.steps else np.pad(values, [(steps.start, 0), (0, 0)])


def given_predictions(given: Any, log: Recording, steps: range) -> Array:
    if not log.problem.bandit:
        raise InputError("`predictions=` are of single rewards, so they serve only a log whose steps stand alone.")
    return _by_step(_numbers(given, log, steps, "predicted rewards")[0], log, steps)


def given_probabilities(given: Any, log: Recording, steps: range) -> Array:
    values, rows = _numbers(given, log, steps, "the target's probabilities", choices=True)
    totals = values.sum(axis=1)
    for at in np.flatnonzero((values < 0).any(axis=1) | (np.abs(totals - 1) > _SUM_ERROR))[:1]:
        raise InputError(
            f"In row {rows[at]:,}, the target's probabilities add up to {totals[at]:g}, and the least is "
            f"{values[at].min():g}. They must add up to 1, and none can be negative."
        )
    return _by_step(values / totals[:, None], log, steps)
