from typing import Any, Self

import attrs

from rlsim import Agent, Rng, Step, ValuePolicy, hookimpl
from rlsim.parts import DiscountingAgent, require_policy


@attrs.frozen
class QLearning(DiscountingAgent):
    """An action is worth its reward, plus the discounted value of the best action that can follow."""

    per_env = ()
    usual_policy = "eg"

    def prepare(self) -> Self:
        require_policy(self, ValuePolicy)
        return super().prepare()

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        target = step.reward
        if not step.terminated:  # a time limit is not an ending
            target += self.gamma * self.policy.best_value(memory, step.next_observation, step.next_allowed)
        return notes, self.policy.learn(memory, step.observation, step.action, target)


@hookimpl
def rlsim_agent() -> type[Agent]:
    return QLearning
