"""Simulates a recording again, from a snapshot or from the start, and checks that it repeats what was recorded."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Literal

import attrs
import numpy as np

from rlsim.contract.spaces import Array
from rlsim.engine.doubts import NEVER
from rlsim.engine.replays import with_steps
from rlsim.engine.shard import StepBlock, merge_episodes
from rlsim.engine.simulation import Simulation, Sink
from rlsim.engine.sizing import runs_per_shard
from rlsim.engine.templates import as_recorded
from rlsim.runs.differences import (
    Difference,
    ReplayMismatch,
    earliest,
    first_difference,
    first_episode_difference,
    require_equal,
)
from rlsim.runs.experiment import Experiment
from rlsim.runs.recorder import as_stored
from rlsim.runs.recording import Recording
from rlsim.runs.streaming import wide_transitions
from rlsim.storage import checkpoint
from rlsim.storage.columns import join_columns, split_columns
from rlsim.storage.episodes import EpisodeCursor
from rlsim.storage.format import EPISODES, RUNS, STEPS, TOTALS, chunk_steps, summary_rows
from rlsim.storage.reader import Reader


class Resimulation:
    """A simulation of some runs that is compared with the recording as it advances. Raises `ReplayMismatch`.

    steps: produce single steps even if the file keeps none.
    episodes: compare that table too: all of it, or all but the plugins' own numbers.
    """

    def __init__(
        self,
        reader: Reader,
        experiment: Experiment,
        runs: range,
        threads: int | None = None,
        steps: bool = False,
        episodes: Literal["all", "outcomes"] | None = None,
        last_step: int = NEVER,
    ) -> None:
        self.reader = reader
        self.experiment = experiment
        self.runs = runs
        chunk = reader.step_chunk
        self._follows_chunks = bool(chunk) and len(runs) == reader.header.runs
        shard_runs = (
            chunk[1] if chunk and self._follows_chunks else runs_per_shard(len(runs), threads, reader.header.envs)
        )
        block_steps = chunk[0] if chunk else 0
        if steps and not chunk:
            block_steps = chunk_steps(attrs.evolve(reader.header, runs=len(runs)), shard_runs)
        types = as_recorded(reader.snapshot_types)
        self.simulation = Simulation(experiment, runs, shard_runs, block_steps, threads, types, last_step)
        self._checks_episodes = bool(episodes) or not chunk
        ignored = {} if episodes == "all" else reader.declared(EPISODES, "learning")
        self._episode_names = [name for name in reader.declared(EPISODES) if name not in ignored]
        self._episodes: EpisodeCursor | None = None
        self._ahead: tuple[range, dict[str, Array]] = range(0), {}
        self._started = False

    def start(self) -> None:
        inherits = self.reader.header.origin is not None
        self.simulation.start(self.reader.snapshot(0, self.runs, "policy") if inherits else None)
        self._started = True

    def seek(self, step: int, trust_snapshots: bool = False) -> None:
        """Go to a step's tick. Unless trusted, snapshots are only believed of plugins whose source has not changed."""
        reader = self.reader
        step = reader.header.floor(step)
        index, taken = reader.snapshot_before(step)
        believed = self.simulation.can_snapshot and (trust_snapshots or not self.experiment.changes())
        later = None
        if believed and reader.unclosed:
            later = checkpoint.load(reader.path, reader.header, range(taken + 1, step + 1), self.runs)
        if believed and taken and not later:
            later = taken, reader.snapshot(index, self.runs)
        if later and (snapshot := self._with_replays(*later)):
            self.simulation.restore(later[0], snapshot)
        elif not self._started:
            self.start()
        self.advance_to(step)

    def _with_replays(self, step: int, snapshot: dict[str, Array]) -> dict[str, Array] | None:
        """None if an agent has put other steps in a buffer than the recorded ones."""
        run = self.runs.start if len(self.runs) == 1 else None
        runs = slice(self.runs.start, self.runs.stop) if run is None else slice(None)
        for path, empty in self.simulation.replays.items():
            first = max(0, int(snapshot[f"{path}/added"].min()) - len(empty.steps.reward))
            blocks = wide_transitions(Recording(self.reader.path), run, range(first, step))
            if (filled := with_steps(snapshot, path, empty, blocks, runs)) is None:
                return None
            snapshot = filled
        return snapshot

    def advance_to(self, step: int, sink: Sink | None = None) -> None:
        while self.simulation.step < step:
            self.advance(step, sink)

    def advance(self, limit: int, sink: Sink | None = None) -> list[dict[str, Array]]:
        """`Simulation.advance`, checked."""
        simulation = self.simulation
        start = simulation.step
        found: list[Difference | None] = []

        def check(block: StepBlock) -> None:
            if self.reader.step_chunk:
                found.append(self._in_steps(block))
            if sink:
                sink(block)

        batches = simulation.advance(limit, check if simulation.block_steps else None)
        if self._checks_episodes:
            self._episodes = self._episodes or EpisodeCursor(self.reader, start, self.runs, self._episode_names)
            simulated = split_columns(self.reader.header.problem, merge_episodes(batches, simulation.copies))
            found.append(first_episode_difference(self._episodes.until(simulation.step), simulated, simulation.copies))
        if totals := simulation.totals(start):
            found.append(self._in_totals(totals, summary_rows(self.reader.header, start)))
        if simulation.step == start and not simulation.playing:
            found.append(Difference(start, self.runs.start, RUNS.path("length"), "more steps", start))
        if difference := earliest(found):
            raise ReplayMismatch(difference, self.experiment.changes())
        return batches

    def played(self, block: StepBlock) -> dict[str, Array]:
        """The steps that were just played, as they are stored."""
        return {name: values[block.rows] for name, values in as_stored(block, self.reader.header.problem).items()}

    def _in_steps(self, block: StepBlock) -> Difference | None:
        played = self.played(block)
        return first_difference(STEPS, self._recorded(block, played), played, block.steps.start, block.runs.start)

    def _recorded(self, block: StepBlock, played: dict[str, Array]) -> dict[str, Array]:
        reader = self.reader
        if self._follows_chunks and all(
            values.shape == reader.chunk(STEPS.path(name)) for name, values in played.items()
        ):
            return reader.read_chunks(played, block.first_step, block.runs.start)
        if len(self.runs) > 1:
            return reader.read(STEPS, played, block.steps, block.runs)
        if block.steps.stop > self._ahead[0].stop:  # one run is often played stepwise, so it is read to the chunk's end
            steps = range(block.steps.start, block.first_step + self.simulation.block_steps)
            self._ahead = steps, reader.read(STEPS, played, steps, block.runs)
        steps, ahead = self._ahead
        rows = slice(block.steps.start - steps.start, block.steps.stop - steps.start)
        return {name: values[rows] for name, values in ahead.items()}

    def _in_totals(self, simulated: dict[str, Array], first_row: int) -> Difference | None:
        steps = simulated.pop("step")
        recorded = self.reader.read(TOTALS, simulated, range(first_row, first_row + len(steps)), self.runs)
        found = first_difference(TOTALS, recorded, simulated, 0, self.runs.start)
        return found and attrs.evolve(found, step=int(steps[found.step]) - 1)

    def check_runs(self) -> None:
        """At the end of the recording, compare the table of runs."""
        simulated = split_columns(self.reader.header.problem, self.simulation.run_columns())
        require_equal(RUNS, self.reader.read(RUNS, self.reader.declared(RUNS)), simulated, self.reader.counts.steps)

    def check_episodes(self) -> None:
        """At the end of the recording, none may be left over."""
        left = (self._episodes or EpisodeCursor(self.reader, 0, self.runs)).until(NEVER)
        if difference := first_episode_difference(left, {}, self.simulation.copies):
            raise ReplayMismatch(difference)


@contextlib.contextmanager
def resimulation_at(
    reader: Reader, experiment: Experiment, step: int, runs: range, steps: bool = False, last_step: int = NEVER
) -> Iterator[Resimulation]:
    """One that stands before a step."""
    again = Resimulation(reader, experiment, runs, steps=steps, last_step=last_step)
    with again.simulation:
        again.seek(step)
        yield again


def resimulated_blocks(
    reader: Reader, experiment: Experiment, columns: Iterable[str], steps: range, runs: range
) -> Iterator[tuple[range, dict[str, Array]]]:
    """Columns of steps, for a file that does not keep them."""
    with resimulation_at(reader, experiment, steps.start, runs, steps=True) as again:
        while again.simulation.step < steps.stop:
            blocks: list[StepBlock] = []
            again.advance(reader.header.ceiling(steps.stop), blocks.append)
            if blocks:
                played = [again.played(block) for block in sorted(blocks, key=lambda block: block.runs.start)]
                span = blocks[0].steps
                rows = slice(max(steps.start - span.start, 0), steps.stop - span.start)
                parts = {name: np.concatenate([one[name][rows] for one in played], axis=1) for name in played[0]}
                yield span[rows], join_columns(reader.header.problem, parts, columns)
