"""Environments that the built-in ones leave untested."""

import attrs
import numpy as np

from rlsim import Box, Dimension, Discrete, Environment, Outcome, Problem, setting
from rlsim.scene import Scene, Text

MARKUP, MATHS = "</script><b>bold</b>", "$x^$"


@attrs.frozen
class Wordy(Environment):
    """A bandit that has awkward text wherever text can go."""

    note: str = setting(MARKUP, "shown among the settings")

    def describe(self):
        actions = Discrete(3, MATHS, labels=(MARKUP, MATHS, "=1+1"))
        return Problem(actions=actions, discount=0, reward_unit=MATHS, info=("<b>" + MATHS,))

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return Outcome(state, rng.normal(action), info=(1.0,))

    def draw(self, moment):
        return Scene([Text((0, 0), MARKUP), Text((0, 0.5), MATHS)], (-1, 1), (-1, 1))


@attrs.frozen
class Walk(Environment):
    """It does not draw itself."""

    limit: int = setting(6, "steps in an episode")

    def describe(self):
        seen = Box([Dimension("place", unit="km")])
        return Problem(observations=seen, actions=Box([Dimension("stride", -1, 1)]), time_limit=self.limit)

    def reset(self, rng):
        return rng.normal(), 0

    def observe(self, state):
        return state[:1]

    def step(self, state, action, rng):
        return Outcome((state[0] + action[0] + rng.normal(), state[1] + 1), rng.random())


@attrs.frozen
class Stateful(Walk):
    """Its picture tells what only the state knows."""

    def draw(self, moment):
        place, age = moment.state
        return Scene([Text((0, 0), f"{age} {np.float32(place) == moment.observations[-1, 0]}")], (-1, 1), (-1, 1))


@attrs.frozen
class Static(Walk):
    """Pictures that do not compress."""

    def draw(self, moment):
        return Scene.of_pixels(np.random.default_rng(len(moment.actions)).integers(256, size=(200, 480, 3), dtype="u1"))


@attrs.frozen
class Broken(Walk):
    def draw(self, moment):
        return Scene([Text((0, 0), "", colour="mauve")], (0, 1), (0, 1))
