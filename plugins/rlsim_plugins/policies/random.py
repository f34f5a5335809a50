from functools import cached_property
from typing import Any

import attrs

from rlsim import Array, Policy, Rng, hookimpl
from rlsim.parts import count_allowed, uniform_over


@attrs.frozen
class Random(Policy):
    """Every allowed action is equally likely. The baseline that any learner should beat."""

    def prepare(self) -> "Random":
        _ = self.uniform  # refuses unbounded actions
        return self

    @cached_property
    def uniform(self) -> Any:
        return uniform_over(self.problem)

    def act(self, memory: tuple[()], observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        action, probability = self.uniform.sample(allowed, rng)
        return action, probability

    def likeliest(self, memory: tuple[()], observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.act(memory, observation, allowed, rng)  # all are tied

    def probability(self, memory: tuple[()], observation: Any, allowed: Array, action: Any) -> float:
        return float(self.uniform.probability(allowed, action))

    def probabilities(self, memory: tuple[()], observation: Any, allowed: Array) -> Array:
        return allowed / count_allowed(allowed)


@hookimpl
def rlsim_policy() -> type[Policy]:
    return Random
