"""DQN: move Q(S, A) toward R + γ Q⁻(S′, argmax Q(S′, ·)) on steps from a buffer, where Q⁻ is an older copy of Q."""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim import Agent, Array, InputError, Rng, Step, hookimpl, setting
from rlsim.math import clip
from rlsim.parts import NetworkValues, OffPolicyAgent, Optimizer, Replay, Schedule, load, mask_of, together


class Notes(NamedTuple):
    replay: Replay
    target: Array  # the weights of Q⁻
    moments: Array
    updates: int = 0
    loss: float = 0.0  # this and the mean value are of the latest minibatch
    value: float = 0.0


@attrs.frozen
class DeepQLearning(OffPolicyAgent):
    """Deep Q-learning: double, with n-step returns, a replay buffer and a target network."""

    learning_rate: float = setting(0.001, "of Adam", above=0)
    final_learning_rate: float | None = setting(None, "the rate moves in a line to this over rate_steps", at_least=0)
    rate_steps: int = setting(100_000, "steps until final_learning_rate is reached", at_least=1)
    n_step: int = setting(3, "rewards that a target sums before it trusts a value", at_least=1)
    target_every: int = setting(500, "steps between copies to the target network", at_least=1)
    double: bool = setting(True, "the network picks the next action, and the target network values it")
    huber: float | None = setting(
        None, "larger errors pull no harder than this one; none is the squared error", above=0
    )

    reports = ("loss", "value")
    usual_policy = "eg"
    policy_settings = {"hidden": [64, 64], "epsilon": 1.0, "final_epsilon": 0.05, "decay_steps": 10_000}

    def prepare(self) -> Self:
        if not isinstance(getattr(self.policy, "q", None), NetworkValues):
            raise InputError("dqn needs a policy that keeps its values in a network, such as eg with hidden=[64,64].")
        return super().prepare()

    @cached_property
    def q(self) -> NetworkValues:
        q: NetworkValues = self.policy.q
        return q

    @cached_property
    def optimizer(self) -> Optimizer:
        return Optimizer(self.q.network.size, dtype=np.float32)

    @cached_property
    def rate(self) -> Schedule:
        return Schedule.of(self.learning_rate, self.final_learning_rate, self.rate_steps)

    @cached_property
    def largest_pull(self) -> float:
        return self.huber or math.inf

    def start(self, rng: Rng) -> Notes:
        return Notes(self.replay_buffer.start(), np.zeros(self.q.network.size, np.float32), self.optimizer.start())

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        steps = self.replay_buffer.add(notes.replay, step)
        if (steps - 1) % self.target_every == 0:
            notes.target[:] = memory.weights
        weights = memory.weights
        for _ in range(self.updates_after(steps)):
            rows = self.replay_buffer.sample(notes.replay, self.minibatch, rng)
            gradient, loss, value = self.gradient(notes, memory, rows)
            self.optimizer.update(gradient, notes.moments, notes.updates, self.rate.at(steps))
            weights += gradient
            notes = notes._replace(updates=notes.updates + 1, loss=loss, value=value)
        return notes, memory

    def gradient(self, notes: Notes, memory: Any, rows: Array) -> tuple[Array, float, float]:
        """Of minus the mean Huber loss. Also returns that loss, and the mean value of the actions taken."""
        steps = notes.replay.steps
        network = self.q.network
        targets = np.zeros(len(rows))
        forward, _ = together(
            lambda: network.forward(memory.weights, self.q.inputs.batch(memory.statistics, steps.observation, rows)),
            lambda: self.write_targets(notes, memory, rows, targets),
        )
        by_outputs = np.zeros(forward.outputs.shape, np.float32)
        share = 1 / len(rows)
        loss = mean_value = 0.0
        for sample, row in enumerate(rows):
            action = self.policy.actions.cell(load(steps.action, row))
            value = float(forward.outputs[sample, action])
            error = targets[sample] - value
            pull = clip(error, -self.largest_pull, self.largest_pull)
            by_outputs[sample, action] = share * pull
            loss += share * pull * (error - pull / 2)
            mean_value += share * value
        return network.backward(memory.weights, forward, by_outputs), loss, mean_value

    def write_targets(self, notes: Notes, memory: Any, rows: Array, targets: Array) -> None:
        steps = notes.replay.steps
        returns = self.replay_buffer.returns(notes.replay, rows, self.gamma, self.n_step)
        inputs = self.q.inputs.batch(memory.statistics, steps.next_observation, returns.last)
        values = self.q.network.forward(notes.target, inputs).outputs
        choosing = self.q.network.forward(memory.weights, inputs).outputs if self.double else values
        for sample, row in enumerate(returns.last):
            best = np.argmax(self.policy.masked(choosing[sample], mask_of(steps.next_allowed, row)))
            targets[sample] = returns.reward[sample] + returns.discount[sample] * values[sample, best]


@hookimpl
def rlsim_agent() -> type[Agent]:
    return DeepQLearning
