"""Streams a simulation into a recording until its budget is spent or a signal arrives."""

import bisect
import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import attrs
import numpy as np

from rlsim.contract.spaces import Array
from rlsim.engine import outfit
from rlsim.engine.simulation import Abandoned, Simulation, merge_episodes
from rlsim.engine.team import Sheet
from rlsim.recording.format import MARKS, Column
from rlsim.recording.header import Header
from rlsim.recording.writer import Writer

# Seconds between commits. One in the middle of a band costs a raw copy of it, so that kind waits longer.
_COMMIT_AT_BAND_END, _COMMIT_ANYWHERE = 0.2, 0.55
_SNAPSHOT_SHARE = 0.1  # of the rest of the file


@attrs.frozen
class Commit:
    """What `on_commit` is told. Steps count per run; the other numbers are over all runs."""

    header: Header
    steps: int
    played: int
    episodes: int
    total_reward: float
    ended_reward: float  # of the finished episodes

    @property
    def fraction(self) -> float:
        """How much of the budget is spent."""
        budget = self.header.budget
        return (
            self.episodes / (budget.episodes * self.header.runs)
            if budget.episodes
            else self.steps / (budget.steps or 1)
        )


OnCommit: TypeAlias = Callable[[Commit], object]


@contextlib.contextmanager
def deferring_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set the event instead of striking in the middle of a write."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    wanted = [number for number in numbers if signal.getsignal(number) is not None]
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def plugin_columns(simulation: Simulation) -> list[Column]:
    """The datasets that depend on the plugins."""
    reports = outfit.reports(simulation.cast).items()
    return [
        *(
            Column(f"episodes/learning/{name}", "f8", f"the {role}'s number as the episode ended")
            for name, role in reports
        ),
        *(
            Column(path, values.dtype, f"{path.split('/')[1]}'s field", values.shape[1:])
            for path, values in simulation.snapshot().items()
        ),
    ]


def next_mark(step: int) -> int:
    return MARKS[bisect.bisect_right(MARKS, step)]


class Recorder:
    """The simulation must stand at the writer's last committed step."""

    def __init__(self, simulation: Simulation, writer: Writer, on_commit: OnCommit | None = None) -> None:
        self.simulation, self.writer, self.on_commit = simulation, writer, on_commit
        self.header = simulation.experiment.header
        taken = writer.streams["snapshots/step"]
        self._snapshot_step = int(taken.read(range(taken.rows - 1, taken.rows))[0]) if taken.rows else -1
        self._snapshot_bytes = sum(
            one.row_bytes for path, one in writer.streams.items() if path.startswith("snapshots/")
        )
        self._size_at_snapshot, self._committed_at = self._useful_bytes(), time.monotonic()

    def _useful_bytes(self) -> int:
        return self.writer.size - self.writer.abandoned

    def _write(self, sheet: Sheet, final: bool) -> None:
        for path, band in sheet.columns.items():
            self.writer.streams[path].put(sheet.top, band, sheet.steps.stop - sheet.top, final, sheet.runs.start)

    def _write_if_full(self, sheet: Sheet) -> None:
        if sheet.steps.stop - sheet.top == self.simulation.height:
            self._write(sheet, final=True)

    def snapshot(self) -> None:
        simulation = self.simulation
        if simulation.step > self._snapshot_step:
            rows = {path: values[None] for path, values in simulation.snapshot().items()}
            self.writer.append({"snapshots/step": np.array([simulation.step]), **rows})
            self._snapshot_step, self._size_at_snapshot = simulation.step, self._useful_bytes()

    def commit(self, final: bool, snapshot: bool = True) -> None:
        simulation = self.simulation
        if (final and snapshot) or self._snapshot_bytes < _SNAPSHOT_SHARE * 0.9 * (
            self._useful_bytes() - self._size_at_snapshot
        ):
            self.snapshot()
        for sheet in simulation.sheets():
            self._write(sheet, final)
        runs = simulation.runs_table()
        self.writer.commit(simulation.step, runs, final)
        self._committed_at = time.monotonic()
        self._tell(runs)

    def _tell(self, runs: Mapping[str, Array]) -> None:
        simulation = self.simulation
        if self.on_commit:
            total = float(runs["runs/total_reward"].sum())
            unfinished = sum(float(team.tile.episode_reward.sum()) for team in simulation.teams)
            played, episodes = int(runs["runs/length"].sum()), self.writer.counts.episodes
            self.on_commit(Commit(self.header, simulation.step, played, episodes, total, total - unfinished))

    def record(self, stop: threading.Event, until: int | None = None, snapshot: bool = True) -> bool:
        """Returns whether it got to the end of the budget, or to step `until`, rather than being stopped."""
        simulation, every, summary = self.simulation, self.header.snapshot_every, self.header.keep == "summary"
        end = min(self.header.budget.steps or outfit.NEVER, outfit.NEVER if until is None else until)
        simulation.give_up = stop.is_set
        if simulation.height and simulation.step > simulation.top:
            rows = range(simulation.top, simulation.step)
            steps = {path: stream for path, stream in self.writer.streams.items() if path.startswith("steps/")}
            for team in simulation.teams:
                team.refill({path: stream.read(rows, team.runs) for path, stream in steps.items()})
        self._tell(simulation.runs_table())
        while simulation.step < end and simulation.playing and not stop.is_set():
            mark = next_mark(simulation.step) if summary else end
            due = (simulation.step // every + 1) * every if every else end
            try:
                episodes = simulation.advance(min(end, mark, due), None if summary else self._write_if_full)
            except Abandoned:
                return False
            self.writer.append(merge_episodes(episodes))
            if summary and simulation.step == mark:
                self.writer.append({"totals/step": np.array([mark]), **simulation.totals()})
            if every and simulation.step == due:
                self.snapshot()
            patience = (
                _COMMIT_ANYWHERE if simulation.height and simulation.step > simulation.top else _COMMIT_AT_BAND_END
            )
            if time.monotonic() - self._committed_at > patience and simulation.step < end and simulation.playing:
                self.commit(final=False)
        self.commit(final=True, snapshot=snapshot)
        return simulation.step >= end or not simulation.playing
