"""Sarsa: Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) - Q(S, A)], and its expected, n-step and λ forms."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np

from rlsim import Agent, Array, InputError, Rng, Step, ValuePolicy, hookimpl, setting
from rlsim.parts import (
    DiscountingAgent,
    TablePolicy,
    actor_for,
    empty_steps,
    load,
    put_step,
    require_linear,
    require_policy,
    step_in,
    variant,
    zeros,
)


class Notes(NamedTuple):
    """The step before, which waits for the action that follows it."""

    waiting: bool
    observation: Array  # one row
    action: Array  # one row
    reward: float
    trace: Array = np.zeros((0, 0))  # z, for Sarsa(λ)


@attrs.frozen
class Taken:
    policy: Any

    def value(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        return float(self.policy.value(memory, observation, action))


@attrs.frozen
class Expected:
    policy: Any

    def value(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        """Σ π(a|S) Q(S, a)."""
        if self.policy.greedy:
            return float(self.policy.best_value(memory, observation, allowed))
        values = self.policy.q.estimates(memory, observation)
        total = 0.0
        for cell, probability in enumerate(self.policy.probabilities(memory, observation, allowed)):
            total += probability * values[cell]
        return total


@attrs.frozen
class Sarsa(DiscountingAgent):
    """An action is worth its reward, plus the discounted value of the action that does follow."""

    expected: bool = setting(False, "Expected Sarsa: the mean value of the actions that might follow")
    n_step: int = setting(1, "rewards that a target sums before it trusts a value", at_least=1, at_most=100_000)
    trace_decay: float = setting(
        0.0, "λ: each error also teaches earlier steps, less by this each", at_least=0, at_most=1
    )
    replacing: bool = setting(True, "a visit sets the eligibility trace to 1, where false adds 1")

    per_env: ClassVar[Any] = ("waiting", "observation", "action", "reward", "trace")
    usual_policy = "eg"
    log_steps = 1_000_000

    def is_off_policy(self) -> bool:
        return self.expected and self.n_step == 1 and not self.trace_decay

    def prepare(self) -> "Sarsa":
        require_policy(self, ValuePolicy)
        has_probabilities = type(self.policy).probabilities is not ValuePolicy.probabilities
        if self.expected and not (isinstance(self.policy, TablePolicy) and has_probabilities):
            raise InputError("expected=true needs a policy that knows its probabilities, such as eg or ucb.")
        if self.trace_decay and self.n_step > 1:
            raise InputError("Give n_step or trace_decay, not both. Each says how far back a reward reaches.")
        if self.trace_decay:
            require_linear(self, "trace_decay")
            return variant(super().prepare(), SarsaLambda)
        return variant(super().prepare(), NStepSarsa) if self.n_step > 1 else super().prepare()

    @cached_property
    def actor(self) -> Any:
        return actor_for(self.policy)

    @cached_property
    def following(self) -> Taken | Expected:
        return Expected(self.policy) if self.expected else Taken(self.policy)

    def start(self, rng: Rng) -> Any:
        return Notes(False, zeros(self.problem.observations, 1), zeros(self.problem.actions, 1), 0.0)

    def final_value(self, memory: Any, step: Step, rng: Rng) -> float:
        """Of what follows an episode's last step. A time limit is not an ending, so imagine the next action."""
        if step.terminated:
            return 0.0
        action, _ = self.actor.act(memory, step.next_observation, step.next_allowed, rng)
        return self.following.value(memory, step.next_observation, step.next_allowed, action)

    def update(self, notes: Notes, memory: Any, observation: Any, action: Any, target: float) -> Any:
        return self.policy.learn(memory, observation, action, target)

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        if notes.waiting:
            target = notes.reward + self.gamma * self.following.value(
                memory, step.observation, step.allowed, step.action
            )
            memory = self.update(notes, memory, load(notes.observation, 0), load(notes.action, 0), target)
        ended = step.terminated or step.truncated
        if ended:
            target = step.reward + self.gamma * self.final_value(memory, step, rng)
            memory = self.update(notes, memory, step.observation, step.action, target)
            notes.trace[:] = 0.0
        notes.observation[0] = step.observation
        notes.action[0] = step.action
        return notes._replace(waiting=not ended, reward=step.reward), memory


@attrs.frozen
class SarsaLambda(Sarsa):
    """w ← w + α δ z, where z ← γ λ z + the features of (S, A)."""

    def start(self, rng: Rng) -> Any:
        return super().start(rng)._replace(trace=np.zeros_like(self.policy.start(rng).values))

    def update(self, notes: Notes, memory: Any, observation: Any, action: Any, target: float) -> Any:
        trace = notes.trace
        rows = self.policy.q.features(memory, observation)
        cell = self.policy.actions.cell(action)
        error = target - self.policy.value(memory, observation, action)
        trace *= self.gamma * self.trace_decay
        if self.replacing:
            for row in rows:
                trace[row, cell] = 0.0
        memory = self.policy.learn(memory, observation, action, target)  # this step's own share of z
        memory.values[:] += self.policy.q.rate * error * trace
        for row in rows:
            trace[row, cell] += 1.0
        return memory


class Window(NamedTuple):
    steps: Any  # the latest n, with step t in the row t mod n
    length: int = 0  # of the episode so far


@attrs.frozen
class NStepSarsa(Sarsa):
    """The target of step τ is the sum of n discounted rewards, and then γⁿ Q(S, A) at step τ + n."""

    per_env: ClassVar[Any] = Window._fields

    def start(self, rng: Rng) -> Any:
        return Window(empty_steps(self.problem, self.n_step))

    def teach(self, notes: Window, memory: Any, first: int, stop: int, value: float) -> Any:
        """Step `first`, from the rewards before step `stop` and the value there."""
        for time in reversed(range(first, stop)):
            value = notes.steps.reward[time % self.n_step] + self.gamma * value
        taught = step_in(notes.steps, first % self.n_step)
        return self.policy.learn(memory, taught.observation, taught.action, value)

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        time = notes.length
        if time >= self.n_step:
            value = self.following.value(memory, step.observation, step.allowed, step.action)
            memory = self.teach(notes, memory, time - self.n_step, time, value)
        put_step(notes.steps, time % self.n_step, step)
        if not (step.terminated or step.truncated):
            return notes._replace(length=time + 1), memory
        value = self.final_value(memory, step, rng)
        for first in range(max(time + 1 - self.n_step, 0), time + 1):
            memory = self.teach(notes, memory, first, time + 1, value)
        return notes._replace(length=0), memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Sarsa
