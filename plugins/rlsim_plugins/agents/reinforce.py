"""REINFORCE in its backward view, which needs no memory of past steps.

With ∇ₜ the gradient of step t's log-probability and Gₜ its discounted return, Σ Gₜ ∇ₜ = Σ rₜ zₜ, where the trace
zₜ = γ zₜ₋₁ + ∇ₜ. Standardised returns follow from Σ (Gₜ - mean) ∇ₜ / deviation = (Σ rₜ zₜ - mean Σ ∇ₜ) / deviation.
"""

import math
from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim import AUTO, Agent, Array, Auto, InputError, Rng, Step, hookimpl, setting
from rlsim.parts import GradientAgent, Optimizer, ReturnSums, add_reward, add_scaled, clear, norm, standardizer, stretch

# The rows of `Notes.sums`. Each has a column for each parameter, then one for the log-probability itself.
TRACE, WEIGHTED, PLAIN, ENTROPY, BATCH = range(5)


class Notes(NamedTuple):
    sums: Array
    moments: Array
    returns: ReturnSums = ReturnSums()  # of the steps that are standardised together
    carry: float = 0.0  # the discount, or 0 at the start of an episode
    episodes: int = 0
    steps: int = 0
    entropy: float = 0.0  # the mean over those steps
    loss: float = 0.0  # this and the norm are of the latest update, and 0 before the first
    gradient_norm: float = 0.0
    length: int = 0  # of the episode so far
    total_reward: float = 0.0


@attrs.frozen
class Reinforce(GradientAgent):
    """Makes each action likelier in proportion to its discounted return. On a bandit each step is an episode."""

    batch: int = setting(5, "episodes in an update", at_least=1)
    standardize: Literal["batch", "episode", "none"] = setting("batch", "over which steps returns are standardised")
    bootstrap: bool | Auto = setting(
        AUTO,
        "an episode that is cut short is taken to go on at its mean reward; auto does under standardize=batch",
        formerly=False,
    )
    adam_clip: float | None | Auto = setting(
        AUTO,
        "Adam cuts each element of a gradient to this share of its root mean square; auto is 0.5 with an auto rate",
        above=0,
        formerly=None,
    )
    longest_episode: int | None | Auto = setting(
        AUTO, "learn from a longer one in pieces; auto is 1000 without a time limit", at_least=1, formerly=None
    )

    def prepare(self) -> "Reinforce":
        if self.problem.endless and not self.problem.bandit:
            raise InputError("reinforce learns as episodes end, and this environment's never do. Use `agent='ppo'`.")
        ready = super().prepare()
        if self.bootstrap == AUTO:
            ready = attrs.evolve(ready, bootstrap=self.standardize == "batch")
        if self.longest_episode == AUTO:
            ready = attrs.evolve(ready, longest_episode=None if self.problem.time_limit else 1000)
        if self.adam_clip == AUTO:  # or else one failure among perfect episodes throws the weights far off
            ready = attrs.evolve(ready, adam_clip=0.5 if self.learning_rate == AUTO and not self.stepwise else None)
        return ready

    @cached_property
    def climber(self) -> Optimizer:
        return Optimizer(self.policy.size, self.optimizer == "adam", float(self.adam_clip or math.inf))

    @cached_property
    def piece(self) -> float:
        return float(self.longest_episode or math.inf)

    @cached_property
    def future_steps(self) -> float:
        """γ + γ² + …, the weight of the rewards that would follow a time limit."""
        return self.gamma / (1 - self.gamma) if self.bootstrap and self.gamma < 1 else 0.0

    @cached_property
    def group(self) -> int:
        """How many episodes are standardised together."""
        return 1 if self.standardize == "episode" else self.batch

    @cached_property
    def standardizes(self) -> bool:
        return self.standardize != "none"

    @cached_property
    def stepwise(self) -> bool:
        return self.problem.bandit

    @cached_property
    def score(self) -> Array:
        return np.zeros(self.policy.size + 1)

    def start(self, rng: Rng) -> Notes:
        return Notes(np.zeros((5, self.policy.size + 1)), self.climber.start())

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        sums, score, last = notes.sums, self.score, len(self.score) - 1
        clear(score)
        entropy = 0.0
        for bonus in range(2 if self.entropy_bonus else 1):  # the log-probability's gradient, then the entropy's
            total = sums[ENTROPY] if bonus else score
            score[last], entropy = self.policy.add_gradient(
                memory, step.observation, step.allowed, step.action, 1.0 - bonus, float(bonus), total
            )
        sums[ENTROPY, last] += entropy
        length, total_reward = notes.length + 1, notes.total_reward + step.reward
        cut_short = (step.truncated or length >= self.piece) and not step.terminated
        reward = step.reward
        if cut_short and self.future_steps:  # or else the last steps of a perfect episode look as bad as a fall
            reward += self.future_steps * total_reward / length
        trace, weighted, plain = sums[TRACE], sums[WEIGHTED], sums[PLAIN]
        for index in range(len(score)):
            trace[index] = notes.carry * trace[index] + score[index]
            weighted[index] += reward * trace[index]
            plain[index] += score[index]

        ended = step.terminated or cut_short or self.stepwise
        returns, carry = add_reward(notes.returns, reward, notes.carry), 0.0 if ended else self.gamma
        notes = notes._replace(returns=returns, carry=carry, episodes=notes.episodes + ended, steps=notes.steps + 1)
        if not ended:
            return notes._replace(length=length, total_reward=total_reward), memory
        notes = notes._replace(entropy=sums[ENTROPY, last] / returns.steps, length=0, total_reward=0.0)
        if notes.episodes % self.group == 0:
            notes = self.close_group(notes)
        if notes.episodes % self.batch == 0:
            return self.update(notes, memory)
        return notes, memory

    def close_group(self, notes: Notes) -> Notes:
        """Add the group's mean of standardised return × gradient to the batch."""
        sums, share = notes.sums, self.group / self.batch / notes.returns.steps
        baseline, gain = standardizer(notes.returns) if self.standardizes else (0.0, 1.0)
        for row, weight in ((WEIGHTED, gain), (PLAIN, -gain * baseline), (ENTROPY, self.entropy_bonus)):
            add_scaled(sums[BATCH], sums[row], share * weight)
            clear(sums[row])
        return notes._replace(returns=ReturnSums())

    def update(self, notes: Notes, memory: Any) -> tuple[Notes, Any]:
        size = len(self.score) - 1
        gradient, loss = stretch(notes.sums[BATCH], 0, size), -notes.sums[BATCH, size]
        length = norm(gradient)
        self.climber.scale(gradient, notes.moments, notes.episodes // self.batch - 1, self.rate.at(notes.steps))
        memory = self.policy.ascend(memory, gradient)
        clear(notes.sums[BATCH])
        return notes._replace(loss=loss, gradient_norm=length), memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Reinforce
