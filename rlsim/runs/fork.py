"""What if: the same past and the same noise, with other settings or one forced action from some step on."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.engine.shard import StepBlock
from rlsim.engine.simulation import Simulation
from rlsim.engine.trees import is_foreign
from rlsim.loading.plugin_set import assemble, classes_of
from rlsim.loading.settings import route, values_of
from rlsim.loading.values import Count, count, optional_count
from rlsim.runs.continuation import continued
from rlsim.runs.differences import Difference, first_difference
from rlsim.runs.experiment import Experiment, as_action
from rlsim.runs.planning import checked_budget
from rlsim.runs.recorder import OnCommit
from rlsim.runs.recording import Recording, Source
from rlsim.runs.resimulation import resimulation_at
from rlsim.runs.writing import record
from rlsim.storage.disk_space import require_disk
from rlsim.storage.format import STEPS
from rlsim.storage.header import Budget, Fork, jsonable
from rlsim.storage.lock import write_lock

_LOOKED_AT = 100_000  # steps after a fork


def _forked(parent: Experiment, at: int, given: Mapping[str, Any], action: Any, budget: Budget) -> Experiment:
    """The parent's later forks still happen, but for their changes to the settings that are given here."""
    header = parent.header
    if (given and at % header.envs) or any(
        one.step != at for one in header.forks if header.floor(one.step) == header.floor(at)
    ):
        raise InputError(
            f"All {header.envs} environments act together, so only a forced action can begin between them, and only "
            f"one. Fork at {header.floor(at + header.envs):,}{f' or {header.floor(at):,}' if given else ''}."
        )
    changes = route(given, classes_of(parent.refs))
    plugins = assemble(parent.refs, header.settings(at) | changes, trusted=False, envs=header.envs)
    resolved = {
        f"{role}.{name}": value for role in parent.refs for name, value in values_of(getattr(plugins, role)).items()
    }
    if action is not None:
        action = jsonable(as_action(header.problem.actions, action) + getattr(header.problem.actions, "start", 0))
    earlier = header.forks[: parent.fork_index(at)]
    later = [
        attrs.evolve(fork, settings={key: value for key, value in fork.settings.items() if key not in changes})
        for fork in header.forks[len(earlier) :]
    ]
    forks = *earlier, Fork(at, {key: resolved[key] for key in changes}, action), *later
    child = Experiment(attrs.evolve(header, forks=forks, budget=budget), parent.refs)
    child.plugins_at(at)  # refuses settings that change what is recorded
    return child


def _budget(parent: Recording, at: int, steps: int | None, changed: bool) -> Budget:
    if at > parent.steps:
        raise InputError(f"There is no step {at}: {parent.path} has {parent.steps:,} steps.")
    if steps and at > parent.lengths.min():
        raise InputError(f"One run ended at step {parent.lengths.min():,}. With `steps=`, fork no later than that.")
    budget = checked_budget(steps, None, parent.header) if steps else parent.header.budget
    if budget.steps and budget.steps < at + changed:
        raise InputError(f"The fork would end before anything changes. Give `steps=`, the new total, above {at:,}.")
    return budget


def _require_possible(simulation: Simulation, fork: Fork) -> None:
    changes_environment = any(key.startswith("environment.") for key in fork.settings)
    if changes_environment and is_foreign(simulation.shards[0].batched["environment"]):
        raise InputError("This environment was built with its settings, so a fork cannot change them. Start a new run.")
    problem = simulation.plugins.problem
    if fork.action is None or not problem.restricted:
        return
    action = as_action(problem.actions, fork.action).reshape(-1)
    mask = MaskLayout.of(problem.actions)
    for shard in simulation.shards:
        for run, playing in zip(shard.runs, shard.loop.runs.playing, strict=True):
            if playing and not mask.permits(simulation.observed(run, fork.step)[1], action):
                raise InputError(f"Action {fork.action} is not allowed in run {run} at step {fork.step}.")


def fork(
    recording: Source,
    *,
    at: int | str,
    out: str | os.PathLike[str],
    action: Any = None,
    steps: Count = None,
    force: bool = False,
    threads: Count = None,
    plugins: Any = (),
    on_commit: OnCommit | None = None,
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Recording:
    """Keep the steps before `at`, then go on under the same noise with changed settings.

    `action` is forced on every run at that step. `steps` is the fork's total; by default it has its parent's budget.
    """
    parent = Recording(recording, plugins)
    step = count(at, "at", 0)
    changes = {**(settings or {}), **more_settings}
    budget = _budget(parent, step, optional_count(steps, "steps"), changed=bool(changes) or action is not None)
    child = _forked(parent.experiment, step, changes, action, budget)
    with write_lock(Path(out), force, [parent.path, *child.named_files()]) as lock:
        require_disk(child.header, 0, lock.path)
        with continued(parent, child, parent.header.floor(step), lock, optional_count(threads, "threads")) as (
            experiment,
            simulation,
        ):
            _require_possible(simulation, child.header.forks[child.fork_index(step) - 1])
            lock.publish()
            path = record(lock, Path(out), experiment, simulation, on_commit)
    return Recording(path, parent.plugins)


def first_effect(recording: Recording, run: int) -> tuple[Difference | None, int]:
    """Where a run first differs from what it would have been without its last fork, and how far that was looked for."""
    header = recording.header
    start = header.floor(header.forks[-1].step)
    stop = min(int(recording.lengths[run]), header.ceiling(start + _LOOKED_AT))
    parent = Experiment(attrs.evolve(header, forks=header.forks[:-1]), recording.experiment.refs)
    with resimulation_at(recording.reader, parent, start, range(run, run + 1), steps=True) as again:
        while again.simulation.step < stop and again.simulation.playing:
            blocks: list[StepBlock] = []
            again.simulation.advance(stop, blocks.append)
            for block in blocks:
                # A forced action has the probability 1, though it may be the one that would have been taken.
                ours = {name: values[block.rows] for name, values in block.columns.items() if name != "probability"}
                pieces = [piece for _, piece in recording.blocks(ours, run, block.steps)]
                theirs = {name: np.concatenate([piece[name] for piece in pieces]) for name in ours}
                if found := first_difference(STEPS, ours, theirs, block.steps.start, run):
                    return found, stop
    return None, stop
