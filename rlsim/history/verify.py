"""Proves a recording: simulates it again from its seed and compares every value in it."""

import attrs

from rlsim.history.compare import Departure, Difference, require_equal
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


def verify(history: History, threads: int | None = None) -> Verdict:
    runs, difference = range(history.runs), None
    replay = Replay(history, history.experiment, runs, threads, episodes="all")
    with replay.simulation as simulation:
        try:
            replay.start()
            for index, step in enumerate([*history.read("snapshots/step").tolist(), history.steps]):
                replay.advance_to(min(step, history.steps))
                if step != simulation.step:
                    raise Departure(Difference(simulation.step, 0, "snapshots/step", step, simulation.step))
                if index < history.counts.snapshots:
                    require_equal(read_snapshot(history, index, runs), simulation.snapshot(), step)
            replay.check_runs()
            replay.finish()
        except Departure as departure:
            difference = departure.difference
    return Verdict(int(history.lengths.sum()), *history.counts[1:], difference, history.experiment.changes())
