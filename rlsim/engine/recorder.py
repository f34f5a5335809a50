"""Streams a simulation into a recording until its budget is spent or a signal arrives."""

import bisect
import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

import attrs
import numpy as np

from rlsim.contract.spaces import Array
from rlsim.engine import outfit
from rlsim.engine.audit import Audit
from rlsim.engine.simulation import Abandoned, Simulation
from rlsim.engine.team import Sheet, merge_episodes
from rlsim.recording import checkpoint
from rlsim.recording.format import MARKS, Column
from rlsim.recording.header import Header
from rlsim.recording.writer import Writer

# Seconds between commits. One in the middle of a band costs a raw copy of it, so that kind waits longer.
_COMMIT_AT_BAND_END, _COMMIT_ANYWHERE = 0.2, 0.55
_SNAPSHOT_SHARE = 0.09  # of the rest of the file
_CHECKPOINT_SHARE = 0.02  # of the time
# A closed terminal, a scheduler's warnings, and Ctrl-Break. One that is ignored, as under nohup, stays so.
_OTHER_SIGNALS = [one for one in signal.Signals if one.name in ("SIGHUP", "SIGXCPU", "SIGUSR1", "SIGUSR2", "SIGBREAK")]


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
Advance: TypeAlias = Callable[[int, Callable[[Sheet], None] | None], list[dict[str, Array]]]


@contextlib.contextmanager
def deferring_signals() -> Iterator[threading.Event]:
    """A signal that would end the process sets the event, instead of striking in the middle of a write."""
    stop = threading.Event()
    wanted = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is not None]
    wanted += [number for number in _OTHER_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        wanted = []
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
            Column(path, values.dtype, f"a field of the {path.split('/')[1]}", values.shape[1:])
            for path, values in simulation.snapshot().items()
        ),
    ]


def next_mark(step: int) -> int:
    return int(MARKS[bisect.bisect_right(MARKS, step)])


class Recorder:
    """The simulation must stand at the writer's last committed step. `advance` may stand in for its method."""

    def __init__(
        self, simulation: Simulation, writer: Writer, on_commit: OnCommit | None = None, advance: Advance | None = None
    ) -> None:
        self.simulation, self.writer, self.on_commit = simulation, writer, on_commit
        self._advance = advance or simulation.advance
        self._audit = Audit(simulation)
        self.header = simulation.experiment.header
        taken = writer.streams["snapshots/step"]
        self._snapshot_step = int(taken.read(range(taken.rows - 1, taken.rows))[0]) if taken.rows else -1
        self._snapshot_bytes = sum(
            one.row_bytes for path, one in writer.streams.items() if path.startswith("snapshots/")
        )
        self._size_at_snapshot, self._committed_at = self._useful_bytes(), time.monotonic()
        self._checkpoint_due = self._committed_at + self._snapshot_bytes / 1e9 / _CHECKPOINT_SHARE  # at 1 GB a second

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

    def _checkpoint(self) -> None:
        simulation, began = self.simulation, time.monotonic()
        if (
            began > self._checkpoint_due
            and simulation.step > self._snapshot_step
            and len(simulation.saveable) == len(outfit.BANKS)
        ):
            checkpoint.save(self.writer.path, self.header, simulation.step, simulation.snapshot())
            self._checkpoint_due = began + (time.monotonic() - began) / _CHECKPOINT_SHARE

    def commit(self, final: bool, snapshot: bool = True) -> None:
        """A `final` commit finishes every chunk, and takes the last snapshot if that is wanted."""
        simulation, earned = self.simulation, _SNAPSHOT_SHARE * (self._useful_bytes() - self._size_at_snapshot)
        if (final and snapshot) or self._snapshot_bytes < earned:
            self.snapshot()
        for sheet in simulation.sheets():
            self._write(sheet, final)
        runs = simulation.runs_table()
        self.writer.commit(simulation.step, runs, final)
        self._committed_at = time.monotonic()
        if not final:
            self._checkpoint()
        self._tell(runs)

    def _tell(self, runs: Mapping[str, Array]) -> None:
        simulation = self.simulation
        if self.on_commit:
            total = float(runs["runs/total_reward"].sum())
            unfinished = sum(float(team.tile.episode_reward.sum()) for team in simulation.teams)
            played, episodes = int(runs["runs/length"].sum()), self.writer.counts.episodes
            self.on_commit(Commit(self.header, simulation.step, played, episodes, total, total - unfinished))

    def _refill(self) -> None:
        """Put the recorded rows of a part-filled band back in the tiles."""
        rows = range(self.simulation.top, self.simulation.step)
        steps = {path: stream for path, stream in self.writer.streams.items() if path.startswith("steps/")}
        for team in self.simulation.teams if steps and rows else ():
            team.refill({path: stream.read(rows, team.runs) for path, stream in steps.items()})

    def _play_block(self, end: int) -> list[dict[str, Array]]:
        simulation, every, summary = self.simulation, self.header.snapshot_every, self.header.keep == "summary"
        mark = next_mark(simulation.step) if summary else end
        due = (simulation.step // every + 1) * every if every else end
        episodes = self._advance(min(end, mark, due, self._audit.begin(end)), None if summary else self._write_if_full)
        self._audit.end()
        if summary and simulation.step == mark:
            self.writer.append({"totals/step": np.array([mark]), **simulation.totals()})
        if every and simulation.step == due:
            self.snapshot()
        return episodes

    def _commit_is_due(self) -> bool:
        within_band = self.simulation.height and self.simulation.step > self.simulation.top
        if self.writer.short_of_room and not within_band:  # keep all that fits
            return True
        return time.monotonic() - self._committed_at > (_COMMIT_ANYWHERE if within_band else _COMMIT_AT_BAND_END)

    def record(self, stop: threading.Event, until: int | None = None, snapshot: bool = True) -> bool:
        """Returns whether it got to the end of the budget, or to step `until`, rather than being stopped."""
        simulation = self.simulation
        end = min(self.header.budget.steps or outfit.NEVER, outfit.NEVER if until is None else until)
        simulation.crew.give_up = stop.is_set
        self._refill()
        self._tell(simulation.runs_table())
        pending: list[Future[None]] = []  # one block's episodes are written while the next block is played

        def going() -> bool:
            return simulation.step < end and simulation.playing

        def settle() -> None:
            while pending:
                pending.pop().result()

        with ThreadPoolExecutor(1, "rlsim-episodes") as clerk:
            while going() and not stop.is_set():
                try:
                    episodes = self._play_block(end)
                except Abandoned:
                    return False
                settle()
                if episodes:
                    pending.append(clerk.submit(lambda batches: self.writer.append(merge_episodes(batches)), episodes))
                if going() and self._commit_is_due():
                    settle()
                    self.commit(final=False)
                if until is None and (stuck := simulation.stuck_episode()):
                    settle()
                    self.commit(final=True)
                    raise stuck
            settle()
        self.commit(final=True, snapshot=snapshot)
        return not going()
