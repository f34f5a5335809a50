"""Some steps of one run as frames: a picture for each, and the numbers to show beside it."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.scene import Moment, Scene
from rlsim.contract.spaces import Array
from rlsim.render.ground_truth import blaming_environment, environment_with
from rlsim.render.traces import Traces
from rlsim.runs.picking import pick_span, steps_from
from rlsim.runs.recording import Recording
from rlsim.runs.states import States
from rlsim.runs.transitions import Transitions

LATEST = 200  # steps that are shown where no episode has ended
MOST_STEPS = 20_000
_MOST_ENDINGS = 250  # that get a frame although steps are skipped
ENDING_SECONDS = 0.6  # for which one is shown
_MOST_BYTES = 100 << 20  # of observations


def spread(recording: Recording, run: int, count: int, length: int) -> list[tuple[int | None, range]]:
    """Up to `count` episodes from a run's first to its last, or where none has ended, stretches of `length` steps."""
    starts, lengths = recording.episode_spans(run)
    if not (finished := len(recording.episodes(run, ["run"])["run"])):
        steps = recording.pick_steps(None, run)[:: recording.envs]
        firsts = np.linspace(0, max(0, len(steps) - length), min(count, max(1, len(steps) // length)), dtype=int)
        return [(None, steps[first : first + length]) for first in firsts.tolist() if steps]
    numbers = np.unique(np.linspace(0, finished - 1, count).round().astype(int)).tolist()
    return [(number, steps_from(recording, starts[number], lengths[number])) for number in numbers]


def longest(recording: Recording) -> int:
    """How many steps a clip of this recording may have."""
    space = recording.problem.observations
    return max(1, min(MOST_STEPS, _MOST_BYTES // (4 * space.size * np.dtype(space.dtype).itemsize)))


class Frame(NamedTuple):
    step: int  # its place in the clip
    after: bool = False  # it shows how the step left the world
    inner: bool = False  # another episode follows it

    @property
    def at(self) -> float:
        """Its time, in steps."""
        return self.step + self.after - self.inner / 2


@attrs.frozen(eq=False)
class Clip:
    """A frame shows the world as the policy found it at a step. One more shows how each episode, and the clip, left it.

    On a bandit there is nothing to find, so a frame shows what its step led to.
    """

    recording: Recording
    label: str
    episode: int | None
    transitions: Transitions
    omitted: int  # steps at the end of an episode that is too long
    explained: bool = True  # whether to simulate the policy, for its probabilities and scores

    @classmethod
    def cut(cls, recording: Recording, label: str, run: int, episode: int | None, steps: range) -> "Clip":
        shown = steps[: longest(recording)]
        if not (transitions := recording.transitions(run, shown, flat=True)):
            raise InputError("In those steps, the environment was only being reset.")
        return cls(recording, label, episode, transitions, len(steps) - len(shown))

    @classmethod
    def select(
        cls, recording: Recording, label: str, run: int, episode: int | str | None, steps: slice | None
    ) -> "Clip":
        run = recording.pick_runs(run).start
        number, rows = pick_span(recording, run, episode, steps, LATEST * recording.envs)
        rows = range(rows.start, rows.stop, recording.envs)  # only one copy of the environment can be watched
        if steps is not None and len(rows) > longest(recording):
            raise InputError(f"At most {longest(recording):,} steps can be watched at once, not {len(rows):,}.")
        return cls.cut(recording, label, run, number, rows)

    def __len__(self) -> int:
        return len(self.transitions)

    @functools.cached_property
    def steps(self) -> list[int]:
        return list(self.transitions.step_numbers.tolist())

    @property
    def caption(self) -> str:
        steps = self.steps
        envs = self.recording.envs
        episode = "" if self.episode is None else f"episode {self.episode:,}, "
        more = f" ({self.omitted:,} more are not shown)" if self.omitted else ""
        copy = f", environment {steps[0] % envs}" if envs > 1 else ""
        return f"run {self.transitions.run}, {episode}steps {steps[0]:,} to {steps[-1]:,}{copy}{more}"

    def frames(self, stride: int = 1) -> list[Frame]:
        """That of every `stride`-th step, the ends of episodes, and the last."""
        if self.recording.problem.bandit:
            return [Frame(step) for step in (*range(0, len(self) - 1, stride), len(self) - 1)]
        ends = np.flatnonzero(self.ended[:-1]).tolist()
        endings = [Frame(step, True, True) for step in ends if stride == 1 or len(ends) <= _MOST_ENDINGS]
        return sorted([*map(Frame, range(0, len(self), stride)), *endings, Frame(len(self) - 1, True)])

    @functools.cached_property
    def ended(self) -> Array:
        return np.asarray(self.transitions.terminated | self.transitions.truncated)

    def _earned_before(self) -> float:
        """By the episode in which the clip begins."""
        recording, run, first = self.recording, self.transitions.run, self.steps[0]
        if self.episode is not None or recording.problem.bandit:
            return 0.0
        starts = recording.episode_spans(run)[0]
        start = int(starts[(starts <= first) & (starts % recording.envs == first % recording.envs)].max())
        return float(recording.column("reward", run, range(start, first))[:: recording.envs].sum())

    @functools.cached_property
    def earned(self) -> Array:
        """For each step, its episode's reward up to and including it. On a bandit, it counts from the clip's start."""
        rewards = self.transitions.reward.copy()
        rewards[0] += self._earned_before()
        return np.concatenate([np.cumsum(rewards[rows.start : rows.stop]) for rows in self._episodes()])

    def _episodes(self) -> Iterator[range]:
        cuts = [0, *(np.flatnonzero(self.ended[:-1]) + 1).tolist(), len(self)]
        return itertools.starmap(range, itertools.pairwise(cuts))

    def _moments(self, frames: list[Frame]) -> Iterator[Moment]:
        waiting = frames[::-1]
        for rows in self._episodes():
            steps = steps_from(self.recording, self.steps[rows.start], len(rows))
            piece = self.transitions.cut(slice(rows.start, rows.stop), steps)
            states = States(self.recording, piece.run, steps)
            observations = np.concatenate([piece.observation, piece.next_observation[-1:]])
            while waiting and waiting[-1].step in rows:
                frame = waiting.pop()
                count = frame.step - rows.start + (frame.after or self.recording.problem.bandit)
                yield Moment(
                    observations[: count + 1],
                    piece.action[:count],
                    piece.reward[:count],
                    {name: values[:count] for name, values in piece.info.items()},
                    bool(count and piece.terminated[count - 1]),
                    functools.partial(states.after, count),
                )

    def drawings(self, frames: list[Frame]) -> Iterator[Callable[[], Scene]]:
        """For each frame, what gives the environment's own picture, or else a plot of what was observed."""
        recording = self.recording
        traces = Traces(recording.problem, self.transitions)
        has_picture = environment_with(recording, "draw", self.steps[0]) is not None

        def draw(frame: Frame, moment: Moment) -> Scene:
            nonlocal has_picture
            scene = None
            if has_picture:
                with blaming_environment(recording):
                    scene = recording.experiment.plugins_at(self.steps[frame.step]).environment.draw(moment)
                    if not isinstance(scene, Scene | None):
                        raise TypeError("draw() must return a Scene")
            has_picture = scene is not None
            return scene or traces.scene(int(frame.at), moment.observations[-1])

        return (functools.partial(draw, *pair) for pair in zip(frames, self._moments(frames), strict=True))

    def scenes(self, frames: list[Frame]) -> Iterator[Scene]:
        return (draw() for draw in self.drawings(frames))
