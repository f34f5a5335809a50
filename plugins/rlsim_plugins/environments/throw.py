from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim import Array, Box, Coordinate, Dimension, Discrete, Environment, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import clip, radians, sin
from rlsim.parts import variant
from rlsim.scene import Circle, Line, Moment, Scene, Shape, Text


@attrs.frozen
class Throw(Environment):
    """Throw a ball as far as possible. A bandit whose actions are launch angles."""

    angle_step: float = setting(
        1.0, "degrees between neighbouring angles, which go up to 90", at_least=0.001, at_most=90
    )
    speed: float = setting(100.0, "launch speed in m/s", above=0)
    noise: float = setting(0.1, "the speed varies uniformly by up to this share", at_least=0, at_most=1)
    gravity: float = setting(9.81, "in m/s²", above=0)
    continuous: bool = setting(False, "any angle from 0 to 90, in place of steps")

    def prepare(self) -> "Throw":
        return variant(self, ContinuousThrow) if self.continuous else self

    def angle_of(self, action: Any) -> float:
        return float(self.angles[action])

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

    def draw(self, moment: Moment) -> Scene:
        """The latest throw's arc, over those of the few before it."""
        far = (self.speed * (1 + self.noise)) ** 2 / self.gravity  # no throw goes further, or half as high
        shapes: list[Shape] = [Line([(0, 0), (far, 0)], colour="grey")]
        time = np.linspace(0, 1, 33)
        for age in reversed(range(min(8, len(moment.actions)))):
            angle = self.angle_of(moment.actions[-1 - age])
            distance = moment.rewards[-1 - age]
            height = distance * np.tan(np.radians(angle)) / 4 if angle < 90 else self.speed**2 / (2 * self.gravity)
            arc = np.column_stack([distance * time, 4 * height * time * (1 - time)])
            shapes.append(Line(arc, 1.5, colour="sky", opacity=0.5) if age else Line(arc, 2.5, colour="blue"))
            if not age:
                shapes.append(Circle((distance, 0), 0.014 * far, colour="orange"))
                shapes.append(Text((distance, -0.045 * far), f"{distance:,.4g} m", 15))
                shapes.append(Text((far, 0.48 * far), f"{angle:g}°", 22, "end"))
        return Scene(shapes, (-0.08 * far, 1.08 * far), (-0.09 * far, 0.54 * far), seconds=0.25)


@attrs.frozen
class ContinuousThrow(Throw):
    def angle_of(self, action: Any) -> float:
        return clip(float(action[0]), 0.0, 90.0)

    def describe(self) -> Problem:
        angles = Box((Dimension("angle", 0, 90, "°"),))
        return Problem(actions=angles, discount=0, info=("regret",), reward_unit="m", steps=100_000)

    def step(self, state: int, action: Any, rng: Rng) -> Outcome:
        gust = rng.uniform(1 - self.noise, 1 + self.noise)
        furthest = self.speed * self.speed / self.gravity
        reach = furthest * sin(2 * radians(action[0]))
        regret = (furthest - reach) * (1 + self.noise * self.noise / 3)
        return Outcome(state, reward=reach * gust * gust, info=(regret,))


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Throw
