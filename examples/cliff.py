"""Cliff walking, example 6.6 of Sutton and Barto, as a plugin that needs no package.

rlsim run cliff eg --agent sarsa --plugin examples/cliff.py
"""

import attrs

from rlsim import Coordinate, Discrete, Environment, Outcome, Problem, Rng, setting

UP, RIGHT, DOWN, LEFT = range(4)
START = 0


@attrs.frozen
class Cliff(Environment):
    """Walk from the bottom left of a grid to the bottom right. The cells between the two are a cliff."""

    width: int = setting(12, "cells from left to right", at_least=2, at_most=1000)
    height: int = setting(4, "cells from bottom to top", at_least=2, at_most=1000)
    fall_reward: float = setting(-100.0, "for stepping off the cliff, which leads back to the start")

    def describe(self) -> Problem:
        cells = range(self.width * self.height)  # row by row from the bottom left
        x = Coordinate("x", [cell % self.width for cell in cells])
        y = Coordinate("y", [cell // self.width for cell in cells])
        return Problem(
            observations=Discrete(len(cells), "cell", coordinates=(x, y)),
            actions=Discrete(4, "move", labels=("up", "right", "down", "left")),
            discount=1,
            time_limit=10_000,  # so that a policy which walks in circles still finishes its episodes
            info=("fell",),
            episodes=500,
        )

    def reset(self, rng: Rng) -> int:
        return START

    def step(self, state: int, action: int, rng: Rng) -> Outcome:
        x = min(max(state % self.width + (action == RIGHT) - (action == LEFT), 0), self.width - 1)
        y = min(max(state // self.width + (action == UP) - (action == DOWN), 0), self.height - 1)
        if y == 0 and 0 < x < self.width - 1:
            return Outcome(START, reward=self.fall_reward, info=(1.0,))
        return Outcome(y * self.width + x, reward=-1.0, terminated=y == 0 and x == self.width - 1, info=(0.0,))
