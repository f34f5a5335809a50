"""Some steps of one run as frames: a picture for each, and the numbers to show beside it."""

import functools
import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.scene import Moment, Scene
from rlsim.contract.spaces import Array
from rlsim.render.ground_truth import blaming_environment, environment_with
from rlsim.render.traces import Traces
from rlsim.runs.recording import Recording
from rlsim.runs.states import States
from rlsim.runs.transitions import Transitions

LATEST = 200  # steps that are shown where no episode has ended
MOST_STEPS = 20_000
_MOST_BYTES = 100 << 20  # of observations


def spread(recording: Recording, run: int, count: int, length: int) -> list[tuple[int | None, range]]:
    """Up to `count` episodes from a run's first to its last, or where none has ended, stretches of `length` steps."""
    starts, lengths = recording.episode_spans(run)
    if not (finished := len(recording.episodes(run, ["run"])["run"])):
        steps = recording.pick_steps(None, run)[:: recording.envs]
        firsts = np.linspace(0, max(0, len(steps) - length), min(count, max(1, len(steps) // length)), dtype=int)
        return [(None, steps[first : first + length]) for first in firsts.tolist() if steps]
    numbers = np.unique(np.linspace(0, finished - 1, count).round().astype(int)).tolist()
    return [(number, recording.steps_from(starts[number], lengths[number])) for number in numbers]


def longest(recording: Recording) -> int:
    """How many steps a clip of this recording may have."""
    space = recording.problem.observations
    return max(1, min(MOST_STEPS, _MOST_BYTES // (4 * space.size * np.dtype(space.dtype).itemsize)))


@attrs.frozen(eq=False)
class Clip:
    """Frame k shows the world as the policy found it at the k-th step, and one more frame shows how it was left.

    On a bandit there is nothing to find, so frame k shows what the k-th step led to.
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
        return cls(recording, label, episode, recording.transitions(run, shown, flat=True), len(steps) - len(shown))

    @classmethod
    def select(
        cls, recording: Recording, label: str, run: int, episode: int | str | None, steps: slice | None
    ) -> "Clip":
        run = recording.pick_runs(run).start
        number, rows = recording.pick(run, episode, steps, LATEST * recording.envs)
        rows = range(rows.start, rows.stop, recording.envs)  # only one copy of the environment can be watched
        if steps is not None and len(rows) > longest(recording):
            raise InputError(f"At most {longest(recording):,} steps can be watched at once, not {len(rows):,}.")
        return cls.cut(recording, label, run, number, rows)

    def __len__(self) -> int:
        """The number of frames."""
        return len(self.transitions) + (not self.recording.problem.bandit)

    @property
    def caption(self) -> str:
        steps = self.transitions.steps
        episode = "" if self.episode is None else f"episode {self.episode:,}, "
        more = f" ({self.omitted:,} more are not shown)" if self.omitted else ""
        copy = f", environment {steps.start % steps.step}" if steps.step > 1 else ""
        return f"run {self.transitions.run}, {episode}steps {steps.start:,} to {steps[-1]:,}{copy}{more}"

    def frames(self, stride: int) -> list[int]:
        """Every `stride`-th frame, and the last."""
        return [*range(0, len(self) - 1, stride), len(self) - 1]

    def taken(self, frame: int) -> int:
        """How many of the steps a frame's picture includes."""
        return frame + self.recording.problem.bandit

    @functools.cached_property
    def ended(self) -> Array:
        return np.asarray(self.transitions.terminated | self.transitions.truncated)

    @functools.cached_property
    def earned(self) -> Array:
        """For each step, its episode's reward up to and including it."""
        return np.concatenate([np.cumsum(piece.reward) for piece in self._episodes()])

    def _episodes(self) -> Iterator[Transitions]:
        cuts = [0, *(np.flatnonzero(self.ended[:-1]) + 1).tolist(), len(self.transitions)]
        for start, stop in itertools.pairwise(cuts):
            yield self.transitions.cut(slice(start, stop), self.transitions.steps[start:stop])

    def _moments(self, frames: list[int]) -> Iterator[Moment]:
        wanted = iter(map(self.taken, frames))
        taken: int | None = next(wanted)
        for piece in self._episodes():
            first = self.transitions.steps.index(piece.steps.start)
            states = States(self.recording, piece.run, piece.steps)
            observations = np.concatenate([piece.observation, piece.next_observation[-1:]])
            last = piece.steps[-1] == self.transitions.steps[-1]
            while taken is not None and (last or taken - first < len(piece)):
                count = taken - first
                yield Moment(
                    observations[: count + 1],
                    piece.action[:count],
                    piece.reward[:count],
                    {name: values[:count] for name, values in piece.info.items()},
                    bool(count and piece.terminated[count - 1]),
                    functools.partial(states.after, count),
                )
                taken = next(wanted, None)

    def scenes(self, frames: list[int]) -> Iterator[Scene]:
        """The environment's own picture of each of some frames, or else a plot of what was observed."""
        recording, steps = self.recording, self.transitions.steps
        traces = Traces(recording.problem, self.transitions)
        drawing = environment_with(recording, "draw", steps.start) is not None
        for frame, moment in zip(frames, self._moments(frames), strict=True):
            scene = None
            if drawing:
                with blaming_environment(recording):
                    scene = recording.experiment.plugins_at(steps[min(frame, len(steps) - 1)]).environment.draw(moment)
                    if not isinstance(scene, Scene | None):
                        raise TypeError("draw() must return a Scene")
            drawing = scene is not None
            yield scene or traces.scene(frame, moment.observations[-1])
