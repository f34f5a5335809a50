"""Simulates a recording again, from a snapshot or from the start, and checks that it repeats what was recorded."""

import bisect
import contextlib
from collections.abc import Callable, Iterator
from typing import Literal

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.engine.banks import recorded_types
from rlsim.engine.experiment import Experiment
from rlsim.engine.outfit import BANKS, NEVER
from rlsim.engine.recorder import next_mark
from rlsim.engine.simulation import Simulation
from rlsim.engine.sizing import team_width
from rlsim.engine.team import Sheet, merge_episodes
from rlsim.history.compare import (
    Departure,
    Difference,
    earliest,
    first_difference,
    first_episode_difference,
    require_equal,
)
from rlsim.history.episodes import EpisodeCursor
from rlsim.recording import checkpoint
from rlsim.recording.format import MARKS, band_height
from rlsim.recording.reader import Reader


def read_snapshot(reader: Reader, index: int, runs: range, part: str = "snapshots") -> dict[str, Array]:
    paths = [path for path in reader.below(part) if path != "snapshots/step"]
    return {path: rows[0] for path, rows in reader.read_many(paths, range(index, index + 1), runs).items()}


def snapshot_before(reader: Reader, step: int) -> tuple[int, int]:
    """The index and step of the last snapshot that is not after a step."""
    taken = reader.read("snapshots/step").tolist()
    if not taken:
        raise InputError(f"{reader.path} has no snapshots: it was recorded from another program's loop.")
    index = max(0, bisect.bisect_right(taken, step) - 1)
    return index, taken[index]


class Replay:
    """A simulation of some runs that is compared with the recording as it advances. Raises `Departure`.

    With `steps`, single steps are produced even if the file keeps none. `episodes` has that table compared
    too: all of it, or all but the plugins' own numbers.
    """

    def __init__(
        self,
        reader: Reader,
        experiment: Experiment,
        runs: range,
        threads: int | None = None,
        steps: bool = False,
        episodes: Literal["all", "outcomes"] | None = None,
    ) -> None:
        self.reader, self.experiment, self.runs = reader, experiment, runs
        header, chunk = reader.header, reader.chunks.get("steps/reward")  # tiles follow the file's chunks
        width = chunk[1] if chunk and len(runs) == header.runs else team_width(len(runs), threads)
        height = chunk[0] if chunk else band_height(attrs.evolve(header, runs=len(runs)), width) * steps
        self.simulation = Simulation(experiment, runs, width, height, threads, recorded_types(reader.columns))
        self._checks_episodes = bool(episodes) or not chunk
        ignored = reader.below("episodes/learning") if episodes != "all" else []
        self._episode_paths = [path for path in reader.below("episodes") if path not in ignored]
        self._episodes: EpisodeCursor | None = None
        self._ahead: tuple[range, dict[str, Array]] = range(0), {}
        self._started = False

    def start(self) -> None:
        inherited = self.reader.header.origin is not None
        self.simulation.start(read_snapshot(self.reader, 0, self.runs, "snapshots/policy") if inherited else None)
        self._started = True

    def seek(self, step: int, trust_snapshots: bool = False) -> None:
        """Go to a step. Unless trusted, snapshots are only believed of plugins whose source has not changed since."""
        index, taken = snapshot_before(self.reader, step)
        reader, spare = self.reader, None
        believed = len(self.simulation.saveable) == len(BANKS) and (trust_snapshots or not self.experiment.changes())
        if believed and reader.unclosed:
            spare = checkpoint.load(reader.path, reader.header, range(taken + 1, step + 1), self.runs)
        if spare or (believed and taken):
            self.simulation.restore(*spare or (taken, read_snapshot(reader, index, self.runs)))
        elif not self._started:
            self.start()
        self.advance_to(step)

    def advance_to(self, step: int) -> None:
        while self.simulation.step < step:
            self.advance(step)

    def _recorded(self, sheet: Sheet) -> dict[str, Array]:
        """The file's version of a sheet's steps. One run is read to the band's end, as it is often played stepwise."""
        aligned = len(sheet.steps) == self.simulation.height and len(self.runs) == self.reader.header.runs
        if aligned and all(band.shape == self.reader.chunks[path] for path, band in sheet.columns.items()):
            chunks = self.reader.read_chunks(sheet.columns, sheet.top, sheet.runs.start)
            return {path: chunk[:, : len(sheet.runs)] for path, chunk in chunks.items()}
        if len(self.runs) > 1:
            return self.reader.read_many(sheet.columns, sheet.steps, sheet.runs)
        if sheet.steps.stop > self._ahead[0].stop:
            rows = range(sheet.steps.start, sheet.top + self.simulation.height)
            self._ahead = rows, self.reader.read_many(sheet.columns, rows, sheet.runs)
        first = sheet.steps.start - self._ahead[0].start
        return {path: values[first : first + len(sheet.steps)] for path, values in self._ahead[1].items()}

    def advance(self, limit: int, sink: Callable[[Sheet], None] | None = None) -> list[dict[str, Array]]:
        """`Simulation.advance`, checked."""
        simulation, reader, first = self.simulation, self.reader, self.simulation.step
        summary = reader.header.keep == "summary"
        found: list[Difference | None] = []

        def check(sheet: Sheet) -> None:
            if not summary:
                found.append(
                    first_difference(self._recorded(sheet), sheet.played(), sheet.steps.start, sheet.runs.start)
                )
            if sink:
                sink(sheet)

        batches = simulation.advance(
            min(limit, next_mark(first)) if summary else limit, check if simulation.height else None
        )
        if self._checks_episodes:
            self._episodes = self._episodes or EpisodeCursor(reader, first, self.runs, self._episode_paths)
            found.append(first_episode_difference(self._episodes.until(simulation.step), merge_episodes(batches)))
        if summary and simulation.step == next_mark(first):
            row, totals = bisect.bisect_left(MARKS, simulation.step), simulation.totals()
            recorded = reader.read_many(totals, range(row, row + 1), self.runs)
            found.append(first_difference(recorded, totals, simulation.step - 1, self.runs.start))
        if simulation.step == first and not simulation.playing:
            found.append(Difference(first, self.runs.start, "runs/length", "more steps", first))
        if difference := earliest(found):
            raise Departure(difference, self.experiment.changes())
        return batches

    def check_runs(self) -> None:
        """At the end of the recording, compare the table of runs."""
        recorded = self.reader.read_many(self.reader.below("runs"))
        require_equal(recorded, self.simulation.runs_table(), self.reader.counts.steps)

    def finish(self) -> None:
        """At the end of the recording, no episode may be left over."""
        left = (self._episodes or EpisodeCursor(self.reader, 0, self.runs)).until(NEVER)
        if difference := first_episode_difference(left, {}):
            raise Departure(difference)


@contextlib.contextmanager
def replay_from(
    reader: Reader, experiment: Experiment, step: int, runs: range, threads: int | None = None, steps: bool = False
) -> Iterator[Replay]:
    """A replay that stands before a step."""
    replay = Replay(reader, experiment, runs, threads, steps)
    with replay.simulation:
        replay.seek(step)
        yield replay


def regenerated(
    reader: Reader, experiment: Experiment, steps: range, runs: range
) -> Iterator[tuple[range, dict[str, Array]]]:
    """The datasets of `steps/` for a file that does not keep them, a block at a time."""
    with replay_from(reader, experiment, steps.start, runs, steps=True) as replay:
        while replay.simulation.step < steps.stop:
            sheets: list[Sheet] = []
            replay.advance(steps.stop, sheets.append)
            if sheets:
                played = [sheet.played() for sheet in sorted(sheets, key=lambda sheet: sheet.runs.start)]
                yield (
                    sheets[0].steps,
                    {path: np.concatenate([one[path] for one in played], axis=1) for path in played[0]},
                )
