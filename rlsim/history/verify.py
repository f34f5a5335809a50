"""Proves a recording: simulates it again from its seed and compares every value in it."""

from collections.abc import Mapping

import attrs

from rlsim.contract.spaces import Array
from rlsim.history.compare import Departure, Difference, first_difference
from rlsim.history.history import History
from rlsim.history.rebuild import Replay, read_snapshot


@attrs.frozen
class Verdict:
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


def _require_equal(recorded: Mapping[str, Array], simulated: Mapping[str, Array], step: int) -> None:
    for path in sorted(recorded.keys() ^ simulated.keys()):
        raise Departure(
            Difference(step, 0, path, *("present" if path in side else "absent" for side in (recorded, simulated)))
        )
    rows = [{path: values[None] for path, values in side.items()} for side in (recorded, simulated)]
    if found := first_difference(rows[0], rows[1], step, 0):
        raise Departure(found)


def verify(history: History, threads: int | None = None) -> Verdict:
    runs, difference = range(history.runs), None
    replay = Replay(history, history.experiment, runs, threads, thorough=True)
    with replay.simulation as simulation:
        try:
            replay.start()
            for index, step in enumerate([*history.read("snapshots/step").tolist(), history.steps]):
                while simulation.step < min(step, history.steps):
                    replay.advance(min(step, history.steps))
                if step != simulation.step:
                    raise Departure(Difference(simulation.step, 0, "snapshots/step", step, simulation.step))
                if index < history.counts.snapshots:
                    _require_equal(read_snapshot(history, index, runs), simulation.snapshot(), step)
            _require_equal(history.read_many(history.below("runs")), simulation.runs_table(), history.steps)
            replay.finish()
        except Departure as departure:
            difference = departure.difference
    return Verdict(int(history.lengths.sum()), *history.counts[1:], difference, history.experiment.changes())
