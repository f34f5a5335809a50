"""The actions that a policy picks among, by number, and the probability of each when it is greedy."""

from typing import Any

import attrs
import numpy as np

from rlsim.contract.masks import MaskLayout
from rlsim.contract.policy import Policy
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, zeros

_TRIES = 50  # draws for each tied action; all 10,000 of them are then found but for a chance of 10^-17


@attrs.frozen
class DiscreteActions:
    """The actions of a Discrete space."""

    def action(self, index: int) -> int:
        return index

    def index(self, action: int) -> int:
        return action

    def permits(self, allowed: Array, index: int) -> bool:
        return bool(allowed[index])


@attrs.frozen
class ListedActions:
    """Finitely many actions of any other space."""

    points: Array
    mask: MaskLayout

    def permits(self, allowed: Array, index: int) -> bool:
        return self.mask.permits(allowed, self.points[index])

    def action(self, index: int) -> Any:
        return self.points[index]

    def index(self, action: Array) -> int:
        for index in range(len(self.points)):
            if np.array_equal(self.points[index], action):
                return index
        return -1


def action_set_of(policy: Policy) -> Any:
    space = policy.problem.actions
    if policy.problem.choices:
        return DiscreteActions()
    return ListedActions(np.array(policy.listed_actions(), zeros(space).dtype), MaskLayout.of(space))


@attrs.frozen
class GreedyProbabilities:
    policy: Policy
    action_set: Any

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, probabilities: Array) -> None:
        """`likeliest` gives one of the tied actions and its chance, so it is asked until all have shown up."""
        probability = self.policy.likeliest(memory, observation, allowed, rng)[1]
        ties = int(1 / probability + 0.5)
        count = found = 0
        for index in range(len(probabilities)):
            permitted = self.action_set.permits(allowed, index)
            probabilities[index] = probability if permitted else 0.0
            count += int(permitted)
        if ties == count:
            return
        probabilities[:] = 0.0
        for _ in range(_TRIES * ties):
            index = self.action_set.index(self.policy.likeliest(memory, observation, allowed, rng)[0])
            if index >= 0 and probabilities[index] == 0:
                probabilities[index] = probability
                found = found + 1
            if found == ties:
                return
