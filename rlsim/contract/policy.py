"""The policy decides which action is taken, and says how likely it was.

`allowed` holds 1 for each Discrete action that may be taken. For other spaces it is empty, unless the environment
restricts them: see `masks`. Only `learn`, `ascend` and `adapt_to` change memory, so it is a fold over the steps.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import attrs
import numpy as np

from rlsim.contract.plugin import Plugin, defines
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.rows import load, mask_of, widened
from rlsim.contract.sampling import random_argmax, sample_categorical
from rlsim.contract.settings import attached, setting
from rlsim.contract.spaces import Array, Space, is_integer

ROUNDING = 1e-4  # relative error of a probability; a model in float32 may not repeat its last digits
IMPOSSIBLE_PROBABILITY = (
    "cannot be the probability of an action that was taken. "
    "Give a chance above 0 and at most 1, or a density: not a logarithm or a percentage."
)


def highest_probability(actions: Space) -> float:
    return 1 + ROUNDING if is_integer(actions) else sys.float_info.max


def choice_in(steps: Any, row: int) -> tuple[Any, Array, Any]:
    """The observation, mask and action in a row of a `Step` of arrays, as the policy met them."""
    return widened(load(steps.observation, row)), mask_of(steps.allowed, row), load(steps.action, row)


@attrs.frozen
class Policy(Plugin):
    """Requires `act` or `probabilities`."""

    greedy: bool = setting(False, "always take the likeliest action", kw_only=True)
    problem: Problem = attached()  # both are set before `prepare`
    is_frozen: bool = attached()  # nothing will teach it

    reports: ClassVar[tuple[str, ...]] = ()  # numbers of the memory to record with each episode

    def default_agent(self) -> str:
        return "frozen"

    def start(self, rng: Rng) -> Any:
        """The starting memory. This is never compiled, so it may use any Python."""
        return ()

    def act(self, memory: Any, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        """An action and its exact probability or density, or NaN where there is none in closed form."""
        return sample_categorical(self.probabilities(memory, observation, allowed), rng)

    def probabilities(self, memory: Any, observation: Any, allowed: Array) -> Array:
        """The probability of each of `listed_actions`, for a policy that picks among finitely many actions."""
        raise NotImplementedError

    def listed_actions(self) -> Sequence[Any] | Array:
        """The actions that `probabilities` and array-valued `scores` refer to."""
        return range(self.problem.choices)

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        """The probability or density of any action."""
        return float(self.probabilities(memory, observation, allowed)[action])

    def likeliest(self, memory: Any, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        """`act` under `greedy=true`: the likeliest action, and the probability that it won the tie."""
        return random_argmax(self.probabilities(memory, observation, allowed), rng)

    def outputs_for(self, memory: Any, observations: Array, rows: Array) -> Array:
        """With `act_on`, this is `act` in two halves, so that several copies of the environment can share the first.

        It gives a row of numbers for each of some rows of the observations.
        """
        raise NotImplementedError

    def act_on(self, memory: Any, outputs: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        """Exactly what `act` gives, from one row of `outputs_for`."""
        raise NotImplementedError

    def adapt_to(self, memory: Any, observation: Any) -> Any:
        """The memory after meeting an observation. It is called after each step that an agent has learned from."""
        return memory

    def scores(self, memory: Any, observation: Any, allowed: Array) -> Mapping[str, Any]:
        """Named numbers or arrays that explain the choice. This is never compiled."""
        return {}


@attrs.frozen
class ValuePolicy(Policy):
    """A policy that estimates each action's value, and learns by moving an estimate toward a target."""

    def default_agent(self) -> str:
        return "bandit" if self.problem.bandit else "q-learning"

    @cached_property
    def untried_estimate(self) -> float:
        """For greedy play: an untried action comes first, or if frozen, after all others that are allowed."""
        return -sys.float_info.max if self.is_frozen else math.inf

    def value(self, memory: Any, observation: Any, action: Any) -> float:
        raise NotImplementedError

    def best_value(self, memory: Any, observation: Any, allowed: Array) -> float:
        """The highest value of an allowed action."""
        highest = -math.inf
        for action in range(len(allowed)):
            if allowed[action]:
                highest = max(highest, self.value(memory, observation, action))
        return highest

    def learn(self, memory: Any, observation: Any, action: Any, target: float) -> Any:
        """The memory after seeing that the action was worth `target`."""
        raise NotImplementedError


@attrs.frozen
class GradientPolicy(Policy):
    """A policy with `size` parameters, which learns along a gradient. Gradients are flat float64 arrays."""

    def default_agent(self) -> str:
        return "reinforce"

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def gradient_type(self) -> Any:
        """With float32, an agent may use that type for `add_gradients` and `ascend`."""
        return np.float64

    @property
    def default_learning_rate(self) -> float:
        """How far one parameter can sensibly move in one update. Agents derive `learning_rate=auto` from it."""
        return 0.01

    def log_probability(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        raise NotImplementedError

    def add_gradient(
        self, memory: Any, observation: Any, allowed: Array, action: Any, weight: float, bonus: float, total: Array
    ) -> tuple[float, float]:
        """Add the gradient of `weight` · log-probability + `bonus` · entropy to the first `size` elements of `total`.

        Returns that log-probability and entropy.
        """
        raise NotImplementedError

    def add_gradients(
        self, memory: Any, steps: Any, rows: Array, weigh: Callable[[Array], Array], bonus: float, total: Array
    ) -> float:
        """`add_gradient` for some rows of a `Step` of arrays. Define it only to do a batch faster.

        `weigh` turns their log-probabilities into their weights. Returns the sum of the entropies.
        """
        log_probabilities = np.zeros(len(rows))
        for sample, row in enumerate(rows):
            observation, allowed, action = choice_in(steps, row)
            log_probabilities[sample] = self.log_probability(memory, observation, allowed, action)
        entropy = 0.0
        for row, weight in zip(rows, weigh(log_probabilities), strict=True):
            observation, allowed, action = choice_in(steps, row)
            entropy += self.add_gradient(memory, observation, allowed, action, weight, bonus, total)[1]
        return entropy

    def ascend(self, memory: Any, change: Array) -> Any:
        """The memory after adding `change` to the parameters."""
        raise NotImplementedError


@attrs.frozen
class _Greedy:
    policy: Policy

    def act(self, memory: Any, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.policy.likeliest(memory, observation, allowed, rng)


def actor_for(policy: Policy) -> Policy | _Greedy:
    """The object whose `act` honours the policy's `greedy` setting."""
    return _Greedy(policy) if policy.greedy else policy


def can_be_greedy(policy: Policy) -> bool:
    return defines(policy, "likeliest") or defines(policy, "probabilities")
