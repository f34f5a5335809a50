"""Asks two policies how likely each would be to take an action, whichever optional methods they define.

The target is the policy being judged, and the behavior policy the one that acted. All here compiles.
"""

import math
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.plugin import defines
from rlsim.contract.policy import Policy, actor_for
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, is_integer, zeros
from rlsim.parts.action_sets import GreedyProbabilities, action_set_of

_PROBES = 8  # actions drawn from a target that has no list of them


# These three, like `GreedyProbabilities`, fill in a policy's probability of each action of a set.


@attrs.frozen
class Given(Policy):
    """Stands in for a target whose probabilities come from a table, and are already filled in."""

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        return math.nan

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, probabilities: Array) -> None:
        pass


@attrs.frozen
class _AllAtOnce:
    policy: Policy

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, probabilities: Array) -> None:
        listed = self.policy.probabilities(memory, observation, allowed)
        for index in range(len(probabilities)):
            probabilities[index] = listed[index]


@attrs.frozen
class _OneByOne:
    policy: Policy
    action_set: Any

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, probabilities: Array) -> None:
        for index in range(len(probabilities)):
            masked = not self.action_set.permits(allowed, index)
            probabilities[index] = (
                0.0 if masked else self.policy.probability(memory, observation, allowed, self.action_set.action(index))
            )


# Two ways to ask about one step. `ask_target` gives the target's probability of the logged action. `ask_behavior` gives
# the other's, or NaN if it was not asked, and whether that could have taken every action that the target might.
# Between the two calls, `target_probs` holds what the target might do.


@attrs.frozen
class _ListedQuery:
    """For a target that picks among finitely many actions."""

    target: Any
    behavior: Any
    action_set: Any
    size: int

    def ask_target(
        self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, target_probs: Array
    ) -> float:
        self.target.fill(memory, observation, allowed, rng, target_probs)
        index = self.action_set.index(action)
        return float(target_probs[index]) if index >= 0 else 0.0

    def ask_behavior(
        self,
        memory: Any,
        observation: Any,
        allowed: Array,
        action: Any,
        rng: Rng,
        target_probs: Array,
        behavior_probs: Array,
    ) -> tuple[float, bool]:
        self.behavior.fill(memory, observation, allowed, rng, behavior_probs)
        covered = True
        for index in range(len(target_probs)):
            covered &= (target_probs[index] == 0) | (behavior_probs[index] > 0)
        index = self.action_set.index(action)
        return float(behavior_probs[index]) if index >= 0 else math.nan, covered


@attrs.frozen
class _Stated:
    policy: Policy

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Array, rng: Rng) -> float:
        return self.policy.probability(memory, observation, allowed, action)


@attrs.frozen
class _Matched:
    policy: Policy

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Array, rng: Rng) -> float:
        taken, probability = self.policy.likeliest(memory, observation, allowed, rng)
        same = True
        for index in range(len(action)):
            same &= np.float32(taken[index]) == np.float32(action[index])
        return probability if same else 0.0


@attrs.frozen
class _SampledQuery:
    """For any other target. It is represented by some of its draws, and by those points just beyond each dimension's
    range that it can reach, which is where a Gaussian outruns a uniform policy. An unused row starts with NaN.
    """

    actor: Any
    target: Any
    behavior: Any
    edges: Array  # (dimension, 2)
    size: int
    like: Array  # of the actions' type

    def ask_target(
        self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, target_probs: Array
    ) -> float:
        points = target_probs.reshape(-1, len(self.edges))
        for row in range(_PROBES):
            for element, value in enumerate(self.actor.act(memory, observation, allowed, rng)[0]):
                points[row, element] = value
        for edge, beyond in enumerate(self.edges.ravel()):
            point = points[_PROBES + edge]
            point[:] = points[0]
            if not math.isnan(beyond):
                point[edge // 2] = beyond
            if not self.target.probability(memory, observation, allowed, point.astype(self.like.dtype), rng) > 0:
                point[0] = math.nan
        return float(self.target.probability(memory, observation, allowed, action, rng))

    def ask_behavior(
        self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, target_probs: Array, _: Array
    ) -> tuple[float, bool]:
        covered = True
        for point in target_probs.reshape(-1, len(self.edges)):
            if covered and not math.isnan(point[0]):
                covered = (
                    self.behavior.probability(memory, observation, allowed, point.astype(self.like.dtype), rng) > 0
                )
        return float(self.behavior.probability(memory, observation, allowed, action, rng)), covered


def states_probabilities(policy: Policy) -> bool:
    return policy.greedy or defines(policy, "probability") or defines(policy, "probabilities")


def is_listed(policy: Policy) -> bool:
    return len(policy.listed_actions()) > 0


def has_density(policy: Policy, memory: Any, observation: Any) -> bool:
    """Whether its probabilities are densities, which cannot be set against the probabilities of single actions."""
    if is_integer(policy.problem.actions) or is_listed(policy):
        return False
    first, second = (
        np.array(actor_for(policy).act(memory, observation, np.ones(policy.problem.mask_size, np.uint8), Rng(key))[0])
        for key in (1, 2)
    )
    return not np.array_equal(first, second)


def _filler(policy: Policy, action_set: Any, choices: Any) -> Any:
    if isinstance(policy, Given):
        return policy
    if policy.greedy:
        return GreedyProbabilities(policy, action_set)
    if defines(policy, "probabilities") and np.array_equal(policy.listed_actions(), choices):
        return _AllAtOnce(policy)
    return _OneByOne(policy, action_set)


def query_for(target: Policy, behavior: Policy) -> Any:
    """The way to ask these two. Its `size` is the length of `target_probs` and `behavior_probs`."""
    space = target.problem.actions
    if is_listed(target):
        choices = target.listed_actions()
        action_set = action_set_of(target)
        return _ListedQuery(
            _filler(target, action_set, choices), _filler(behavior, action_set, choices), action_set, len(choices)
        )
    if space.size > 256:
        raise InputError(f"An action has {space.size:,} elements, and the most that can be evaluated is 256.")
    low, high = np.array([element.span for element in space.elements]).T
    with np.errstate(all="ignore"):
        edges = np.stack([low - (high - low) / 1000, high + (high - low) / 1000], axis=1)
    edges[[element.circular or is_integer(space) for element in space.elements] | ~np.isfinite(high - low)] = np.nan
    asked = [_Matched(policy) if policy.greedy else _Stated(policy) for policy in (target, behavior)]
    return _SampledQuery(
        actor_for(target), asked[0], asked[1], edges, (_PROBES + 2 * space.size) * space.size, zeros(space)
    )
