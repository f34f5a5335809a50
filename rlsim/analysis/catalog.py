"""The recordings in a folder, with what sets each apart and how it did. Nothing here needs a plugin."""

import collections
import contextlib
import functools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.analysis.returns import WINDOW, final_returns
from rlsim.analysis.summary import Summary, reward_rates, summarize
from rlsim.contract.errors import InputError, unknown
from rlsim.loading.values import as_typed, convert
from rlsim.runs.processes import mapper
from rlsim.runs.recording import Recording, Source

_FILES_A_WORKER = 300  # that make it worth starting one


@attrs.frozen
class Listed:
    """`settings` are those in which the listed recordings differ. A file that cannot be read has an `error`."""

    file: Path
    state: str  # complete, stopped, live, killed or damaged
    settings: dict[str, Any] = attrs.field(factory=dict)
    steps: int = 0  # of the longest run
    result: float = math.nan  # the mean over runs
    measure: str = ""
    error: str | None = None


def _facts(recording: Recording) -> dict[str, Any]:
    header = recording.header
    plugins = {role: plugin.name for role, plugin in header.plugins.items()}
    return plugins | {"seed": header.seed, "runs": header.runs, "envs": header.envs} | header.settings()


def _result(recording: Recording) -> tuple[float, str]:
    """As `info` gives it for that file."""
    if recording.episode_count:
        return float(np.nanmean(final_returns(recording))), f"mean return over the last {WINDOW} episodes"
    rates = reward_rates(recording)
    return (float(rates.mean()), "mean reward a step") if len(rates) else (math.nan, "")


def _named(key: str, facts: Mapping[str, Any]) -> list[str]:
    key = f"environment{key[3:]}" if key.partition(".")[0] == "env" else key
    return [key] if key in facts else [name for name in facts if name.partition(".")[2] == key]


def _equals(value: Any, wanted: Any) -> bool:
    if type(value) in (int, float):
        with contextlib.suppress(ValueError):
            return bool(value == convert(wanted, type(value)))
    return as_typed(wanted) in (as_typed(value), as_typed(value).removeprefix("[").removesuffix("]"))


def _matches(facts: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(any(_equals(facts[name], value) for name in _named(key, facts)) for key, value in wanted.items())


def _row(wanted: Mapping[str, Any], file: Path) -> Listed:
    """With all its settings. One that is not wanted has no state."""
    try:
        recording = Recording(file, thorough=False)
    except InputError as error:
        return _damaged(file, error)
    if not _matches(facts := _facts(recording), wanted):
        return Listed(file, "", facts)
    try:
        return Listed(file, recording.condition, facts, recording.steps, *_result(recording))
    except InputError as error:
        return _damaged(file, error)


def _damaged(file: Path, error: InputError) -> Listed:
    return Listed(file, "damaged", error=re.sub(f"^.*{re.escape(file.name)} ", "It ", str(error)))


def _rows(files: list[Path], wanted: Mapping[str, Any]) -> list[Listed]:
    with mapper(len(files) // _FILES_A_WORKER, chunksize=50) as mapped:
        return list(mapped(functools.partial(_row, wanted), files))


def _differing(rows: list[Listed]) -> dict[str, str]:
    """Their keys, each with its shortest name. A setting only counts among those that have its plugin."""
    values = collections.defaultdict(set)
    for row in rows:
        for key, value in row.settings.items():
            values[key, row.settings.get(key.rpartition(".")[0])].add(repr(value))
    keys = list(dict.fromkeys(key for (key, _), seen in values.items() if len(seen) > 1))
    short = [key.rpartition(".")[2] for key in keys]
    return {key: name if short.count(name) == 1 else key for key, name in zip(keys, short, strict=True)}


def catalog(folder: Path, wanted: Mapping[str, Any]) -> list[Listed]:
    files = sorted(path for path in folder.rglob("*.h5") if not path.name.startswith(".") and not path.is_dir())
    if not files:
        raise InputError(f"{folder} holds no recordings (*.h5). Name a file, or a folder that does.")
    rows = _rows(files, wanted)
    known = {key: None for row in rows for key in row.settings}
    for key in wanted:
        if known and not _named(key, known):
            raise unknown("setting", key, {name.rpartition(".")[2] for name in known})
    rows = [row for row in rows if row.state]
    names = _differing(rows)
    return [
        attrs.evolve(row, settings={name: row.settings[key] for key, name in names.items() if key in row.settings})
        for row in rows
    ]


def info(path: Source, settings: Mapping[str, Any] | None = None, **more_settings: Any) -> Summary | list[Listed]:
    """What a recording's agent learned. For a folder, a row for each recording that has these settings."""
    wanted = {**(settings or {}), **more_settings}
    if Path(path).is_dir():
        return catalog(Path(path), wanted)
    if wanted:
        raise InputError(f"Settings pick among the recordings of a folder, and {path} is not one.")
    return summarize(Recording(path))
