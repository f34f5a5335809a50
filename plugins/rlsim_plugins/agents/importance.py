from typing import Any

import attrs

from rlsim import Agent, InputError, Rng, Step, hookimpl


@attrs.frozen
class Importance(Agent):
    """A reward counts 1 / probability times, and so stands for the steps at which its action was not played."""

    per_env = ()
    usual_policy = "exp3"

    def prepare(self) -> "Importance":
        if not hasattr(self.policy, "learn_weighted"):
            raise InputError(
                f"This agent teaches exp3. This policy works with `agent={self.policy.default_agent()!r}`."
            )
        return self

    def is_off_policy(self) -> bool:
        return True

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        if not step.probability > 0:
            raise ValueError("it needs the probability of each action")
        return notes, self.policy.learn_weighted(memory, step.action, step.reward, 1 / step.probability)


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Importance
