from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim import Agent, Array, Rng, Step, hookimpl, setting
from rlsim.math import clip, exp, sqrt
from rlsim.parts import (
    GradientAgent,
    Network,
    Optimizer,
    RunningMoments,
    Unchanged,
    add_scaled,
    advantages,
    clear,
    inputs_for,
    load,
    norm,
    scale,
    store,
    unknown_ranges,
    zeros,
)


class Rollout(NamedTuple):
    """A row for each step since the last update."""

    observation: Array
    allowed: Array
    action: Array
    log_probability: Array
    target: Array  # the critic's value, until the update adds the advantage
    advantage: Array  # the temporal-difference error, until the update sums it
    ended: Array


class Notes(NamedTuple):
    rollout: Rollout
    critic: Array
    critic_moments: Array
    moments: Array
    statistics: Array  # of the critic's inputs
    unit: float = 1.0  # the value of an output of 1, so that the critic works at any scale of reward
    steps: int = 0
    updates: int = 0
    loss: float = 0.0  # these are means over the latest update
    value_loss: float = 0.0
    entropy: float = 0.0
    gradient_norm: float = 0.0


@attrs.frozen
class ProximalPolicyOptimization(GradientAgent):
    """Proximal policy optimisation: a learned baseline, generalised advantages, and clipped passes over them."""

    rollout: int = setting(512, "steps between updates", at_least=2, at_most=10_000_000)
    epochs: int = setting(2, "passes over each rollout", at_least=1)
    minibatch: int = setting(128, "steps in each gradient", at_least=1)
    gae_lambda: float = setting(0.8, "0 trusts the critic after one step; 1 trusts only rewards", at_least=0, at_most=1)
    clip_range: float = setting(
        0.2, "an action's probability gains nothing from changing by more than this share", above=0
    )
    max_gradient_norm: float = setting(0.5, "longer gradients are shortened to this", above=0)
    critic_hidden: list[int] = setting([32], "widths of the critic's hidden layers", at_least=1)
    critic_learning_rate: float = setting(0.01, "the critic always uses Adam", above=0)
    critic_inputs: Literal["observed", "bounds"] = setting(
        "observed", "what scales an observation that has no typical range", formerly="bounds"
    )
    entropy_bonus: float = setting(0.01, "weight of the policy's entropy in what is maximised", at_least=0)

    reports = (*GradientAgent.reports, "value_loss")

    def usual_rate(self) -> float:
        """Half of the policy's. One that can move fast gets at least 0.1, as clipping guards each update."""
        half = 0.5 * float(self.policy.stride)
        return max(half, 0.1) if half > 0.02 else half

    @cached_property
    def normalizer(self) -> RunningMoments | Unchanged:
        measured = self.critic_inputs == "observed" and unknown_ranges(self.problem.observations).any()
        return RunningMoments.of(self.problem.observations) if measured else Unchanged()

    @cached_property
    def network(self) -> Network:
        inputs = inputs_for(self.problem.observations, scaled=isinstance(self.normalizer, Unchanged))
        return Network(inputs, self.critic_hidden, 1)

    @cached_property
    def critic_climber(self) -> Optimizer:
        return Optimizer(self.network.size)

    @cached_property
    def gradient(self) -> Array:
        return np.zeros(self.policy.size)

    @cached_property
    def critic_gradient(self) -> Array:
        return np.zeros(self.network.size)

    @cached_property
    def order(self) -> Array:
        return np.zeros(self.rollout, np.int64)

    def start(self, rng: Rng) -> Notes:
        problem, rows = self.problem, self.rollout
        allowed = np.ones((rows if problem.restricted else 1, problem.mask_size), np.uint8)
        rollout = Rollout(
            observation=zeros(problem.observations, rows),
            allowed=allowed,
            action=zeros(problem.actions, rows),
            log_probability=np.zeros(rows),
            target=np.zeros(rows),
            advantage=np.zeros(rows),
            ended=np.zeros(rows, bool),
        )
        return Notes(
            rollout,
            self.network.initial(rng, last_gain=0.0),
            self.critic_climber.start(),
            self.climber.start(),
            self.normalizer.start(),
        )

    def value(self, notes: Notes, observation: Any) -> float:
        inputs = self.normalizer.apply(notes.statistics, observation)
        return float(notes.unit * self.network.forward(notes.critic, inputs)[0])

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        rollout, row = notes.rollout, notes.steps % self.rollout
        self.normalizer.update(notes.statistics, step.observation)
        value = self.value(notes, step.observation)
        future = 0.0 if step.terminated else self.value(notes, step.next_observation)  # a time limit is not an ending
        store(rollout.observation, row, step.observation)
        store(rollout.allowed, row % len(rollout.allowed), step.allowed)
        store(rollout.action, row, step.action)
        rollout.log_probability[row] = self.policy.log_probability(memory, step.observation, step.allowed, step.action)
        rollout.target[row], rollout.advantage[row] = value, step.reward + self.gamma * future - value
        rollout.ended[row] = step.terminated or step.truncated
        early = notes.entropy - (rollout.log_probability[row] + notes.entropy) / (row + 1)  # the mean surprise so far
        notes = notes._replace(steps=notes.steps + 1, entropy=notes.entropy if notes.updates else early)
        if row + 1 < self.rollout:
            return notes, memory
        return self.update(self.appraise(notes), memory, rng)

    def appraise(self, notes: Notes) -> Notes:
        """Finish the targets, standardise the advantages, and move the critic's unit without changing its values."""
        target, advantage = notes.rollout.target, notes.rollout.advantage
        advantages(advantage, notes.rollout.ended, self.gamma * self.gae_lambda)
        mean = 0.0
        for row in range(self.rollout):
            target[row] += advantage[row]
            mean += advantage[row] / self.rollout
        for row in range(self.rollout):
            advantage[row] -= mean
        spread, size = norm(advantage) / sqrt(self.rollout), norm(target) / sqrt(self.rollout)
        scale(advantage, 1 / spread if spread > 1e-9 * abs(mean) else 0.0)
        unit = max(size, 0.9 * notes.unit if notes.updates else 0.0) if size else notes.unit
        self.network.scale_outputs(notes.critic, notes.unit / unit)
        return notes._replace(unit=unit)

    def update(self, notes: Notes, memory: Any, rng: Rng) -> tuple[Notes, Any]:
        order, updates = self.order, notes.updates
        loss = value_loss = entropy = length = 0.0
        for _ in range(self.epochs):
            for row in range(self.rollout):  # shuffled inside out
                other = rng.integers(row + 1)
                order[row] = order[other]
                order[other] = row
            for first in range(0, self.rollout, self.minibatch):
                count = min(self.minibatch, self.rollout - first)
                clear(self.gradient)
                clear(self.critic_gradient)
                for index in range(first, first + count):
                    objective, spread = self.add_policy_gradient(notes.rollout, order[index], memory, 1 / count)
                    loss, entropy = loss - objective, entropy + spread
                    value_loss += self.add_critic_gradient(notes, order[index], 1 / count)
                size = norm(self.gradient)
                scale(self.gradient, self.max_gradient_norm / max(size, self.max_gradient_norm))
                self.climber.scale(self.gradient, notes.moments, updates, self.rate.at(notes.steps))
                memory = self.policy.ascend(memory, self.gradient)
                self.critic_climber.scale(
                    self.critic_gradient, notes.critic_moments, updates, self.critic_learning_rate
                )
                add_scaled(notes.critic, self.critic_gradient, 1.0)
                updates, length = updates + 1, length + size
        seen = self.epochs * self.rollout
        notes = notes._replace(loss=loss / seen, value_loss=value_loss / seen, entropy=entropy / seen)
        return notes._replace(updates=updates, gradient_norm=length / (updates - notes.updates)), memory

    def add_policy_gradient(self, rollout: Rollout, row: int, memory: Any, share: float) -> tuple[float, float]:
        """For min(ratio · advantage, clipped ratio · advantage). Returns that objective, and the entropy."""
        observation, action = load(rollout.observation, row), load(rollout.action, row)
        allowed, advantage = rollout.allowed[row % len(rollout.allowed)], rollout.advantage[row]
        ratio = exp(self.policy.log_probability(memory, observation, allowed, action) - rollout.log_probability[row])
        free, clipped = ratio * advantage, clip(ratio, 1 - self.clip_range, 1 + self.clip_range) * advantage
        weight, bonus = share * free if free <= clipped else 0.0, share * self.entropy_bonus
        entropy = self.policy.add_gradient(memory, observation, allowed, action, weight, bonus, self.gradient)[1]
        return min(free, clipped), entropy

    def add_critic_gradient(self, notes: Notes, row: int, share: float) -> float:
        """For minus half the squared error, in the critic's unit. Returns the squared error."""
        error = notes.rollout.target[row] - self.value(notes, load(notes.rollout.observation, row))
        self.network.output_slopes()[0] = share * error / notes.unit
        self.network.backward(notes.critic, self.critic_gradient)
        return float(error * error)


@hookimpl
def rlsim_agent() -> type[Agent]:
    return ProximalPolicyOptimization
