"""Q-learning: Q(S, A) ← Q(S, A) + α [R + γ max Q(S′, ·) - Q(S, A)], and its double form."""

from typing import Any, NamedTuple

import attrs

from rlsim import Agent, Rng, Step, ValuePolicy, hookimpl, setting
from rlsim.parts import DiscountingAgent, random_argmax, require_linear, require_policy, variant


@attrs.frozen
class QLearning(DiscountingAgent):
    """An action is worth its reward, plus the discounted value of the best action that can follow."""

    double: bool = setting(False, "keep two estimates: one picks the best next action, and the other values it")

    per_env = ()
    usual_policy = "eg"
    log_steps = 1_000_000

    def prepare(self) -> "QLearning":
        require_policy(self, ValuePolicy)
        if self.double:
            require_linear(self, "double=true")
        return variant(super().prepare(), DoubleQLearning) if self.double else super().prepare()

    def is_off_policy(self) -> bool:
        return True

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        target = step.reward
        if not step.terminated:  # a time limit is not an ending
            target += self.gamma * self.policy.best_value(memory, step.next_observation, step.next_allowed)
        return notes, self.policy.learn(memory, step.observation, step.action, target)


class Notes(NamedTuple):
    half_gap: Any  # (Q₁ - Q₂) / 2, laid out as the policy's values, which are (Q₁ + Q₂) / 2


@attrs.frozen
class DoubleQLearning(QLearning):
    """A coin picks which of Q₁ and Q₂ learns. The policy plays by their mean."""

    def start(self, rng: Rng) -> Notes:
        return Notes(0.0 * self.policy.start(rng).values)

    def estimates(self, notes: Notes, memory: Any, observation: Any, side: float) -> Any:
        """Q₁ for a `side` of 1, and Q₂ for -1."""
        gaps = self.policy.q.estimates(memory._replace(values=notes.half_gap), observation)
        return self.policy.q.estimates(memory, observation) + side * gaps

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        side = 1.0 if rng.random() < 0.5 else -1.0
        target = step.reward
        if not step.terminated:
            own = self.policy.masked(self.estimates(notes, memory, step.next_observation, side), step.next_allowed)
            best, _ = random_argmax(own, rng)
            target += self.gamma * self.estimates(notes, memory, step.next_observation, -side)[best]
        cell = self.policy.actions.cell(step.action)
        error = target - self.estimates(notes, memory, step.observation, side)[cell]
        # When one of the two moves, their mean and half their gap each move half as far.
        before = self.policy.value(memory, step.observation, step.action)
        memory = self.policy.learn(memory, step.observation, step.action, before + error / 2)
        moved = self.policy.value(memory, step.observation, step.action) - before
        rows = self.policy.q.features(memory, step.observation)
        for row in rows:
            notes.half_gap[row, cell] += side * moved / len(rows)
        return notes, memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return QLearning
