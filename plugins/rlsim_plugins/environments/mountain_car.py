from typing import NamedTuple

import attrs
import numpy as np

from rlsim import Box, Dimension, Discrete, Environment, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import clip, cos, sin
from rlsim.scene import Circle, Line, Moment, Scene, Shape

LEFT_END = -1.2
RIGHT_END = 0.6
GOAL = 0.5
MAX_SPEED = 0.07


class Car(NamedTuple):
    position: float
    velocity: float


def height(position: float) -> float:
    return 0.3 * sin(3 * position)


@attrs.frozen
class MountainCar(Environment):
    """Rock a weak car out of a valley, at a cost of 1 a step. The dynamics of Gymnasium's MountainCar-v0."""

    time_limit: int = setting(200, "steps in an episode", at_least=1)
    force: float = setting(0.001, "speed gained in a step of pushing", at_least=0)
    gravity: float = setting(0.0025, "speed gained in a step on the steepest slope")

    def describe(self) -> Problem:
        observations = Box(
            (
                Dimension("position", LEFT_END, RIGHT_END, typical=(LEFT_END, RIGHT_END)),
                Dimension("velocity", -MAX_SPEED, MAX_SPEED, typical=(-MAX_SPEED, MAX_SPEED)),
            )
        )
        return Problem(
            observations=observations,
            actions=Discrete(3, "push", labels=("left", "none", "right")),
            time_limit=self.time_limit,
            solved=-110,
            steps=120_000,
        )

    def reset(self, rng: Rng) -> Car:
        return Car(rng.uniform(-0.6, -0.4), 0.0)

    def step(self, state: Car, action: int, rng: Rng) -> Outcome:
        gain = (action - 1) * self.force - self.gravity * cos(3 * state.position)
        velocity = clip(state.velocity + gain, -MAX_SPEED, MAX_SPEED)
        position = clip(state.position + velocity, LEFT_END, RIGHT_END)
        if position == LEFT_END and velocity < 0:
            velocity = 0.0
        return Outcome(Car(position, velocity), reward=-1.0, terminated=position >= GOAL and velocity >= 0)

    def draw(self, moment: Moment) -> Scene:
        position = float(moment.observations[-1, 0])
        shapes: list[Shape] = [
            Line([(x, height(x)) for x in np.linspace(LEFT_END, RIGHT_END, 40).tolist()], colour="grey"),
            Line([(GOAL, height(GOAL)), (GOAL, height(GOAL) + 0.15)], 3, colour="green"),
            Circle((position, height(position) + 0.045), 0.04, colour="green" if moment.terminated else "blue"),
        ]
        return Scene(shapes, (LEFT_END - 0.1, RIGHT_END + 0.1), (-0.4, 0.5), seconds=1 / 30)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return MountainCar
