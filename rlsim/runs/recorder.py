"""Streams a simulation into a recording until its budget is spent or a signal arrives."""

import contextlib
import operator
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

import attrs
import numpy as np

from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array
from rlsim.engine.audit import Audit
from rlsim.engine.doubts import NEVER
from rlsim.engine.endless import endless_episode
from rlsim.engine.shard import StepBlock, merge_episodes
from rlsim.engine.simulation import Abandoned, Simulation, Sink
from rlsim.runs.evaluation import Evaluator, require_evaluable
from rlsim.storage import checkpoint
from rlsim.storage.backlog import Backlog
from rlsim.storage.columns import blank, split_columns
from rlsim.storage.dataset import Call
from rlsim.storage.format import (
    DATA,
    EPISODES,
    EVALUATIONS,
    SNAPSHOTS,
    TOTALS,
    Dataset,
    plugin_datasets,
)
from rlsim.storage.header import Header
from rlsim.storage.writer import Writer

# Seconds between commits. One in the middle of a chunk costs a raw copy of it, so that kind waits longer.
_COMMIT_AT_CHUNK_END = 0.35
_COMMIT_ANYWHERE = 0.55
_SNAPSHOT_SHARE = 0.09  # of the rest of the file
_CHECKPOINT_SHARE = 0.02  # of the time
_CHECKPOINT_RATE = 1e9  # bytes a second, until one has been timed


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
        return self.header.budget.spent(self.steps, self.episodes / self.header.runs)


OnCommit: TypeAlias = Callable[[Commit], object]
Advance: TypeAlias = Callable[[int, Sink | None], list[dict[str, Array]]]


def datasets_for(header: Header, simulation: Simulation) -> list[Dataset]:
    """Those that depend on its plugins."""
    if header.evaluate_every:
        require_evaluable(simulation)
    plugins = simulation.plugins
    return plugin_datasets(header, plugins.reports, simulation.shard_snapshot(simulation.shards[0]), plugins.data)


def as_stored(block: StepBlock, problem: Problem) -> dict[str, Array]:
    parts = split_columns(problem, block.columns)
    if block.lengths.min() < block.steps.stop:
        past_end = np.arange(block.first_step, block.steps.stop)[:, None] >= block.lengths
        for values in parts.values():
            blank(values, past_end)
    return parts


def _next_multiple(every: int | None, step: int) -> int:
    return (step // every + 1) * every if every else NEVER


def _one_row(step: int, columns: Mapping[str, Array]) -> dict[str, Array]:
    return {"step": np.array([step]), **{name: values[None] for name, values in columns.items()}}


class Recorder:
    """The simulation must stand at the writer's last committed step. `advance` may stand in for its method."""

    def __init__(
        self,
        simulation: Simulation,
        writer: Writer,
        on_commit: OnCommit | None = None,
        advance: Advance | None = None,
        audited: bool = True,
    ) -> None:
        self.simulation = simulation
        self.writer = writer
        self.header = writer.header
        self._on_commit = on_commit
        self._advance = advance or simulation.advance
        # One block's steps and episodes are written while the next block is played.
        self._steps = Backlog()
        self._episodes = Backlog()
        self._audit = Audit(simulation, audited)
        self._evaluator = Evaluator(simulation, writer.test_returns)
        self._snapshot_step = writer.last_snapshot_step
        self._snapshot_bytes = writer.snapshot_bytes
        self._size_at_snapshot = self._useful_bytes()
        self._committed_at = time.monotonic()
        self._checkpoint_due = self._committed_at + self._snapshot_bytes / _CHECKPOINT_RATE / _CHECKPOINT_SHARE

    def record(self, stop: threading.Event, until: int | None = None, snapshot: bool = True) -> bool:
        """Returns whether it got to the end of the budget, or to step `until`, rather than being stopped."""
        simulation = self.simulation
        end = min(self.header.budget.steps or NEVER, NEVER if until is None else until)
        simulation.pool.give_up = stop.is_set
        self._refill()
        self._tell(simulation.run_columns())

        def is_going() -> bool:
            return simulation.step < end and simulation.playing

        with self._steps, self._episodes, contextlib.closing(self._evaluator):
            while is_going() and not stop.is_set():
                try:
                    self._play_block(end)
                except Abandoned:
                    return False
                if is_going() and self._commit_is_due():
                    self.commit(final=False)
                if until is None and (error := endless_episode(simulation)):
                    self.commit(final=True)
                    raise error
            self.commit(final=True, snapshot=snapshot)
        return not is_going()

    def begin(self) -> None:
        """The first commit of a new file."""
        self.writer.append(DATA, self.simulation.plugins.data)
        self.commit(final=True)

    def commit(self, final: bool, snapshot: bool = True) -> None:
        """A `final` commit finishes every chunk, and takes the last snapshot if that is wanted."""
        self._steps.finish()
        self._episodes.finish()
        earned = _SNAPSHOT_SHARE * (self._useful_bytes() - self._size_at_snapshot)
        if (final and snapshot) or self._snapshot_bytes < earned:
            self.snapshot()
        for block in self.simulation.open_blocks():
            self._write_steps(block, final)
        runs = self.simulation.run_columns()
        self.writer.commit(self.simulation.step, runs, final)
        self._committed_at = time.monotonic()
        if not final:
            self._checkpoint()
        self._tell(runs)

    def snapshot(self) -> None:
        if self.simulation.step > self._snapshot_step:
            self.writer.append(SNAPSHOTS, _one_row(self.simulation.step, self.simulation.snapshot()))
            self._snapshot_step = self.simulation.step
            self._size_at_snapshot = self._useful_bytes()

    def _play_block(self, end: int) -> None:
        simulation = self.simulation
        snapshot_due = _next_multiple(self.header.ceiling(self.header.snapshot_every or 0), simulation.step)
        evaluation_due = _next_multiple(self.header.evaluate_every, simulation.step)
        start = simulation.step
        limit = min(end, snapshot_due, evaluation_due, self._audit.begin(end))
        episodes = self._advance(limit, self._write_if_full if simulation.block_steps else None)
        self._audit.end()
        if episodes:
            self._episodes.add(self._write_episodes, episodes)
        self.writer.append(TOTALS, simulation.totals(start))
        if simulation.step == evaluation_due:
            self.writer.append(EVALUATIONS, _one_row(evaluation_due, self._evaluator.evaluate()))
        if simulation.step == snapshot_due:
            self.snapshot()

    def _write_episodes(self, batches: list[dict[str, Array]]) -> None:
        self.writer.append(EPISODES, merge_episodes(batches, self.header.envs))

    def _write_steps(self, block: StepBlock, final: bool, call: Call = operator.call) -> None:
        parts = as_stored(block, self.header.problem)
        self.writer.put_steps(block.first_step, block.runs.start, parts, block.rows.stop, final, call)

    def _write_if_full(self, block: StepBlock) -> None:
        if block.rows.stop == self.simulation.block_steps:
            self._write_steps(block, final=True, call=self._steps.add)

    def _refill(self) -> None:
        """Put the recorded steps of a part-filled chunk back in the blocks."""
        for block in self.simulation.open_blocks():
            for name, values in self.writer.read_steps(block.steps, block.runs).items():
                block.columns[name][block.rows] = values

    def _useful_bytes(self) -> int:
        return self.writer.size - self.writer.abandoned

    def _commit_is_due(self) -> bool:
        within_chunk = self.simulation.block_steps and self.simulation.step > self.simulation.first_step
        if self.writer.short_of_room and not within_chunk:  # keep all that fits
            return True
        return time.monotonic() - self._committed_at > (_COMMIT_ANYWHERE if within_chunk else _COMMIT_AT_CHUNK_END)

    def _checkpoint(self) -> None:
        simulation = self.simulation
        began = time.monotonic()
        if began > self._checkpoint_due and simulation.step > self._snapshot_step and simulation.can_snapshot:
            checkpoint.save(self.writer.path, self.header, simulation.step, simulation.snapshot())
            self._checkpoint_due = began + (time.monotonic() - began) / _CHECKPOINT_SHARE

    def _tell(self, runs: Mapping[str, Array]) -> None:
        if self._on_commit:
            total = float(runs["total_reward"].sum())
            unfinished = sum(float(shard.loop.lanes.episode_reward.sum()) for shard in self.simulation.shards)
            played = int(runs["length"].sum())
            episodes = self.writer.counts.episodes
            self._on_commit(Commit(self.header, self.simulation.step, played, episodes, total, total - unfinished))
