"""Dyna-Q: Q-learning from each real step, and then from steps that a model remembers."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim import Agent, Array, Rng, Step, ValuePolicy, hookimpl, setting
from rlsim.parts import (
    DiscountingAgent,
    count_allowed,
    empty_steps,
    put_step,
    random_allowed,
    require_linear,
    require_policy,
    step_in,
)


class Notes(NamedTuple):
    model: Any  # the latest step of each state and action, in the row state · actions + action
    taken: Array  # (state, action): 1 if the model has it
    states: Array  # those that have been observed, in the first `observed` places
    observed: int = 0


@attrs.frozen
class DynaQ(DiscountingAgent):
    """Q-learning that also plans: it replays the latest outcome of states and actions that it has tried."""

    planning: int = setting(5, "remembered steps to learn from after each real one", at_least=0, at_most=1_000_000)

    per_env = ()
    usual_policy = "eg"
    log_steps = 200_000

    def prepare(self) -> Self:
        require_policy(self, ValuePolicy)
        require_linear(self, "dyna-q", tiles=False)
        return super().prepare()

    def is_off_policy(self) -> bool:
        return True

    def start(self, rng: Rng) -> Notes:
        shape = self.policy.states.count, self.policy.actions.count
        model = empty_steps(self.problem, shape[0] * shape[1])
        return Notes(model, np.zeros(shape, np.uint8), np.zeros(shape[0], np.int64))

    def target(self, memory: Any, step: Step) -> float:
        if step.terminated:
            return step.reward
        return float(
            step.reward + self.gamma * self.policy.best_value(memory, step.next_observation, step.next_allowed)
        )

    def remember(self, notes: Notes, state: int, action: int, step: Step) -> Notes:
        if not notes.taken[state].any():
            notes.states[notes.observed] = state
            notes = notes._replace(observed=notes.observed + 1)
        notes.taken[state, action] = 1
        put_step(notes.model, state * notes.taken.shape[1] + action, step)
        return notes

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        policy = self.policy
        memory = policy.learn(memory, step.observation, step.action, self.target(memory, step))
        notes = self.remember(notes, policy.state(memory, step.observation), policy.actions.cell(step.action), step)
        for _ in range(self.planning):  # which counts no visits
            state = notes.states[rng.integers(notes.observed)]
            action = random_allowed(notes.taken[state], count_allowed(notes.taken[state]), rng)
            remembered = step_in(notes.model, state * notes.taken.shape[1] + action)
            memory.values[state, action] += policy.q.rate * (
                self.target(memory, remembered) - memory.values[state, action]
            )
        return notes, memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return DynaQ
