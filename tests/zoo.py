"""Plugins that reach the corners of the engine and the format."""

import math
import time
from typing import NamedTuple

import attrs
import numpy as np

from rlsim import Box, Dimension, Discrete, Environment, Group, Outcome, Policy, Problem, setting


class Place(NamedTuple):
    cell: int
    fuel: float


@attrs.frozen
class Corridor(Environment):
    """Restricted actions that count from -1, a Group of observations, info, and both kinds of ending."""

    length: int = setting(6, "cells", at_least=2)
    cost: float = setting(1.0, "of a step")

    def describe(self):
        seen = Group({"where": Discrete(self.length, start=10), "tank": Group({"fuel": Box([Dimension("l", 0, 1)])})})
        return Problem(observations=seen, actions=Discrete(3, start=-1), time_limit=9, info=("slip",), steps=500)

    def reset(self, rng):
        return Place(rng.integers(2), rng.random())

    def allowed(self, state, action):
        return action > 0 or state.cell > 0

    def step(self, state, action, rng):
        slip = rng.random() < 0.2
        cell = state.cell + (0 if slip else action - 1)
        return Outcome(Place(cell, state.fuel * 0.9), -self.cost, cell == self.length - 1, info=(slip,))


@attrs.frozen
class Trap(Environment):
    """Misbehaves in one way at one step of the runs whose first draw is low."""

    fault: int = setting(0, "1: NaN reward, 2: index past an array, 3: observation outside the space, 4: raises")
    at: int = setting(37, "step")
    pays: list[float] = setting([1.0, 2.0], "by action")

    def describe(self):
        return Problem(observations=Discrete(2), actions=Discrete(2), steps=100)

    def reset(self, rng):
        return 0, rng.random()

    def observe(self, state):
        return 2 if self.fault == 3 and state[0] == self.at + 1 and state[1] < 0.5 else 0

    def allowed(self, state, action):
        return action == 0 or state[0] != self.at or state[1] >= 0.5

    def step(self, state, action, rng):
        fault = self.fault if state[0] == self.at and state[1] < 0.5 else 0
        if fault == 4:
            raise RuntimeError("the floor gave way")
        return Outcome((state[0] + 1, state[1]), math.nan if fault == 1 else self.pays[action + 2 * (fault == 2)])


@attrs.frozen
class Stubborn(Policy):
    action: float = setting(0.0, "always taken")

    def act(self, memory, observation, allowed, rng):
        return self.action, 1.0


@attrs.frozen
class Lost(Policy):
    def act(self, memory, observation, allowed, rng):
        return (0.0, math.inf), 1.0


@attrs.frozen
class Sleepy(Environment):
    """Quick at first, then slow, so that no estimate of its pace holds."""

    compiled = False

    def describe(self):
        return Problem(actions=Discrete(2), discount=0, steps=10**6)

    def reset(self, rng):
        return 0

    def observe(self, state):
        return 0

    def step(self, state, action, rng):
        time.sleep(0.02 * (state > 3000))
        return Outcome(state + 1, rng.random())


@attrs.frozen
class Camera(Environment):
    """Image observations."""

    def describe(self):
        return Problem(
            observations=Box([Dimension("pixel", 0, 255)], (8, 6, 3), "uint8"), actions=Discrete(2), time_limit=5
        )

    def reset(self, rng):
        return np.full((8, 6, 3), rng.integers(200), np.uint8)

    def step(self, state, action, rng):
        state[rng.integers(8), rng.integers(6), action] = 255
        return Outcome(state, 1.0)


@attrs.frozen
class Treadmill(Environment):
    """Could end, for all that it says, but never does."""

    def describe(self):
        return Problem(actions=Discrete(2))

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return Outcome(state, -1.0)
