"""Soft actor-critic: two critics learn R + γ (min Q⁻(S′, A′) - α ln π(A′|S′)), and the policy raises min Q - α ln π.

α moves to hold the policy's entropy at a target. Here actions are on the scale of ±1.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim import AUTO, Agent, Array, Auto, InputError, Rng, Step, hookimpl, setting
from rlsim.math import exp, log
from rlsim.parts import Activation, Network, OffPolicyAgent, Optimizer, Replay, SquashedGaussian, together, total_of


class Notes(NamedTuple):
    replay: Replay
    critics: Array  # a row for each of the two
    targets: Array  # Q⁻, a running mean of each
    critic_moments: Array
    moments: Array
    log_temperature: Array  # ln α, as its one element
    temperature_moments: Array
    updates: int = 0
    value_loss: float = 0.0  # these are of the latest update
    entropy: float = 0.0
    temperature: float = 0.0


class Actions(NamedTuple):
    """Those that the policy draws for a batch of observations."""

    critic_inputs: Array  # each observation, and then its action
    log_density: Array
    forward: Any
    draws: Any


@attrs.frozen
class SoftActorCritic(OffPolicyAgent):
    """Soft actor-critic, for continuous actions: twin critics, a replay buffer, and a tuned reward for entropy."""

    learning_rate: float = setting(0.001, "of Adam, for the policy, the critics and the temperature", above=0)
    minibatch: int = setting(100, "steps in each gradient", at_least=1, at_most=65_536)
    warmup: int = setting(100, "steps before the first update", at_least=0)
    critic_hidden: list[int] = setting([64, 64], "widths of the critics' hidden layers", at_least=1)
    critic_activation: Activation = setting("relu", "between the critics' layers")
    polyak: float = setting(0.005, "how far the target critics move at each update", above=0, at_most=1)
    temperature: float = setting(0.5, "the weight of entropy at the start", above=0)
    target_entropy: float | Auto = setting(AUTO, "of actions scaled to ±1; auto is minus their number of elements")

    reports = ("value_loss", "entropy", "temperature")
    usual_policy = "pg"
    policy_settings = {"hidden": [64, 64], "activation": "relu", "squash": True}

    def prepare(self) -> Self:
        if not isinstance(getattr(self.policy, "head", None), SquashedGaussian) or not self.policy.hidden:
            raise InputError("sac needs the policy pg, with squash=true and hidden layers.")
        _ = self.critic  # refuses one that is too large
        target_entropy = -self.problem.actions.size if self.target_entropy == AUTO else self.target_entropy
        return attrs.evolve(super().prepare(), target_entropy=float(target_entropy))

    @cached_property
    def critic(self) -> Network:
        inputs = self.policy.inputs.size + self.problem.actions.size
        return Network.of(inputs, self.critic_hidden, 1, self.critic_activation)

    @cached_property
    def critic_optimizer(self) -> Optimizer:
        return Optimizer(self.critic.size, dtype=np.float32)

    @cached_property
    def policy_optimizer(self) -> Optimizer:
        return Optimizer(self.policy.size, dtype=np.float32)

    @cached_property
    def temperature_optimizer(self) -> Optimizer:
        return Optimizer(1)

    def start(self, rng: Rng) -> Notes:
        critics = np.array([self.critic.initial(rng, last_gain=0.1) for _ in range(2)])
        return Notes(
            replay=self.replay_buffer.start(),
            critics=critics,
            targets=critics.copy(),
            critic_moments=np.array([self.critic_optimizer.start()] * 2),
            moments=self.policy_optimizer.start(),
            log_temperature=np.array([log(self.temperature)]),
            temperature_moments=self.temperature_optimizer.start(),
            temperature=self.temperature,
        )

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        for _ in range(self.updates_after(self.replay_buffer.add(notes.replay, step))):
            notes, memory = self.update(notes, memory, rng)
        return notes, memory

    def update(self, notes: Notes, memory: Any, rng: Rng) -> tuple[Notes, Any]:
        rows = self.replay_buffer.sample(notes.replay, self.minibatch, rng)
        seed = rng.seed()
        targets = np.zeros(len(rows))
        actions, _ = together(
            lambda: self.draw(memory, notes.replay.steps.observation, rows, rng),
            lambda: self.write_targets(notes, memory, rows, targets, Rng(seed)),
        )
        taken = self.with_taken_actions(actions.critic_inputs, notes.replay.steps.action, rows)
        values = np.zeros((2, len(rows)), np.float32)
        slopes = np.zeros((2, len(rows), taken.shape[1]), np.float32)

        def train_and_ask(twin: int) -> float:
            loss = self.train_critic(notes, twin, taken, targets)
            self.criticise(notes.critics[twin], actions.critic_inputs, values[twin], slopes[twin])
            return loss

        losses = together(lambda: train_and_ask(0), lambda: train_and_ask(1))
        gradient = self.policy_gradient(memory, actions, values, slopes, notes.temperature)
        self.policy_optimizer.update(gradient, notes.moments, notes.updates, self.learning_rate)
        entropy = -total_of(actions.log_density) / len(rows)
        new_notes = notes._replace(
            temperature=self.tune_temperature(notes, entropy),
            updates=notes.updates + 1,
            value_loss=(losses[0] + losses[1]) / 2,
            entropy=entropy,
        )
        return new_notes, self.policy.ascend(memory, gradient)

    def draw(self, memory: Any, observations: Array, rows: Array, rng: Rng) -> Actions:
        head = self.policy.head
        inputs = self.policy.inputs.batch(memory.statistics, observations, rows)
        forward = self.policy.network.forward(memory.weights, inputs)
        draws = head.draws(forward.outputs, rng)
        critic_inputs = np.zeros((len(rows), inputs.shape[1] + len(head.half)), np.float32)
        critic_inputs[:, : inputs.shape[1]] = inputs
        critic_inputs[:, inputs.shape[1] :] = draws.value
        return Actions(critic_inputs, draws.log_density, forward, draws)

    def with_taken_actions(self, critic_inputs: Array, actions: Array, rows: Array) -> Array:
        taken = critic_inputs.copy()
        for sample, row in enumerate(rows):
            for index in range(actions.shape[1]):
                taken[sample, self.policy.inputs.size + index] = self.policy.head.scaled(actions[row], index)
        return taken

    def write_targets(self, notes: Notes, memory: Any, rows: Array, targets: Array, rng: Rng) -> None:
        returns = self.replay_buffer.returns(notes.replay, rows, self.gamma, self.n_step)
        following = self.draw(memory, notes.replay.steps.next_observation, returns.last, rng)
        first = self.critic.forward(notes.targets[0], following.critic_inputs).outputs
        second = self.critic.forward(notes.targets[1], following.critic_inputs).outputs
        value = np.minimum(first, second).reshape(-1) - notes.temperature * following.log_density
        targets[:] = returns.reward + returns.discount * value

    def train_critic(self, notes: Notes, twin: int, inputs: Array, targets: Array) -> float:
        """One step down the mean squared error, which is returned."""
        critic = notes.critics[twin]
        target = notes.targets[twin]
        forward = self.critic.forward(critic, inputs)
        errors = targets - forward.outputs.reshape(-1)
        gradient = self.critic.backward(critic, forward, (errors / len(errors)).astype(np.float32).reshape(-1, 1))
        self.critic_optimizer.update(gradient, notes.critic_moments[twin], notes.updates, self.learning_rate)
        critic += gradient
        target += self.polyak * (critic - target)
        return total_of(errors * errors) / len(errors)

    def criticise(self, critic: Array, inputs: Array, values: Array, slopes: Array) -> None:
        """Fill in a critic's values, and their gradients by its inputs."""
        forward = self.critic.forward(critic, inputs)
        values[:] = forward.outputs.reshape(-1)
        slopes[:] = self.critic.by_inputs(critic, forward, np.ones((len(inputs), 1), np.float32))

    def policy_gradient(self, memory: Any, actions: Actions, values: Array, slopes: Array, temperature: float) -> Array:
        """Of the mean of min Q - α ln π, through the actions at a fixed noise."""
        by_actions = np.zeros(actions.draws.value.shape)
        for sample in range(len(by_actions)):
            lower = int(values[1, sample] < values[0, sample])
            by_actions[sample] = slopes[lower, sample, self.policy.inputs.size :]
        by_outputs = self.policy.head.draws_backward(actions.draws, by_actions, -temperature) / len(by_actions)
        gradient: Array = self.policy.network.backward(memory.weights, actions.forward, by_outputs.astype(np.float32))
        return gradient

    def tune_temperature(self, notes: Notes, entropy: float) -> float:
        gradient = np.array([float(self.target_entropy) - entropy])
        self.temperature_optimizer.update(gradient, notes.temperature_moments, notes.updates, self.learning_rate)
        notes.log_temperature[0] += gradient[0]
        return exp(notes.log_temperature[0])


@hookimpl
def rlsim_agent() -> type[Agent]:
    return SoftActorCritic
