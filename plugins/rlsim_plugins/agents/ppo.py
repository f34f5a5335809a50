"""PPO: after each rollout, a few passes that raise min(ratio · advantage, clipped ratio · advantage)."""

import math
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import attrs
import numpy as np

from rlsim import AUTO, Agent, Array, Auto, Rng, Step, hookimpl, setting
from rlsim.math import exp, log
from rlsim.parts import (
    Activation,
    GradientAgent,
    Inputs,
    Network,
    Optimizer,
    Replay,
    ReplayBuffer,
    choice_in,
    generalized_advantages,
    norm,
    root_mean_square,
    standardize,
    together,
    total_of,
)


class Notes(NamedTuple):
    rollout: Replay
    critic: Array
    critic_moments: Array
    moments: Array
    statistics: Array  # of the critic's inputs
    unit: float = 1.0  # the value of an output of 1, so that the critic works at any scale of reward
    updates: int = 0
    loss: float = 0.0  # these are means over the latest pass
    value_loss: float = 0.0
    entropy: float = 0.0
    gradient_norm: float = 0.0


class Estimates(NamedTuple):
    """For each step of a rollout."""

    log_probability: Array
    advantage: Array
    target: Array  # for the critic


@attrs.frozen
class ProximalPolicyOptimization(GradientAgent):
    """Proximal policy optimisation: a learned baseline, generalised advantages, and clipped passes over them."""

    rollout: int | Auto = setting(
        AUTO,
        "steps between updates, over all copies of the environment; auto is 512, or 32 for each",
        at_least=2,
        at_most=10_000_000,
    )
    epochs: int = setting(2, "passes over each rollout", at_least=1)
    minibatch: int = setting(128, "steps in each gradient", at_least=1)
    gae_lambda: float = setting(0.8, "0 trusts the critic after one step; 1 trusts only rewards", at_least=0, at_most=1)
    clip_range: float = setting(
        0.2, "an action's probability gains nothing from changing by more than this share", above=0
    )
    max_gradient_norm: float = setting(0.5, "longer gradients are shortened to this", above=0)
    critic_hidden: list[int] = setting([32], "widths of the critic's hidden layers", at_least=1)
    critic_activation: Activation = setting("tanh", "between the critic's layers")
    critic_learning_rate: float = setting(0.01, "the critic always uses Adam", above=0)
    critic_inputs: Literal["observed", "bounds"] = setting(
        "observed", "what scales an observation that has no typical range", formerly="bounds"
    )
    entropy_bonus: float = setting(0.01, "weight of the policy's entropy in what is maximised", at_least=0)

    reports = (*GradientAgent.reports, "value_loss")
    per_env = ()
    usual_policy = "pg"

    def prepare(self) -> Self:
        rollout = max(512, 32 * self.envs) if self.rollout == AUTO else int(self.rollout)
        ready = attrs.evolve(super().prepare(), rollout=rollout + -rollout % self.envs)
        _ = ready.buffer, ready.critic  # these refuse what is too large
        return ready

    def default_learning_rate(self) -> float:
        """Half of the policy's. One that can move fast gets at least 0.1, as clipping guards each update."""
        half = 0.5 * float(self.policy.default_learning_rate)
        return max(half, 0.1) if half > 0.02 else half

    @cached_property
    def buffer(self) -> ReplayBuffer:
        return ReplayBuffer.of(self, int(self.rollout))

    @cached_property
    def critic_input(self) -> Inputs:
        return Inputs.of(self.problem.observations, "observed" if self.critic_inputs == "observed" else True)

    @cached_property
    def critic(self) -> Network:
        return Network.of(self.critic_input.size, self.critic_hidden, 1, self.critic_activation)

    @cached_property
    def policy_optimizer(self) -> Optimizer:
        return Optimizer(self.policy.size, self.optimizer == "adam", dtype=self.policy.gradient_type)

    @cached_property
    def critic_optimizer(self) -> Optimizer:
        return Optimizer(self.critic.size, dtype=np.float32)

    @cached_property
    def estimates(self) -> Estimates:
        """Scratch space."""
        return Estimates(*(np.zeros(self.buffer.capacity) for _ in Estimates._fields))

    def start(self, rng: Rng) -> Notes:
        return Notes(
            rollout=self.buffer.start(),
            critic=self.critic.initial(rng, last_gain=0.0),
            critic_moments=self.critic_optimizer.start(),
            moments=self.policy_optimizer.start(),
            statistics=self.critic_input.start(),
        )

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        self.critic_input.update(notes.statistics, step.observation)
        steps = self.buffer.add(notes.rollout, step)
        if not notes.updates:  # until then, the entropy is estimated by the mean of -ln π
            surprise = -self.behaviour(notes.rollout.steps, steps - 1, memory)
            notes = notes._replace(entropy=notes.entropy + (surprise - notes.entropy) / steps)
        if steps % self.buffer.capacity:
            return notes, memory
        self.estimate(notes, memory)
        notes = self.rescale_critic(notes)
        for _ in range(self.epochs):
            notes, memory = self.epoch(notes, memory, rng.permutation(self.buffer.capacity))
        return notes, memory

    def behaviour(self, steps: Any, row: int, memory: Any) -> float:
        """The log-probability with which an action was taken."""
        if 0 < steps.probability[row] < math.inf:
            return log(steps.probability[row])
        observation, allowed, action = choice_in(steps, row)  # a density in many dimensions may be beyond a float
        return float(self.policy.log_probability(memory, observation, allowed, action))

    def predict(self, notes: Notes, observations: Array, rows: Array) -> Any:
        return self.critic.forward(notes.critic, self.critic_input.batch(notes.statistics, observations, rows))

    def write_values(self, notes: Notes, observations: Array, rows: Array, values: Array) -> None:
        for first in range(0, len(rows), self.minibatch):
            some = rows[first : first + self.minibatch]
            outputs = self.predict(notes, observations, some).outputs
            for sample, row in enumerate(some):
                values[row] = notes.unit * float(outputs[sample, 0])

    def estimate(self, notes: Notes, memory: Any) -> None:
        """Fill in `estimates`, with the generalised advantage estimate of each step."""
        steps = notes.rollout.steps
        log_probability, advantage, target = self.estimates
        rows = np.arange(len(target))
        half = len(rows) // 2
        together(
            lambda: self.write_values(notes, steps.observation, rows[:half], target),
            lambda: self.write_values(notes, steps.observation, rows[half:], target),
        )
        # First the next values. Most are those of later rows, but not at a time limit or at the rollout's end.
        advantage[: -self.envs] = target[self.envs :]
        unknown = steps.truncated | (rows >= len(rows) - self.envs)
        self.write_values(notes, steps.next_observation, rows[unknown], advantage)
        for row in range(len(rows)):
            next_value = 0.0 if steps.terminated[row] else advantage[row]
            advantage[row] = steps.reward[row] + self.gamma * next_value - target[row]
            log_probability[row] = self.behaviour(steps, row, memory)
        generalized_advantages(advantage, steps.terminated | steps.truncated, self.gamma * self.gae_lambda, self.envs)
        target += advantage
        standardize(advantage)

    def rescale_critic(self, notes: Notes) -> Notes:
        """Move the critic's unit to the size of the targets, without changing its values."""
        unit = root_mean_square(self.estimates.target)
        if unit == 0:
            return notes
        if notes.updates:
            unit = max(unit, 0.9 * notes.unit)
        self.critic.scale_outputs(notes.critic, notes.unit / unit)
        return notes._replace(unit=unit)

    def epoch(self, notes: Notes, memory: Any, order: Array) -> tuple[Notes, Any]:
        trained, value_loss = together(
            lambda: self.train_policy(notes, memory, order), lambda: self.train_critic(notes, order)
        )
        new_notes, new_memory = trained
        return new_notes._replace(value_loss=value_loss), new_memory

    def train_policy(self, notes: Notes, memory: Any, order: Array) -> tuple[Notes, Any]:
        rate = self.rate.at(notes.rollout.added[0])
        updates = notes.updates
        loss = entropy = lengths = 0.0
        for first in range(0, len(order), self.minibatch):
            gradient = np.zeros(self.policy.size, self.policy.gradient_type)
            objective, entropies = self.add_policy_gradient(
                notes, memory, order[first : first + self.minibatch], gradient
            )
            length = norm(gradient)
            gradient *= self.max_gradient_norm / max(length, self.max_gradient_norm)
            self.policy_optimizer.update(gradient, notes.moments, updates, rate)
            memory = self.policy.ascend(memory, gradient)
            loss -= objective / len(order)
            entropy += entropies / len(order)
            lengths += length
            updates += 1
        mean_length = lengths / (updates - notes.updates)
        return notes._replace(updates=updates, loss=loss, entropy=entropy, gradient_norm=mean_length), memory

    def add_policy_gradient(self, notes: Notes, memory: Any, rows: Array, gradient: Array) -> tuple[float, float]:
        """Of the mean over some steps. Returns the sums of the clipped objective and of the entropy."""
        log_probability, advantage, _ = self.estimates
        share = 1 / len(rows)
        objective = np.zeros(1)

        def weigh(now: Array) -> Array:
            ratios = now - log_probability[rows]
            for sample, logarithm in enumerate(ratios):
                ratios[sample] = exp(logarithm)
            unclipped = ratios * advantage[rows]
            clipped = np.clip(ratios, 1 - self.clip_range, 1 + self.clip_range) * advantage[rows]
            objective[0] = total_of(np.minimum(unclipped, clipped))
            return np.where(unclipped <= clipped, share * unclipped, 0.0)  # ∇ ratio = ratio · ∇ ln π

        bonus = share * self.entropy_bonus
        entropy = self.policy.add_gradients(memory, notes.rollout.steps, rows, weigh, bonus, gradient)
        return objective[0], entropy

    def train_critic(self, notes: Notes, order: Array) -> float:
        """Returns the mean squared error."""
        critic = notes.critic
        loss = 0.0
        for index, first in enumerate(range(0, len(order), self.minibatch)):
            gradient, squares = self.critic_gradient(notes, order[first : first + self.minibatch])
            self.critic_optimizer.update(
                gradient, notes.critic_moments, notes.updates + index, self.critic_learning_rate
            )
            critic += gradient
            loss += squares / len(order)
        return loss

    def critic_gradient(self, notes: Notes, rows: Array) -> tuple[Array, float]:
        """Of minus half the mean squared error, in the critic's unit. Also returns the sum of the squared errors."""
        forward = self.predict(notes, notes.rollout.steps.observation, rows)
        by_outputs = np.zeros((len(rows), 1), np.float32)
        scale = 1 / (notes.unit * len(rows))
        squares = 0.0
        for sample, row in enumerate(rows):
            error = self.estimates.target[row] - notes.unit * float(forward.outputs[sample, 0])
            by_outputs[sample, 0] = scale * error
            squares += error * error
        return self.critic.backward(notes.critic, forward, by_outputs), squares


@hookimpl
def rlsim_agent() -> type[Agent]:
    return ProximalPolicyOptimization
