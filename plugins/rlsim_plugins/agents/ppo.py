from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim import Agent, Array, Rng, Step, hookimpl, setting
from rlsim.math import clip, exp
from rlsim.parts import (
    GradientAgent,
    Network,
    Optimizer,
    RunningMoments,
    Unchanged,
    encoder_for,
    generalized_advantages,
    load,
    network_for,
    norm,
    root_mean_square,
    standardize,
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

    def default_learning_rate(self) -> float:
        """Half of the policy's. One that can move fast gets at least 0.1, as clipping guards each update."""
        half = 0.5 * float(self.policy.default_learning_rate)
        return max(half, 0.1) if half > 0.02 else half

    @cached_property
    def normalizer(self) -> RunningMoments | Unchanged:
        measured = self.critic_inputs == "observed" and unknown_ranges(self.problem.observations).any()
        return RunningMoments.of(self.problem.observations) if measured else Unchanged()

    @cached_property
    def critic(self) -> Network:
        encoder = encoder_for(self.problem.observations, scaled=isinstance(self.normalizer, Unchanged))
        return network_for(encoder, self.critic_hidden, 1)

    @cached_property
    def critic_optimizer(self) -> Optimizer:
        return Optimizer(self.critic.size)

    @cached_property
    def gradient(self) -> Array:
        return np.zeros(self.policy.size)

    @cached_property
    def critic_gradient(self) -> Array:
        return np.zeros(self.critic.size)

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
            self.critic.initial(rng, last_gain=0.0),
            self.critic_optimizer.start(),
            self.policy_optimizer.start(),
            self.normalizer.start(),
        )

    def predict(self, notes: Notes, observation: Any) -> Any:
        return self.critic.forward(notes.critic, self.normalizer.apply(notes.statistics, observation))

    def value(self, notes: Notes, observation: Any) -> float:
        return float(notes.unit * self.predict(notes, observation).outputs[0])

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        self.normalizer.update(notes.statistics, step.observation)
        value = self.value(notes, step.observation)
        next_value = 0.0 if step.terminated else self.value(notes, step.next_observation)  # a time limit is no ending
        log_probability = self.policy.log_probability(memory, step.observation, step.allowed, step.action)

        rollout = notes.rollout
        row = notes.steps % self.rollout
        rollout.observation[row] = step.observation
        rollout.allowed[row % len(rollout.allowed)] = step.allowed
        rollout.action[row] = step.action
        rollout.log_probability[row] = log_probability
        rollout.target[row] = value
        rollout.advantage[row] = step.reward + self.gamma * next_value - value
        rollout.ended[row] = step.terminated or step.truncated

        notes = notes._replace(steps=notes.steps + 1)
        if not notes.updates:  # until then, the entropy is estimated by the mean of -ln π
            notes = notes._replace(entropy=notes.entropy - (log_probability + notes.entropy) / (row + 1))
        if row + 1 < self.rollout:
            return notes, memory
        self.compute_advantages(rollout)
        return self.update(self.rescale_critic(notes), memory, rng)

    def compute_advantages(self, rollout: Rollout) -> None:
        generalized_advantages(rollout.advantage, rollout.ended, self.gamma * self.gae_lambda)
        rollout.target[:] += rollout.advantage
        standardize(rollout.advantage)

    def rescale_critic(self, notes: Notes) -> Notes:
        """Move the critic's unit to the size of the targets, without changing its values."""
        unit = root_mean_square(notes.rollout.target)
        if unit == 0:
            return notes
        if notes.updates:
            unit = max(unit, 0.9 * notes.unit)
        self.critic.scale_outputs(notes.critic, notes.unit / unit)
        return notes._replace(unit=unit)

    def update(self, notes: Notes, memory: Any, rng: Rng) -> tuple[Notes, Any]:
        order = np.zeros(self.rollout, np.int64)
        updates = notes.updates
        loss = value_loss = entropy = gradient_norm = 0.0
        for _ in range(self.epochs):
            shuffle(order, rng)
            for first in range(0, self.rollout, self.minibatch):
                minibatch = order[first : first + self.minibatch]
                self.gradient[:] = 0.0
                self.critic_gradient[:] = 0.0
                for row in minibatch:
                    objective, own_entropy = self.add_policy_gradient(notes.rollout, row, memory, 1 / len(minibatch))
                    loss -= objective
                    entropy += own_entropy
                    value_loss += self.add_critic_gradient(notes, row, 1 / len(minibatch))
                length = norm(self.gradient)
                self.gradient[:] *= self.max_gradient_norm / max(length, self.max_gradient_norm)
                self.policy_optimizer.update(self.gradient, notes.moments, updates, self.rate.at(notes.steps))
                memory = self.policy.ascend(memory, self.gradient)
                self.critic_optimizer.update(
                    self.critic_gradient, notes.critic_moments, updates, self.critic_learning_rate
                )
                notes.critic[:] += self.critic_gradient
                gradient_norm += length
                updates += 1
        samples = self.epochs * self.rollout
        notes = notes._replace(loss=loss / samples, value_loss=value_loss / samples, entropy=entropy / samples)
        return notes._replace(updates=updates, gradient_norm=gradient_norm / (updates - notes.updates)), memory

    def add_policy_gradient(self, rollout: Rollout, row: int, memory: Any, share: float) -> tuple[float, float]:
        """For min(ratio · advantage, clipped ratio · advantage). Returns that objective, and the entropy."""
        observation = load(rollout.observation, row)
        allowed = rollout.allowed[row % len(rollout.allowed)]
        action = load(rollout.action, row)
        ratio = exp(self.policy.log_probability(memory, observation, allowed, action) - rollout.log_probability[row])
        unclipped = ratio * rollout.advantage[row]
        clipped = clip(ratio, 1 - self.clip_range, 1 + self.clip_range) * rollout.advantage[row]
        weight = share * unclipped if unclipped <= clipped else 0.0  # ∇ ratio = ratio · ∇ ln π
        bonus = share * self.entropy_bonus
        _, entropy = self.policy.add_gradient(memory, observation, allowed, action, weight, bonus, self.gradient)
        return min(unclipped, clipped), entropy

    def add_critic_gradient(self, notes: Notes, row: int, share: float) -> float:
        """For minus half the squared error, in the critic's unit. Returns the squared error."""
        forward = self.predict(notes, load(notes.rollout.observation, row))
        error = notes.rollout.target[row] - notes.unit * forward.outputs[0]
        self.critic.backward(notes.critic, forward, share * error / notes.unit, self.critic_gradient)
        return float(error * error)


def shuffle(order: Array, rng: Rng) -> None:
    """Fill it with 0, 1, 2 … in a random order, by the inside-out method of Fisher and Yates."""
    for row in range(len(order)):
        other = rng.integers(row + 1)
        order[row] = order[other]
        order[other] = row


@hookimpl
def rlsim_agent() -> type[Agent]:
    return ProximalPolicyOptimization
