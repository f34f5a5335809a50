from functools import cached_property

import attrs
import numpy as np

from rlsim import Array, Coordinate, Discrete, Environment, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import radians, sin


@attrs.frozen
class Throw(Environment):
    """Throw a ball as far as possible. A bandit whose actions are launch angles."""

    angle_step: float = setting(
        1.0, "degrees between neighbouring angles, which go up to 90", at_least=0.001, at_most=90
    )
    speed: float = setting(100.0, "launch speed in m/s", above=0)
    noise: float = setting(0.1, "the speed varies uniformly by up to this share", at_least=0, at_most=1)
    gravity: float = setting(9.81, "in m/s²", above=0)

    @cached_property
    def angles(self) -> Array:
        return self.angle_step * np.arange(1, int(90 / self.angle_step + 1e-9) + 1)

    @cached_property
    def reach(self) -> Array:
        """The range at each angle, v² sin 2θ / g, without noise."""
        return np.array(
            [self.speed * self.speed * sin(2 * radians(angle)) / self.gravity for angle in self.angles.tolist()]
        )

    @cached_property
    def best_reward(self) -> float:
        return self.expected_reward(0, int(self.reach.argmax()))

    def describe(self) -> Problem:
        angles = Discrete(len(self.angles), "angle", coordinates=(Coordinate("angle", self.angles, "°"),))
        return Problem(actions=angles, discount=0, info=("regret", "optimal"), reward_unit="m", steps=1_000_000)

    def reset(self, rng: Rng) -> int:
        return 0

    def step(self, state: int, action: int, rng: Rng) -> Outcome:
        gust = rng.uniform(1 - self.noise, 1 + self.noise)
        regret = self.best_reward - self.expected_reward(state, action)
        return Outcome(
            state, reward=self.reach[action] * gust * gust, info=(regret, regret <= 1e-14 * self.best_reward)
        )

    def expected_reward(self, state: int, action: int) -> float:
        return float(self.reach[action] * (1 + self.noise * self.noise / 3))


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Throw
