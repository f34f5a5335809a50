import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim import Array, Policy, Rng, hookimpl, setting
from rlsim.parts import Schedule, Table, TablePolicy, argmax_with_ties, break_tie


@attrs.frozen
class EpsilonGreedy(TablePolicy):
    """Epsilon-greedy: with chance epsilon any allowed action, else the one with the best value in this state."""

    epsilon: float = setting(0.1, "chance of a random action", at_least=0, at_most=1)
    final_epsilon: float | None = setting(
        None, "epsilon moves in a line to this over decay_steps", at_least=0, at_most=1
    )
    decay_steps: int = setting(100_000, "steps of learning until final_epsilon is reached", at_least=1)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.epsilon, self.final_epsilon, self.decay_steps)

    def priorities(self, table: Table, state: int) -> Array:
        priorities = np.zeros(len(table.values[state]))
        for action, value in enumerate(table.values[state]):
            untried = table.visits[state, action] == 0
            priorities[action] = math.inf if self.tries_all and untried else value
        return priorities

    def epsilon_now(self, table: Table, highest: float) -> float:
        """It is 0 while untried actions come first."""
        return 0.0 if highest == math.inf else self.schedule.at(table.steps)

    def act(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        values = self.allowed_priorities(memory, observation, allowed)
        best, ties = argmax_with_ties(values)
        epsilon = self.epsilon_now(memory, values[best])
        count = self.count_allowed(allowed)
        if rng.random() < epsilon:
            action = self.random_allowed(allowed, count, rng)
        else:
            action = break_tie(values, best, ties, rng)
        return self.actions.point(action), probability_of(values[action], values[best], ties, epsilon, count)

    def probabilities(self, memory: Table, observation: Any, allowed: Array) -> Array:
        values = self.allowed_priorities(memory, observation, allowed)
        best, ties = argmax_with_ties(values)
        epsilon = self.epsilon_now(memory, values[best])
        count = self.count_allowed(allowed)
        probabilities = np.zeros(len(values))
        for action, value in enumerate(values):
            probabilities[action] = probability_of(value, values[best], ties, epsilon, count)
        return probabilities

    def scores(self, memory: Table, observation: Any, allowed: Array) -> Mapping[str, Any]:
        return {**super().scores(memory, observation, allowed), "epsilon": self.schedule.at(memory.steps)}


def probability_of(value: float, highest: float, ties: int, epsilon: float, count: int) -> float:
    if value == -math.inf:  # not allowed
        return 0.0
    return epsilon / count + ((1 - epsilon) / ties if value == highest else 0.0)


@hookimpl
def rlsim_policy() -> type[Policy]:
    return EpsilonGreedy
