import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs

from rlsim import Array, Policy, Rng, hookimpl, setting
from rlsim.parts import Schedule, Table, TablePolicy, any_allowed, argmax_with_ties, break_tie, count_allowed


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

    def rank(self, table: Table, state: int, scores: Array) -> None:
        visits, values = self.row(table, state)
        for action in range(len(scores)):
            scores[action] = math.inf if self.tries_all & (visits[action] == 0) else values[action]

    def exploring(self, table: Table, top_score: float, allowed: Array) -> tuple[float, int]:
        """Epsilon at this moment, which is 0 while untried actions come first, and how many actions share it."""
        epsilon = 0.0 if top_score == math.inf else self.schedule.at(table.steps)
        return epsilon, count_allowed(self.actions.allowed_cells(allowed)) if self.restricted else len(self.ranking)

    def act(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        scores = self.ranked(memory, observation, allowed)
        leader, ties = argmax_with_ties(scores)
        epsilon, count = self.exploring(memory, scores[leader], allowed)
        if rng.random() < epsilon:
            cell = (
                any_allowed(self.actions.allowed_cells(allowed), count, rng) if self.restricted else rng.integers(count)
            )
        else:
            cell = break_tie(scores, leader, ties, rng)
        return self.actions.point(cell), chance(scores[cell], scores[leader], ties, epsilon, count)

    def probabilities(self, memory: Table, observation: Any, allowed: Array) -> Array:
        scores = self.ranked(memory, observation, allowed)
        leader, ties = argmax_with_ties(scores)
        top = scores[leader]
        epsilon, count = self.exploring(memory, top, allowed)
        for cell in range(len(scores)):
            scores[cell] = chance(scores[cell], top, ties, epsilon, count)
        return scores

    def scores(self, memory: Table, observation: Any, allowed: Array) -> Mapping[str, Any]:
        return {**super().scores(memory, observation, allowed), "epsilon": self.schedule.at(memory.steps)}


def chance(score: float, top_score: float, ties: int, epsilon: float, count: int) -> float:
    if score == -math.inf:  # not allowed
        return 0.0
    return epsilon / count + ((1 - epsilon) / ties if score == top_score else 0.0)


@hookimpl
def rlsim_policy() -> type[Policy]:
    return EpsilonGreedy
