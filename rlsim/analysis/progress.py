"""Follows a recording while it is written. Each look reads only some of what is new, so it costs the writer little."""

from pathlib import Path

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.runs.recording import Recording
from rlsim.storage.episodes import ends_of
from rlsim.storage.format import EPISODES, STEPS

_POINTS = 200  # over a whole budget
_WINDOW = 4096  # values in a point's mean, at most
# Rows from which the points of one look are taken: at first, and later.
_FIRST_ROWS, _ROWS = 4_000_000, 100_000


@attrs.define
class Progress:
    """`points` are steps of a run, each with the mean return of the episodes before it, or else the mean reward."""

    path: Path
    plugins: object = ()
    recording: Recording | None = None
    state: str = "waiting"
    points: list[tuple[int, float]] = attrs.field(factory=list)
    _seen: tuple[int, ...] = ()  # the file's identity, size and time
    _done: int = 0  # episodes, or steps, that the points cover

    def look(self) -> bool:
        """Returns whether anything has changed."""
        try:
            status = self.path.stat()
            seen = status.st_ino, status.st_size, status.st_mtime_ns
            if seen == self._seen and self.state != "live":
                return False
            self._seen = seen
            self._follow(Recording(self.path, self.plugins, thorough=False))
        except FileNotFoundError:
            was_there = self.state != "waiting"
            self.recording, self.state, self.points, self._seen = None, "waiting", [], ()
            return was_there
        except (InputError, OSError):
            self.recording, self.state = None, "damaged"
        return True

    def _follow(self, now: Recording) -> None:
        before = self.recording
        goes_on = before is not None and before.header.identity() == now.header.identity() and before.steps <= now.steps
        if not (before and goes_on and bool(before.episode_count) == bool(now.episode_count)):
            self.points, self._done = [], 0
        self.recording, self.state = now, now.condition
        rows = now.episode_count or now.steps
        width = max(1, int(rows / max(now.spent, 1e-9) / _POINTS) if now.header.simulated else rows // _POINTS)
        if rows - self._done >= width or (rows > self._done and (self.state != "live" or not self.points)):
            self._add_points(now, range(self._done, rows), width)
            self._done = rows

    def _add_points(self, recording: Recording, new: range, width: int) -> None:
        chunk = recording.reader.chunk(EPISODES.path("run"))[0] if recording.episode_count else 0
        chunk = chunk or (recording.reader.step_chunk or (1,))[0] * recording.runs
        budget = _ROWS if self.points else _FIRST_ROWS
        affordable = (
            _POINTS if len(new) * (1 if recording.episode_count else recording.runs) <= budget else budget // chunk
        )
        edges = np.linspace(new.start, new.stop, max(1, min(len(new) // width, affordable)) + 1).astype(int).tolist()
        for start, stop in zip(edges, edges[1:], strict=False):
            step, mean = _point(recording, start, stop)
            self.points += [(step, mean)] if np.isfinite(mean) else []


def _point(recording: Recording, start: int, stop: int) -> tuple[int, float]:
    if recording.episode_count:
        episodes = recording.reader.read(
            EPISODES, ["start", "length", "total_reward"], range(max(start, stop - _WINDOW), stop)
        )
        return int(ends_of(episodes, recording.envs)[-1]), float(episodes["total_reward"].mean())
    if recording.keeps_steps:
        runs = range(min(recording.runs, _WINDOW // 16))
        rewards = recording.reader.read(STEPS, ["reward"], range(max(start, stop - _WINDOW // len(runs)), stop), runs)[
            "reward"
        ]
        return stop, float(np.nansum(rewards) / max(np.count_nonzero(~np.isnan(rewards)), 1))
    marks = recording.summary_steps[recording.summary_steps <= stop][-2:].tolist()
    if len(marks) < 2:
        return stop, np.nan
    before, after = (recording.total_at("reward", mark).mean() for mark in marks)
    return marks[1], float((after - before) / (marks[1] - marks[0]))
