"""What a recording's plugins held at some step: from a snapshot, or by simulating again."""

import copy
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.loading.values import integer
from rlsim.storage.format import EVALUATIONS, SNAPSHOTS, Dataset

if TYPE_CHECKING:
    from rlsim.runs.recording import Recording

At: TypeAlias = int | Literal["best"] | None  # before a step, at the best evaluation, or at the end


def memory_fields(recording: "Recording") -> dict[str, Dataset]:
    return {name.partition("/")[2]: one for name, one in recording.reader.declared(SNAPSHOTS, "policy").items()}


def has_learned(recording: "Recording") -> bool:
    """Whether its policy's memory changed as it went, or may have."""
    if recording.reader.snapshot_steps[-1:] != [recording.steps] or not memory_fields(recording):
        return bool(memory_fields(recording))
    first, last = (
        recording.reader.snapshot(at, range(1), "policy") for at in (0, recording.reader.counts.snapshots - 1)
    )
    return any(first[name].tobytes() != last[name].tobytes() for name in first)


def settings_at(recording: "Recording", at: At) -> dict[str, Any]:
    """Runs are at their best at different steps, so that has the settings of the last."""
    return recording.header.settings(at if isinstance(at, int) else recording.steps)


def _best_memory(recording: "Recording", runs: range) -> dict[str, Array]:
    best = recording.best_evaluations()[runs.start : runs.stop]
    memory = recording.reader.snapshot(0, runs, "policy")
    for index in np.unique(best).tolist():
        for name, rows in recording.reader.read(EVALUATIONS, memory, range(index, index + 1), runs).items():
            memory[name][best == index] = rows[0, best == index]
    return memory


def saved_memory(recording: "Recording", at: At, runs: range) -> dict[str, Array]:
    """The policy's part of a snapshot."""
    if at == "best":
        return _best_memory(recording, runs)
    step = recording.steps if at is None else at
    if step > recording.steps:
        raise InputError(f"There is no step {step}: {recording.path} has {recording.steps:,} steps.")
    index, taken = recording.reader.snapshot_before(step)
    if taken == recording.header.floor(step):
        return recording.reader.snapshot(index, runs, "policy")
    from rlsim.runs.resimulation import resimulation_at

    with resimulation_at(recording.reader, recording.experiment, step, runs) as again:
        return again.simulation.memories() if "policy" in again.simulation.saveable else {}


def held_at(recording: "Recording", role: str, step: int | None, run: int) -> Any:
    from rlsim.runs.resimulation import resimulation_at

    runs = recording.pick_runs(run)
    length = int(recording.lengths[runs.start])
    step = length if step is None else integer(step, "step")
    if not 0 <= step <= length:
        raise InputError(f"There is no step {step}: run {runs.start} has {length:,} steps, numbered from 0.")
    if (
        role == "policy"
        and memory_fields(recording)
        and recording.header.floor(step) in recording.reader.snapshot_steps
    ):
        return recording.policy(runs.start, step).memory
    with resimulation_at(recording.reader, recording.experiment, step, runs) as again:
        held = again.simulation.held(role, runs.start, step)
        return copy.deepcopy(held) if role in again.simulation.saveable else held
