import math
from functools import cached_property
from typing import Any, Literal, Self

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, Policy, Rng, hookimpl, setting
from rlsim.math import sqrt
from rlsim.parts import Table, TablePolicy, random_argmax


@attrs.frozen
class Thompson(TablePolicy):
    """Thompson sampling: draw each action's mean from its posterior, and play the highest draw.

    An action's probability has no closed form, so it is recorded as NaN.
    """

    posterior: Literal["gaussian", "beta"] | Auto = setting(AUTO, "auto is beta on a bandit that pays 0 or 1")

    def prepare(self) -> Self:
        if self.posterior != AUTO:
            return super().prepare()
        coins = self.problem.bandit and self.problem.binary_rewards
        return attrs.evolve(super().prepare(), posterior="beta" if coins else "gaussian")

    @cached_property
    def beta(self) -> bool:
        return self.posterior == "beta"

    def estimate(self, visits: float, value: float) -> float:
        """The posterior mean."""
        return (1 + visits * value) / (2 + visits) if self.beta else value

    def sample(self, visits: float, value: float, deviation: float, rng: Rng) -> float:
        if visits == 0 and (self.tries_all or not self.beta):
            return math.inf
        if not self.beta:
            return float(rng.normal(value, deviation / sqrt(visits)))
        if not 0 <= value <= 1:
            raise ValueError("posterior=beta needs rewards from 0 to 1. Use posterior=gaussian")
        return float(rng.beta(1 + visits * value, 1 + visits * (1 - value)))

    def act(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        state = self.state(memory, observation)
        deviation = self.deviation(memory)
        draws = np.zeros(len(memory.values[state]))
        for action in range(len(draws)):
            draws[action] = self.sample(memory.visits[state, action], memory.values[state, action], deviation, rng)
        return self.actions.point(random_argmax(self.masked(draws, allowed), rng)[0]), math.nan

    def probability(self, memory: Table, observation: Any, allowed: Array, action: Any) -> float:
        return math.nan


@hookimpl
def rlsim_policy() -> type[Policy]:
    return Thompson
