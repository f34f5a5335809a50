"""How two recordings differ: in what was asked for, and in the first step at which they part."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.loading.values import as_typed
from rlsim.runs.differences import Difference, earliest, first_difference, first_episode_difference
from rlsim.runs.recording import Recording, Source
from rlsim.storage.episodes import EpisodeCursor
from rlsim.storage.format import STEPS, TOTALS, summary_rows, summary_step
from rlsim.storage.header import Header, jsonable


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
        extent = f"{self.steps:,} steps of {self.runs:,} run{'s' if self.runs > 1 else ''}"
        shared = f"all {extent}" if self.same_size else f"the {extent} that both have"
        return "\n".join([*lines, f"The {self.compared} are identical in {shared}."])


def _asked(header: Header) -> dict[str, Any]:
    versions = {f"{role} version": plugin.version for role, plugin in header.plugins.items()}
    return jsonable(header.budget) | header.identity() | versions | header.sources()  # type: ignore[no-any-return]


def _paired(
    recordings: tuple[Recording, Recording], names: list[str], steps: int
) -> Iterator[tuple[int, list[dict[str, Array]]]]:
    """Equally long blocks of both files, which are cut in different places."""
    sources = [recording.blocks(names, steps=range(steps)) for recording in recordings]
    waiting: list[dict[str, Array]] = [{}, {}]
    step = 0
    while step < steps:
        for side, source in enumerate(sources):
            if not len(waiting[side].get("reward", ())):
                waiting[side] = next(source)[1]
        rows = min(len(block["reward"]) for block in waiting)
        yield step, [{name: values[:rows] for name, values in block.items()} for block in waiting]
        waiting = [{name: values[rows:] for name, values in block.items()} for block in waiting]
        step += rows


def _in_steps(first: Recording, second: Recording, lengths: Array) -> Difference | None:
    names = [name for name in first.names if name in second.names]
    for step, blocks in _paired((first, second), names, int(lengths.max())):
        ours, theirs = ({name: values[:, : len(lengths)] for name, values in block.items()} for block in blocks)
        within = np.arange(step, step + len(ours["reward"]))[:, None] < lengths
        if found := first_difference(STEPS, ours, theirs, step, 0, within):
            return found
    return None


def _in_summaries(first: Recording, second: Recording, lengths: Array) -> Difference | None:
    readers = first.reader, second.reader
    runs = range(len(lengths))
    steps = int(lengths.min())
    names = [name for name in readers[0].declared(TOTALS) if name in readers[1].declared(TOTALS) and name != "step"]
    ours, theirs = (reader.read(TOTALS, names, range(summary_rows(first.header, steps)), runs) for reader in readers)
    if in_totals := first_difference(TOTALS, ours, theirs, 0, 0):
        in_totals = attrs.evolve(in_totals, step=summary_step(first.header, in_totals.step) - 1)
    cursors = [EpisodeCursor(reader, 0, runs) for reader in readers]
    stride = max(1, 1_000_000 // len(runs))
    for stop in range(stride, steps + stride, stride):
        ours, theirs = (cursor.until(min(stop, steps)) for cursor in cursors)
        if in_episodes := first_episode_difference(ours, theirs, first.header.envs):
            return earliest([in_totals, in_episodes])
    return in_totals


def _has_steps(recording: Recording) -> bool:
    try:
        return recording.keeps_steps or not recording.experiment.changes()
    except InputError:
        return False


def diff(first: Source, second: Source, *, plugins: Any = ()) -> Diff:
    """The settings that differ, and the first step that does."""
    first, second = Recording(first, plugins), Recording(second, plugins)
    ours, theirs = _asked(first.header), _asked(second.header)
    of_other_plugins = tuple(f"{role} " for role in first.header.plugins if ours[role] != theirs.get(role))
    settings = {
        key: (ours.get(key), theirs.get(key))
        for key in ours | theirs
        if ours.get(key) != theirs.get(key) and not key.startswith(of_other_plugins)
    }
    runs = min(first.runs, second.runs)
    lengths = np.minimum(first.lengths[:runs], second.lengths[:runs])
    size = int(lengths.max()), runs, np.array_equal(first.lengths, second.lengths)
    if _has_steps(first) and _has_steps(second):
        return Diff(settings, _in_steps(first, second, lengths), *size, "steps")
    return Diff(settings, _in_summaries(first, second, lengths), *size, "totals and episodes")
