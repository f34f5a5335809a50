"""How two recordings differ: in what was asked for, and in the first step at which they part."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.experiment.values import as_typed
from rlsim.history.compare import Difference, earliest, first_difference, first_episode_difference
from rlsim.history.episodes import EpisodeCursor
from rlsim.history.history import History
from rlsim.recording.format import MARKS
from rlsim.recording.header import Header, jsonable


@attrs.frozen
class Diff:
    """`settings` maps each one that differs to its two values. `steps` and `runs` are those that both files have."""

    settings: dict[str, tuple[Any, Any]]
    difference: Difference | None
    steps: int
    runs: int
    same_size: bool
    compared: str  # "steps", or "totals and episodes" where steps are neither kept nor can be simulated

    @property
    def identical(self) -> bool:
        return not self.settings and self.difference is None and self.same_size

    def __str__(self) -> str:
        lines = [f"{key}: {as_typed(ours)} → {as_typed(theirs)}" for key, (ours, theirs) in self.settings.items()]
        lines = lines or ["The settings are the same."]
        if found := self.difference:
            return "\n".join([*lines, f"They part at {found}: {found.ours} → {found.theirs}"])
        extent = f"{self.steps:,} steps of {self.runs:,} run{'s' * (self.runs > 1)}"
        shared = f"all {extent}" if self.same_size else f"the {extent} that both have"
        return "\n".join([*lines, f"The {self.compared} are identical in {shared}."])


def _asked(header: Header) -> dict[str, Any]:
    """What decides the values. A fork that changes nothing does not."""
    forks = [jsonable(fork) for fork in header.forks if fork.settings or fork.action is not None]
    asked = {
        "seed": header.seed,
        "runs": header.runs,
        **jsonable(header.budget),
        "from": header.origin,
        "forks": forks or None,
    }
    for role, stamp in header.stamps.items():
        asked |= {role: stamp.name, f"{role} version": stamp.version, f"{role} source": stamp.source}
    return asked | header.settings()


def _paired(
    files: tuple[History, History], names: list[str], steps: int
) -> Iterator[tuple[int, list[dict[str, Array]]]]:
    """Equally long blocks of both files, which are cut in different places."""
    sources = [file.blocks(names, steps=range(steps)) for file in files]
    held: list[dict[str, Array]] = [{}, {}]
    at = 0
    while at < steps:
        held = [
            block if len(block.get("reward", ())) else next(source)[1]
            for block, source in zip(held, sources, strict=True)
        ]
        rows = min(len(block["reward"]) for block in held)
        yield at, [{name: values[:rows] for name, values in block.items()} for block in held]
        held, at = [{name: values[rows:] for name, values in block.items()} for block in held], at + rows


def _in_steps(first: History, second: History, lengths: Array) -> Difference | None:
    names, runs = [name for name in first.names if name in second.names], len(lengths)
    for at, blocks in _paired((first, second), names, int(lengths.max())):
        ours, theirs = ({f"steps/{name}": values[:, :runs] for name, values in block.items()} for block in blocks)
        within = np.arange(at, at + len(ours["steps/reward"]))[:, None] < lengths
        if found := first_difference(ours, theirs, at, 0, within):
            return found
    return None


def _in_summaries(first: History, second: History, lengths: Array) -> Difference | None:
    runs, steps, found = range(len(lengths)), int(lengths.min()), []
    paths = [path for path in first.below("totals") if path in second.columns and path != "totals/step"]
    marks = range(int(np.searchsorted(MARKS[:1000], steps, side="right")))
    if total := first_difference(first.read_many(paths, marks, runs), second.read_many(paths, marks, runs), 0, 0):
        found.append(attrs.evolve(total, step=MARKS[total.step] - 1))
    cursors = [EpisodeCursor(file, 0, runs) for file in (first, second)]
    stride = max(1, 1_000_000 // len(runs))
    for stop in range(stride, steps + stride, stride):
        if episode := first_episode_difference(*(cursor.until(min(stop, steps)) for cursor in cursors)):
            return earliest([*found, episode])
    return earliest(found)


def _has_steps(history: History) -> bool:
    try:
        return history.header.keep == "steps" or not history.experiment.changes()
    except InputError:
        return False


def diff(first: History, second: History) -> Diff:
    ours, theirs = _asked(first.header), _asked(second.header)
    other_plugins = tuple(role for role in first.header.stamps if ours[role] != theirs.get(role))
    settings = {
        key: (ours.get(key), theirs.get(key))
        for key in {**ours, **theirs}
        if ours.get(key) != theirs.get(key) and not key.startswith(tuple(f"{role} " for role in other_plugins))
    }
    runs = min(first.runs, second.runs)
    lengths, stepwise = (
        np.minimum(first.lengths[:runs], second.lengths[:runs]),
        _has_steps(first) and _has_steps(second),
    )
    difference = (_in_steps if stepwise else _in_summaries)(first, second, lengths)
    same_size = np.array_equal(first.lengths, second.lengths)
    return Diff(
        settings, difference, int(lengths.max()), runs, same_size, "steps" if stepwise else "totals and episodes"
    )
