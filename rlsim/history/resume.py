"""Continues a recording to the result that an uninterrupted run would have had."""

import threading
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError, log
from rlsim.engine.recorder import OnCommit, Recorder
from rlsim.history.continuation import continued, require_steps_follow
from rlsim.history.history import History, history_of
from rlsim.history.launch import checked_budget
from rlsim.history.write import record, require_disk
from rlsim.recording.claim import claim
from rlsim.recording.header import Budget
from rlsim.recording.writer import Writer


def _episodes_begun(history: History) -> int:
    """The most episodes that any run has started to play."""
    table = history.episodes(names=["run", "length"])
    finished = np.bincount(table["run"], minlength=history.runs)
    return int((finished + (np.bincount(table["run"], table["length"], history.runs) < history.lengths)).max())


def _new_budget(history: History, steps: int | None, episodes: int | None) -> Budget:
    if not steps and not episodes:
        return history.header.budget
    budget = checked_budget(steps, episodes, history.header)
    done, unit = (history.steps, "steps") if steps else (_episodes_begun(history), "episodes")
    if (steps or episodes or 0) < done:
        raise InputError(
            f"{history.path} already has {done:,} {unit}, and --{unit} is the new total. Give a larger one."
        )
    return budget


def resume(
    given: Any, plugins: Any, steps: int | None, episodes: int | None, threads: int | None, on_commit: OnCommit | None
) -> Path:
    """Returns the file's name."""
    with claim(history_of(given, plugins).path, replace=True) as held:
        history = history_of(given, plugins)  # as it stands now that nothing else can write it
        before, header = history.experiment, attrs.evolve(history.header, budget=_new_budget(history, steps, episodes))
        if header == history.header and history.complete and not history.unclosed:
            log.info(
                "%s already has its %s. Give a larger --steps or --episodes to go on.", history.path, header.budget
            )
            return history.path
        require_disk(header, history.steps, held.path)
        # Under a new budget, a run that had ended has steps to fill in beside those that the others already have.
        cut = history.steps if header == history.header else int(history.lengths.min())
        if cut < history.steps:
            require_steps_follow(history, threads)
        with continued(history, attrs.evolve(before, header=header), cut, held, threads) as simulation:
            if cut < history.steps:  # the copy takes the file's place only once it holds no less
                with Writer(held.draft, simulation.experiment.header) as writer:
                    Recorder(simulation, writer, on_commit).record(threading.Event(), history.steps, snapshot=False)
            if held.draft.exists():
                held.publish()
            return record(held, history.path, simulation, on_commit)
