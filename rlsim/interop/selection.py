"""The transitions that are picked for an export."""

from collections.abc import Iterator

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording
from rlsim.runs.transitions import Transitions


def pick(
    recording: Recording, run: int | None, episode: int | str | None, steps: slice | range | None
) -> dict[int, range]:
    """The steps of each run that has any. Without `run`, the episode or steps are those of every run."""
    runs = recording.pick_runs(run)
    if episode is None:
        picked = {one: rows for one in runs if (rows := recording.pick_steps(steps, one))}
    else:
        picked = {one: recording.pick(one, episode, steps, 0)[1] for one in runs}
    if not picked:
        longest = len(recording.pick_steps(None, run))
        raise InputError(f"There are no such steps to export: there are {longest:,}, numbered from 0.")
    return picked


def _episodes_before(recording: Recording, picked: dict[int, range]) -> Array:
    firsts = np.zeros(recording.runs, np.int64)
    counts = np.zeros(recording.runs, np.int64)
    firsts[list(picked)] = [steps.start for steps in picked.values()]
    if firsts.any():
        for block in recording.episode_blocks(["run", "start", "length"]):
            run, start, length = block.values()
            counts += np.bincount(run[start + length <= firsts[run]], minlength=recording.runs)
    return counts


def numbered_blocks(recording: Recording, picked: dict[int, range]) -> Iterator[tuple[Transitions, Array]]:
    """Flat transitions, run by run in constant memory, with the number of each one's episode."""
    before = _episodes_before(recording, picked)
    for run, steps in picked.items():
        for block in recording.transition_blocks(run, steps):
            ended = block.terminated | block.truncated
            yield block, before[run] + np.cumsum(ended) - ended
            before[run] += ended.sum()
