"""REINFORCE: after a batch of episodes, θ ← θ + α · mean over steps of (Gₜ - baseline) ∇ ln π(Aₜ|Sₜ).

The sum is gathered as the steps come, so none has to be kept. With the eligibility trace zₜ = γ zₜ₋₁ + ∇ ln π(Aₜ|Sₜ),

    Σ Gₜ ∇ ln π(Aₜ|Sₜ) = Σ Rₜ zₜ.
"""

import math
from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim import AUTO, Agent, Array, Auto, InputError, Rng, Step, hookimpl, setting
from rlsim.parts import GradientAgent, Optimizer, ReturnSums, add_reward, norm, standardizer

# The rows of `Notes.sums`. Each has a column for each parameter, and a last one with ln π in place of ∇ ln π.
TRACE = 0  # z
WEIGHTED = 1  # Σ G ∇ ln π
PLAIN = 2  # Σ ∇ ln π, for the baseline
ENTROPY = 3  # Σ ∇ entropy
BATCH = 4  # the next update's gradient


class Notes(NamedTuple):
    sums: Array
    moments: Array  # the optimizer's
    returns: ReturnSums = ReturnSums()  # of the steps that are standardised together
    carry: float = 0.0  # the trace's decay: γ, or 0 at the start of an episode
    episodes: int = 0
    steps: int = 0
    entropy: float = 0.0  # the mean over those steps
    loss: float = 0.0  # this and the norm are of the latest update, and 0 before the first
    gradient_norm: float = 0.0
    length: int = 0  # of the episode so far
    total_reward: float = 0.0
    # With several environments: what their finished episodes have added to `sums` and `returns`.
    pooled_sums: Array = np.zeros((0, 0))
    pooled_returns: Array = np.zeros(0)
    history: Array = np.zeros(0)  # for a baseline: the count and the sum of all earlier returns


@attrs.frozen
class Reinforce(GradientAgent):
    """Makes each action likelier in proportion to its discounted return. On a bandit each step is an episode."""

    batch: int = setting(5, "episodes in an update", at_least=1)
    standardize: Literal["batch", "episode", "baseline", "none"] = setting(
        "batch", "over which steps returns are standardised; baseline only subtracts the mean of all earlier ones"
    )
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

    per_env = ("sums", "returns", "carry", "length", "total_reward")
    usual_policy = "pg"

    def prepare(self) -> "Reinforce":
        if self.problem.endless and not self.problem.bandit:
            raise InputError("reinforce learns as episodes end, and this environment's never do. Use `agent='ppo'`.")
        ready = super().prepare()
        if self.bootstrap == AUTO:
            ready = attrs.evolve(ready, bootstrap=self.standardize == "batch")
        if self.longest_episode == AUTO:
            ready = attrs.evolve(ready, longest_episode=None if self.problem.time_limit else 1000)
        if self.adam_clip == AUTO:  # or else one failure among perfect episodes throws the weights far off
            ready = attrs.evolve(ready, adam_clip=0.5 if self.learning_rate == AUTO and not self.on_bandit else None)
        return ready

    @cached_property
    def policy_optimizer(self) -> Optimizer:
        return Optimizer(self.policy.size, self.optimizer == "adam", float(self.adam_clip or math.inf))

    @cached_property
    def most_steps(self) -> float:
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
        return self.standardize in ("batch", "episode")

    @cached_property
    def on_bandit(self) -> bool:
        return self.problem.bandit

    @cached_property
    def rewards_entropy(self) -> bool:
        return self.entropy_bonus > 0

    @cached_property
    def pools(self) -> bool:
        return self.envs > 1

    def start(self, rng: Rng) -> Notes:
        notes = Notes(np.zeros((5, self.policy.size + 1)), self.policy_optimizer.start())
        if self.standardize == "baseline":
            notes = notes._replace(history=np.zeros(2))
        return (
            notes._replace(pooled_sums=notes.sums[WEIGHTED:].copy(), pooled_returns=np.zeros(3))
            if self.pools
            else notes
        )

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        length = notes.length + 1
        total_reward = notes.total_reward + step.reward
        cut_short = (step.truncated or length >= self.most_steps) and not step.terminated
        reward = step.reward
        if cut_short and self.future_steps:  # or else the last steps of a perfect episode look as bad as a fall
            reward += self.future_steps * total_reward / length

        self.add_step(notes.sums, memory, step, reward, notes.carry)
        notes = notes._replace(returns=add_reward(notes.returns, reward, notes.carry), steps=notes.steps + 1)
        if not (step.terminated or cut_short or self.on_bandit):
            return notes._replace(carry=self.gamma, length=length, total_reward=total_reward), memory

        if self.pools:
            notes = take_from_pool(notes)
        entropy = notes.sums[ENTROPY, -1] / notes.returns.steps
        notes = notes._replace(episodes=notes.episodes + 1, entropy=entropy, carry=0.0, length=0, total_reward=0.0)
        if notes.episodes % self.group == 0:
            notes = self.add_to_batch(notes)
        if notes.episodes % self.batch == 0:
            notes, memory = self.update(notes, memory)
        return (give_to_pool(notes) if self.pools else notes), memory

    def add_step(self, sums: Array, memory: Any, step: Step, reward: float, decay: float) -> None:
        score = np.zeros(sums.shape[1])  # ∇ ln π(A|S)
        score[-1], entropy = self.policy.add_gradient(
            memory, step.observation, step.allowed, step.action, 1.0, 0.0, score
        )
        for index, element in enumerate(score):
            sums[TRACE, index] = decay * sums[TRACE, index] + element
            sums[WEIGHTED, index] += reward * sums[TRACE, index]
            sums[PLAIN, index] += element
        if self.rewards_entropy:
            self.policy.add_gradient(memory, step.observation, step.allowed, step.action, 0.0, 1.0, sums[ENTROPY])
        sums[ENTROPY, -1] += entropy

    def add_to_batch(self, notes: Notes) -> Notes:
        """The mean of (G - baseline) / deviation · ∇ ln π, and of the bonus, over a group of episodes."""
        sums = notes.sums
        share = self.group / self.batch / notes.returns.steps
        baseline, gain = standardizer(notes.returns) if self.standardizes else (0.0, 1.0)
        if len(notes.history):
            baseline = running_baseline(notes.history, notes.returns)
        sums[BATCH] += share * gain * sums[WEIGHTED]
        sums[BATCH] -= share * (gain * baseline) * sums[PLAIN]
        sums[BATCH] += share * self.entropy_bonus * sums[ENTROPY]
        sums[WEIGHTED : ENTROPY + 1] = 0.0
        return notes._replace(returns=ReturnSums())

    def update(self, notes: Notes, memory: Any) -> tuple[Notes, Any]:
        gradient = notes.sums[BATCH, :-1]
        notes = notes._replace(loss=-notes.sums[BATCH, -1], gradient_norm=norm(gradient))
        earlier_updates = notes.episodes // self.batch - 1
        self.policy_optimizer.update(gradient, notes.moments, earlier_updates, self.rate.at(notes.steps))
        memory = self.policy.ascend(memory, gradient)
        notes.sums[BATCH] = 0.0
        return notes, memory


def running_baseline(history: Array, returns: ReturnSums) -> float:
    """The mean of the earlier returns, or at first of these. These then join the history."""
    baseline = history[1] / history[0] if history[0] else returns.total / returns.steps
    history[0] += returns.steps
    history[1] += returns.total
    return float(baseline)


def take_from_pool(notes: Notes) -> Notes:
    notes.sums[WEIGHTED:] += notes.pooled_sums
    steps, total, squares = notes.pooled_returns
    own = notes.returns
    return notes._replace(returns=ReturnSums(own.steps + steps, own.total + total, own.squares + squares))


def give_to_pool(notes: Notes) -> Notes:
    notes.pooled_sums[:] = notes.sums[WEIGHTED:]
    notes.pooled_returns[:] = notes.returns[:3]
    notes.sums[WEIGHTED:] = 0.0
    return notes._replace(returns=ReturnSums())


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Reinforce
