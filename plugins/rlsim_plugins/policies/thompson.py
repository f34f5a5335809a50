import math
from functools import cached_property
from typing import Any, Literal, Self

import attrs

from rlsim import AUTO, Array, Auto, Policy, Rng, hookimpl, setting
from rlsim.math import log, sqrt
from rlsim.parts import Table, TablePolicy, best


def gamma(shape: float, rng: Rng) -> float:
    """A draw from the gamma distribution, for a shape of at least 1, by Marsaglia and Tsang's method."""
    mode = shape - 1 / 3
    while True:
        normal = rng.normal()
        root = 1 + normal / sqrt(9 * mode)
        cube = root * root * root
        if cube > 0 and -rng.exponential() < 0.5 * normal * normal + mode * (1 - cube + log(cube)):
            return mode * cube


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
            return rng.normal(value, deviation / sqrt(visits))
        if not 0 <= value <= 1:
            raise ValueError("posterior=beta needs rewards from 0 to 1. Use posterior=gaussian")
        wins = gamma(1 + visits * value, rng)
        return wins / (wins + gamma(1 + visits * (1 - value), rng))

    def act(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        state, draws, deviation = self.state(memory, observation), self.ranking, self.deviation(memory)
        for action in range(len(draws)):
            draws[action] = self.sample(memory.visits[state, action], memory.values[state, action], deviation, rng)
        return self.actions.point(best(self.masked(draws, allowed), rng)[0]), math.nan

    def probability(self, memory: Table, observation: Any, allowed: Array, action: Any) -> float:
        return math.nan


@hookimpl
def rlsim_policy() -> type[Policy]:
    return Thompson
