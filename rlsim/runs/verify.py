"""Proves a recording: simulates it again from its seed and compares every value in it."""

import contextlib
from typing import Any

import attrs
import numpy as np

from rlsim.contract.spaces import Array
from rlsim.loading.values import Count, optional_count
from rlsim.runs.differences import Difference, ReplayMismatch, require_equal
from rlsim.runs.evaluation import Evaluator
from rlsim.runs.recording import Recording, Source
from rlsim.runs.resimulation import Resimulation
from rlsim.storage.format import EVALUATIONS, SNAPSHOTS, Table


@attrs.frozen
class VerifyResult:
    """True if every recorded value was repeated. `notes` say how the plugins at hand differ from the recorded ones."""

    steps: int  # over all runs
    episodes: int
    snapshots: int
    difference: Difference | None
    notes: list[str]

    def __bool__(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        counts = f"{self.steps:,} steps, {self.episodes:,} episodes and {self.snapshots:,} snapshots"
        lines = [f"Verified: {counts} repeat exactly."]
        if found := self.difference:
            lines = [f"First difference: {found}.", f"  recorded:  {found.ours}", f"  simulated: {found.theirs}"]
        return "\n".join([*lines, *self.notes])


def _require_row(again: Resimulation, table: Table, index: int, simulated: dict[str, Array]) -> None:
    row = again.reader.read(table, again.reader.declared(table), range(index, index + 1))
    recorded = {name: values[0] for name, values in row.items()}
    step = again.simulation.step
    if (recorded_step := int(recorded.pop("step"))) != step:
        raise ReplayMismatch(Difference(step, 0, table.path("step"), recorded_step, step))
    require_equal(table, recorded, simulated, step)


def _compare_all(again: Resimulation) -> None:
    reader = again.reader
    simulation = again.simulation
    again.start()
    stops = [(step, SNAPSHOTS, index) for index, step in enumerate(reader.snapshot_steps)]
    if every := reader.header.evaluate_every:
        stops += [((index + 1) * every, EVALUATIONS, index) for index in range(reader.counts.steps // every)]
    with contextlib.closing(Evaluator(simulation, np.zeros((0, len(again.runs), 1)))) as evaluator:
        for step, table, index in sorted(stops):
            again.advance_to(min(step, reader.counts.steps))
            _require_row(again, table, index, simulation.snapshot() if table == SNAPSHOTS else evaluator.evaluate())
    again.advance_to(reader.counts.steps)
    again.check_runs()
    again.check_episodes()


def verify(recording: Source, *, threads: Count = None, plugins: Any = ()) -> VerifyResult:
    """Simulate again and compare every recorded value. The result is true if all are the same."""
    recording = Recording(recording, plugins)
    cores = optional_count(threads, "threads")
    again = Resimulation(recording.reader, recording.experiment, range(recording.runs), cores, episodes="all")
    difference = None
    with again.simulation:
        try:
            _compare_all(again)
        except ReplayMismatch as mismatch:
            difference = mismatch.difference
    _, episodes, snapshots = recording.reader.counts
    return VerifyResult(int(recording.lengths.sum()), episodes, snapshots, difference, recording.experiment.changes())
