"""The transitions that are picked for an export."""

from collections.abc import Iterator

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.runs.picking import pick_span
from rlsim.runs.recording import Recording
from rlsim.runs.streaming import transition_blocks
from rlsim.runs.transitions import Transitions


def pick(
    recording: Recording, run: int | None, episode: int | str | None, steps: slice | range | None
) -> dict[int, range]:
    """The steps of each run that has any. Without `run`, the episode or steps are those of every run."""
    runs = recording.pick_runs(run)
    if episode is None:
        picked = {one: rows for one in runs if (rows := recording.pick_steps(steps, one))}
    else:
        picked = {one: pick_span(recording, one, episode, steps, 0)[1] for one in runs}
    if not picked:
        longest = len(recording.pick_steps(None, run))
        raise InputError(f"There are no such steps to export: there are {longest:,}, numbered from 0.")
    return picked


def numbered_blocks(
    recording: Recording, picked: dict[int, range], by_copy: bool = False
) -> Iterator[tuple[Transitions, Array]]:
    """Flat transitions, run by run, with the number of each one's episode.

    `by_copy` gives those of one copy of the environment after another, so that each episode is in one piece.
    """
    envs = recording.envs
    for run, steps in picked.items():
        starts = recording.episode_spans(run)[0]
        length = int(recording.lengths[run])
        places = starts % envs * length + starts  # in the order of copy, then step
        order = np.argsort(places)
        places = places[order]
        copies = [range(first, steps.stop, envs) for first in steps[: envs // steps.step]] if by_copy else [steps]
        for span in copies:
            for block in transition_blocks(recording, run, span):
                numbers = block.step_numbers
                yield block, order[np.searchsorted(places, numbers % envs * length + numbers, side="right") - 1]
