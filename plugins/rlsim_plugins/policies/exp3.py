"""Exp3: π(a) ∝ exp(-η L(a)), where L(a) = Σ loss / probability over the steps that played a.

A loss is 0 for the highest reward so far, and 1 for the lowest.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, InputError, Policy, Rng, hookimpl, setting
from rlsim.math import exp, log, sqrt
from rlsim.parts import count_allowed, total_of


class Totals(NamedTuple):
    plays: Array  # Σ 1 / probability, for each action
    rewards: Array  # Σ reward / probability
    steps: int = 0
    lowest: float = math.inf
    highest: float = -math.inf


@attrs.frozen
class Exp3(Policy):
    """Exponential weights, for rewards that an opponent may choose. It pays no attention to observations."""

    rate: float | Auto = setting(AUTO, "η; auto is √(ln k / (k t)) at step t, with k actions", above=0)
    epsilon: float = setting(0.0, "chance of a random action", at_least=0, at_most=1)

    def prepare(self) -> "Exp3":
        if not (self.problem.bandit and self.problem.choices):
            raise InputError("exp3 is for bandits with Discrete actions. Try eg or pg.")
        return self

    def default_agent(self) -> str:
        return "importance"

    @cached_property
    def fixed_rate(self) -> float:
        """0 for `auto`."""
        return 0.0 if self.rate == AUTO else float(self.rate)

    def start(self, rng: Rng) -> Totals:
        return Totals(np.zeros(self.problem.choices), np.zeros(self.problem.choices))

    def losses(self, memory: Totals) -> Array:
        if not memory.lowest < memory.highest:
            return np.zeros(len(memory.plays))
        return (memory.highest * memory.plays - memory.rewards) / (memory.highest - memory.lowest)

    def eta(self, memory: Totals) -> float:
        count = len(memory.plays)
        return self.fixed_rate if self.fixed_rate else sqrt(log(float(count)) / (count * (memory.steps + 1)))

    def probabilities(self, memory: Totals, observation: Any, allowed: Array) -> Array:
        losses = self.losses(memory)
        least = np.where(allowed != 0, losses, math.inf).min()
        eta = self.eta(memory)
        weights = np.zeros(len(losses))
        for action, loss in enumerate(losses):
            weights[action] = exp(-eta * (loss - least)) if allowed[action] else 0.0
        return np.asarray(
            (1 - self.epsilon) / total_of(weights) * weights + self.epsilon / count_allowed(allowed) * allowed
        )

    def learn_weighted(self, memory: Totals, action: int, reward: float, weight: float) -> Totals:
        memory.plays[action] += weight
        memory.rewards[action] += weight * reward
        return memory._replace(
            steps=memory.steps + 1, lowest=min(memory.lowest, reward), highest=max(memory.highest, reward)
        )

    def scores(self, memory: Totals, observation: Any, allowed: Array) -> Mapping[str, Any]:
        return {"estimated loss": self.losses(memory), "rate": self.eta(memory)}


@hookimpl
def rlsim_policy() -> type[Policy]:
    return Exp3
