"""The transitions that are picked for an export."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.runs.picking import pick_span
from rlsim.runs.recording import Recording
from rlsim.runs.streaming import of_one_run, transition_blocks, wide_transitions
from rlsim.runs.transitions import Transitions
from rlsim.storage.format import step_bytes

_GROUP_BYTES = 128 << 20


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


def _groups(recording: Recording, picked: dict[int, range]) -> Iterator[tuple[list[int], range]]:
    """Runs that fit in memory together, and the steps that cover theirs. A chunk holds many, and is read whole."""
    most_steps = _GROUP_BYTES // (2 * step_bytes(recording.header))
    group: list[int] = []
    cover = range(0)
    for run, steps in picked.items():
        wider = range(min(cover.start, steps.start), max(cover.stop, steps.stop))
        if group and len(wider) * (run + 1 - group[0]) > most_steps:
            yield group, cover
            group = []
        cover = wider if group else range(steps.start, steps.stop)
        group.append(run)
    yield group, cover


def _numbering(recording: Recording, run: int, finished: Mapping[str, Array]) -> Callable[[Array], Array]:
    """A function from steps of a run to the numbers of their episodes."""
    envs = recording.envs
    length = int(recording.lengths[run])
    starts = recording.episode_spans(run, finished)[0]
    places = starts % envs * length + starts  # in the order of copy, then step
    order = np.argsort(places)
    places = places[order]
    return lambda steps: order[np.searchsorted(places, steps % envs * length + steps, side="right") - 1]


def numbered_blocks(
    recording: Recording, picked: dict[int, range], by_copy: bool = False
) -> Iterator[tuple[Transitions, Array]]:
    """Flat transitions, run by run, with the number of each one's episode.

    `by_copy` gives those of one copy of the environment after another, so that each episode is in one piece.
    """
    envs = recording.envs
    for group, cover in _groups(recording, picked):
        runs = range(group[0], group[-1] + 1)
        episodes = recording.episodes(runs, ["run", "start", "length"])
        order = np.argsort(episodes["run"], kind="stable")
        rows = np.split(order, np.searchsorted(episodes["run"][order], runs[1:]))
        held = [Transitions.joined(list(wide_transitions(recording, runs, cover)))] if len(group) > 1 else None
        for run in group:
            steps = picked[run]
            number = _numbering(
                recording, run, {name: values[rows[run - runs.start]] for name, values in episodes.items()}
            )
            copies = [range(first, steps.stop, envs) for first in steps[: envs // steps.step]] if by_copy else [steps]
            for span in copies:
                for block in of_one_run(held, run, span) if held else transition_blocks(recording, run, span):
                    yield block, number(block.step_numbers)
