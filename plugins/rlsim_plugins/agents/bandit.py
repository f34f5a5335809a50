from typing import Any

import attrs

from rlsim import Agent, Rng, Step, ValuePolicy, hookimpl
from rlsim.parts import require_policy


@attrs.frozen
class Bandit(Agent):
    """An action is worth its own reward, and nothing that follows."""

    per_env = ()
    usual_policy = "eg"

    def prepare(self) -> "Bandit":
        require_policy(self, ValuePolicy)
        return self

    def is_off_policy(self) -> bool:
        return self.problem.bandit

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        return notes, self.policy.learn(memory, step.observation, step.action, step.reward)


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Bandit
