"""Proves a recording: simulates it again from its seed and compares every value in it."""

from typing import Any

import attrs

from rlsim.loading.values import Count, optional_count
from rlsim.runs.differences import Difference, ReplayMismatch, require_equal
from rlsim.runs.recording import Recording, Source
from rlsim.runs.resimulation import Resimulation
from rlsim.storage.format import SNAPSHOTS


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


def _compare_all(again: Resimulation) -> None:
    reader = again.reader
    simulation = again.simulation
    again.start()
    for index, step in enumerate(reader.snapshot_steps):
        again.advance_to(min(step, reader.counts.steps))
        if step != simulation.step:
            raise ReplayMismatch(Difference(simulation.step, 0, SNAPSHOTS.path("step"), step, simulation.step))
        require_equal(SNAPSHOTS, reader.snapshot(index, again.runs), simulation.snapshot(), step)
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
