"""The environment decides what happens. The engine owns time limits, resets, seeding and recording."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from rlsim.contract.plugin import Plugin
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.scene import Moment, Scene


class Outcome(NamedTuple):
    """What one action led to."""

    state: Any
    reward: float = 0.0
    terminated: bool = False  # the episode reached a true ending
    truncated: bool = False  # the episode was cut short by something other than `Problem.time_limit`
    info: tuple[float, ...] = ()  # in the order of `Problem.info`


class Data(NamedTuple):
    """What an environment has read from outside: the problem that it found there, and arrays with equally many rows."""

    problem: Problem
    arrays: Mapping[str, Any]


class KnownModel(NamedTuple):
    """Its states are the Discrete observations."""

    starts: Any  # the chance of each
    outcomes: Any  # [state][action] lists each (chance, next state, reward, terminated)
    allowed: Any = None  # a function from a state to its mask


@attrs.frozen
class Environment(Plugin):
    """Requires `describe`, `reset` and `step`."""

    def describe(self) -> Problem:
        raise NotImplementedError

    def reset(self, rng: Rng) -> Any:
        """The state in which an episode starts."""
        raise NotImplementedError

    def step(self, state: Any, action: Any, rng: Rng) -> Outcome:
        """Apply an action. The engine has checked it, and has clipped or wrapped a continuous one into its space."""
        raise NotImplementedError

    def restart(self, state: Any, rng: Rng) -> Any:
        """`reset` for every episode but the first, for an environment that keeps something from the one before."""
        return self.reset(rng)

    def observe(self, state: Any) -> Any:
        """What the policy sees: an int for a Discrete space, otherwise a flat tuple or array."""
        return state

    def allowed(self, state: Any, action: int) -> bool:
        """Whether a Discrete action may be taken. At least one must be, unless the episode has terminated.

        Where an action has several whole elements, `action` numbers the values of one element after another.
        """
        return True

    def vet_ending(self, states: Iterable[Any]) -> None:
        """Raise `InputError` for a mistake that only shows in the runs' last states. This is never compiled."""

    def expected_reward(self, state: Any, action: int) -> float:
        """The true mean reward of an action, for plots to compare estimates with."""
        raise NotImplementedError

    def reward_samples(self, state: Any, rng: Rng) -> Mapping[str, float]:
        """One draw from each named source of reward, for `rlsim plot rewards`. This is never compiled."""
        raise NotImplementedError

    def known_model(self) -> KnownModel | None:
        """For `rlsim solve`, where it cannot explore `step`. This is never compiled."""
        return None

    def backdrop(self) -> Scene | None:
        """What `rlsim plot map` draws over its colours, in the coordinates of the observations. Never compiled."""
        return None

    def draw(self, moment: Moment) -> Scene | None:
        """The picture of an episode so far. With None, observations are plotted instead. This is never compiled."""
        return None
