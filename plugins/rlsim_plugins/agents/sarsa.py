from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs

from rlsim import Agent, Array, Rng, Step, ValuePolicy, hookimpl
from rlsim.parts import DiscountingAgent, actor_for, load, require_policy, zeros


class Notes(NamedTuple):
    """The step before, which waits for the action that follows it."""

    waiting: bool
    observation: Array  # one row
    action: Array  # one row
    reward: float


@attrs.frozen
class Sarsa(DiscountingAgent):
    """An action is worth its reward, plus the discounted value of the action that does follow."""

    per_env = Notes._fields
    usual_policy = "eg"

    def prepare(self) -> Self:
        require_policy(self, ValuePolicy)
        return super().prepare()

    @cached_property
    def actor(self) -> Any:
        return actor_for(self.policy)

    def start(self, rng: Rng) -> Notes:
        return Notes(False, zeros(self.problem.observations, 1), zeros(self.problem.actions, 1), 0.0)

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        if notes.waiting:
            target = notes.reward + self.gamma * self.policy.value(memory, step.observation, step.action)
            memory = self.policy.learn(memory, load(notes.observation, 0), load(notes.action, 0), target)
        ended = step.terminated or step.truncated
        if ended:
            target = step.reward
            if not step.terminated:  # a time limit is not an ending, so imagine the next action
                following, _ = self.actor.act(memory, step.next_observation, step.next_allowed, rng)
                target += self.gamma * self.policy.value(memory, step.next_observation, following)
            memory = self.policy.learn(memory, step.observation, step.action, target)
        notes.observation[0] = step.observation
        notes.action[0] = step.action
        return Notes(not ended, notes.observation, notes.action, step.reward), memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Sarsa
