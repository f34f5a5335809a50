"""Importance weights of steps and of episodes. `add` is compiled into the loop, and fills a row for a step."""

import math

import attrs
import numpy as np

from rlsim.contract.agent import Step
from rlsim.contract.spaces import Array

RATIO = 0  # the target's probability of the action over the recorded one; NaN if the step is of no use
SPREAD, PROBABILITIES = 1, 2  # on a bandit: the expected square of the ratio, and the target's of each action
STATUS, LENGTH, WEIGHT, RETURN, PER_DECISION, DISCOUNT = range(1, 7)  # of the episode that ends with the step

# An episode's status. One that is LOST meets a step of no use because of its own earlier actions.
UNDER_WAY, USED, UNSUPPORTED, LOST, UNFINISHED = range(5)


@attrs.frozen
class StepWeights:
    choices: int

    @property
    def width(self) -> int:
        return PROBABILITIES + self.choices

    def add(
        self, episode: Array, step: Step, ratio: float, target: Array, behavior: Array, left: int, row: Array
    ) -> None:
        row[RATIO] = ratio
        row[SPREAD] = 0.0
        for action in range(self.choices):
            row[PROBABILITIES + action] = target[action]
            if target[action] > 0 and behavior[action] > 0:
                row[SPREAD] += target[action] * target[action] / behavior[action]


@attrs.frozen
class EpisodeWeights:
    """An episode's weight is the product of its steps' ratios. Per decision, a reward has the product up to itself.

    An episode that starts within `margin` steps of its run's end is left out whether it ends or not, since keeping
    those that do would favour short ones.
    """

    discount: float
    margin: int
    width: int = DISCOUNT + 1

    def add(
        self, episode: Array, step: Step, ratio: float, target: Array, behavior: Array, left: int, row: Array
    ) -> None:
        if episode[STATUS] == UNDER_WAY:
            episode[:] = np.zeros(len(episode))
            episode[STATUS] = UNFINISHED if left < self.margin else USED
            episode[WEIGHT] = episode[DISCOUNT] = 1.0
        episode[LENGTH] += 1
        if episode[STATUS] == USED and episode[WEIGHT] > 0:  # the target would not be here once the weight is 0
            if math.isnan(ratio):
                episode[STATUS] = LOST if episode[LENGTH] > 1 else UNSUPPORTED
            else:
                episode[WEIGHT] = min(episode[WEIGHT] * ratio, 1e50)
        episode[RETURN] += episode[DISCOUNT] * step.reward
        episode[PER_DECISION] += episode[DISCOUNT] * step.reward * episode[WEIGHT]
        episode[DISCOUNT] *= self.discount
        row[:] = episode
        row[RATIO] = ratio
        if step.terminated or step.truncated:
            episode[STATUS] = UNDER_WAY
        else:
            row[STATUS] = UNDER_WAY
