"""Continues a recording to the result that an uninterrupted run would have had."""

import threading
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract.errors import InputError, logger
from rlsim.loading.values import Count, optional_count
from rlsim.runs.continuation import continued, require_steps_follow
from rlsim.runs.planning import checked_budget
from rlsim.runs.recorder import OnCommit, Recorder
from rlsim.runs.recording import Recording, Source
from rlsim.runs.writing import record
from rlsim.storage.disk_space import require_disk
from rlsim.storage.header import Budget
from rlsim.storage.lock import WriteLock, write_lock
from rlsim.storage.writer import Writer


def _episodes_begun(recording: Recording) -> int:
    """The most episodes that any run has started to play."""
    table = recording.episodes(names=["run", "length"])
    finished = np.bincount(table["run"], minlength=recording.runs)
    return int((finished + (np.bincount(table["run"], table["length"], recording.runs) < recording.lengths)).max())


def _new_budget(recording: Recording, steps: int | None, episodes: int | None) -> Budget:
    if not steps and not episodes:
        return recording.header.budget
    budget = checked_budget(steps, episodes, recording.header)
    finished, unit = (recording.steps, "steps") if steps else (_episodes_begun(recording), "episodes")
    if (budget.steps or episodes or 0) < finished:
        raise InputError(
            f"{recording.path} already has {finished:,} {unit}, and `{unit}=` is the new total. Give a larger one."
        )
    return budget


def _resume(
    recording: Recording, budget: Budget, lock: WriteLock, threads: int | None, on_commit: OnCommit | None
) -> Path:
    successor = recording.experiment.with_header(budget=budget)
    same_budget = budget == recording.header.budget
    if same_budget and recording.complete and not recording.reader.unclosed:
        logger.info("%s already has its %s. Give a larger `steps=` or `episodes=` to go on.", recording.path, budget)
        return recording.path
    require_disk(successor.header, recording.steps, lock.path)
    # Under a new budget, a run that had ended has steps to fill in beside those that the others already have.
    cut = recording.steps if same_budget else int(recording.lengths.min())
    if cut < recording.steps:
        require_steps_follow(recording, threads)
    with continued(recording, successor, cut, lock, threads) as (experiment, simulation):
        if cut < recording.steps:  # the copy takes the file's place only once it holds no less
            with Writer(lock.draft, experiment.header) as writer:
                Recorder(simulation, writer, on_commit).record(threading.Event(), recording.steps, snapshot=False)
        if lock.draft.exists():
            lock.publish()
        return record(lock, recording.path, experiment, simulation, on_commit)


def resume(
    recording: Source,
    *,
    steps: Count = None,
    episodes: Count = None,
    threads: Count = None,
    plugins: Any = (),
    on_commit: OnCommit | None = None,
) -> Recording:
    """Finish a recording's budget, or go on to a new total. The result is that of one uninterrupted run."""
    recording = Recording(recording, plugins)
    wanted = optional_count(steps, "steps"), optional_count(episodes, "episodes")
    with write_lock(recording.path, replace=True) as lock:
        recording = Recording(recording)  # as it stands now that nothing else can write it
        path = _resume(recording, _new_budget(recording, *wanted), lock, optional_count(threads, "threads"), on_commit)
    return Recording(path, recording.plugins)
