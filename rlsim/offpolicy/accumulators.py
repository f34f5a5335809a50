"""Sums over a recording from which off-policy estimates follow, kept in memory that does not grow with it.

A unit is a step of a bandit, or an episode. Each gives a few terms, and every estimator is the sum of one term over
the sum of another. An accumulator's `add` is compiled into the loop.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.contract.agent import Step
from rlsim.contract.spaces import Array

# A unit's terms. ONE is 1; SHARE is how much the unit counts; the others are multiplied by that.
ONE, SHARE, WEIGHT, WEIGHTED, PER_DECISION, ROBUST = range(6)
# The elements of `counts`. LOST is the target's chance of reaching the steps that were left out, summed over episodes.
USED, UNSUPPORTED, UNFINISHED, UNITS, LOST, DOWNWEIGHTED = range(6)
# The elements of `predicted`: sums of share² · π²/μ · x over steps and actions, for x = 1, mean, mean² and variance.
SPREAD, MEAN, SQUARE, NOISE = range(4)
# The elements of `episode`.
LENGTH, PRODUCT, RETURN, DECIDED, DISCOUNT, FIRST_UNSUPPORTED, NEAR_END = range(7)
# The elements of a row of `model`.
VISITS, AVERAGE, ERRORS = range(3)


class Sums(NamedTuple):
    products: Array  # (term, term): the sum over units of each product of two terms
    counts: Array
    extremes: Array  # the lowest and highest reward, then the lowest and highest outcome of a unit
    predicted: Array
    episode: Array  # the one under way, in each copy of the environment
    model: Array  # (state, action, 3): what the rewards so far say
    overall: Array  # the same, for all rewards together
    excess: Array  # over single steps: the sum of ratio - 1, and of its square


def _allocate(runs: int, states: int = 0, actions: int = 0) -> Sums:
    shapes = (6, 6), (6,), (4,), (4,), (7,), (states, actions, 3), (3,), (2,)
    sums = Sums(*(np.zeros((runs, *shape)) for shape in shapes))
    sums.extremes[:] = math.inf, -math.inf, math.inf, -math.inf
    return sums


def _add_terms(sums: Sums, share: float, weight: float, weighted: float, per_decision: float, robust: float) -> None:
    terms = np.array([1.0, share, weight, weighted, per_decision, robust])
    for row in range(6):
        for column in range(6):
            sums.products[row, column] += terms[row] * terms[column]


def _note_ratio(sums: Sums, ratio: float) -> None:
    if not math.isnan(ratio):
        sums.excess[0] += ratio - 1
        sums.excess[1] += (ratio - 1) * (ratio - 1)


def _extend_range(extremes: Array, at: int, value: float) -> None:
    extremes[at], extremes[at + 1] = min(extremes[at], value), max(extremes[at + 1], value)


def _update_model(row: Array, reward: float, expected: float) -> None:
    row[VISITS] += 1
    row[AVERAGE] += (reward - row[AVERAGE]) / row[VISITS]
    row[ERRORS] += (reward - expected) * (reward - expected)


@attrs.frozen
class RowForEach:
    """Gives each value of a Discrete space its own row of the model."""

    count: int

    def row(self, value: int) -> int:
        return value


@attrs.frozen
class OneRow:
    count: int = 1

    def row(self, value: object) -> int:
        return 0


@attrs.frozen
class BanditAccumulator:
    """The doubly robust term is Σ π(a) m(a) + ratio · (reward - m(action)), where m is the average reward of earlier
    steps. Nothing in it looks ahead, so its errors form a martingale however the behavior policy learns.

    A step's variance grows with its spread, Σ π²/μ, which is known before the action is drawn. Beyond `most_spread`
    the step's share shrinks, so that a policy that has all but stopped exploring does not drown its early steps.
    """

    states: RowForEach | OneRow
    actions: RowForEach | OneRow
    listed: bool  # `target_probs` and `behavior_probs` are π and μ of each action of the model
    most_spread: float

    def allocate(self, runs: int, copies: int) -> Sums:
        return _allocate(runs, self.states.count, self.actions.count)

    def add(self, sums: Sums, step: Step, ratio: float, target_probs: Array, behavior_probs: Array, left: int) -> None:
        _note_ratio(sums, ratio)
        model = sums.model[self.states.row(step.observation)]
        overall = sums.overall
        own = model[self.actions.row(step.action)]
        expected = own[AVERAGE] if own[VISITS] else overall[AVERAGE]
        if math.isnan(ratio):
            sums.counts[UNSUPPORTED] += 1
        else:
            direct = expected
            share = 1.0
            if self.listed:
                direct, share = self.predict(sums, model, target_probs, behavior_probs)
            weight = share * ratio
            robust = share * direct + weight * (step.reward - expected)
            _add_terms(sums, share, weight, weight * step.reward, weight * step.reward, robust)
            sums.counts[USED] += 1
            sums.counts[UNITS] += 1
            sums.counts[DOWNWEIGHTED] += share < 1
        _extend_range(sums.extremes, 0, step.reward)
        _extend_range(sums.extremes, 2, step.reward)
        first = overall[VISITS] == 0  # there was nothing to expect, so there is no error
        _update_model(own, step.reward, step.reward if first else expected)
        _update_model(overall, step.reward, step.reward if first else overall[AVERAGE])

    def predict(self, sums: Sums, model: Array, target_probs: Array, behavior_probs: Array) -> tuple[float, float]:
        """The model's value of the target, and the step's share. Also adds up the variance that the model expects."""
        usual = sums.overall[AVERAGE]
        prior = sums.overall[ERRORS] / max(sums.overall[VISITS], 1.0)
        direct = spread = means = squares = noise = 0.0
        for action in range(len(model)):
            if target_probs[action] > 0:
                mean = model[action, AVERAGE] if model[action, VISITS] else usual
                each = target_probs[action] * target_probs[action] / behavior_probs[action]
                direct += target_probs[action] * mean
                spread += each
                means += each * mean
                squares += each * mean * mean
                noise += each * (prior + model[action, ERRORS]) / (1 + model[action, VISITS])
        share = min(1.0, self.most_spread / spread)
        sums.predicted[SPREAD] += share * share * spread
        sums.predicted[MEAN] += share * share * means
        sums.predicted[SQUARE] += share * share * squares
        sums.predicted[NOISE] += share * share * noise
        return direct, share


@attrs.frozen
class EpisodeAccumulator:
    """An episode's weight is the product of its steps' ratios. Per decision, a reward has the product up to itself.

    An episode that starts within `margin` steps of its run's end is left out whether it ends or not, since keeping
    those that do would favour short ones.
    """

    discount: float
    margin: int

    def allocate(self, runs: int, copies: int) -> Sums:
        return _allocate(runs)._replace(episode=np.zeros((runs * copies, 7)))

    def add(self, sums: Sums, step: Step, ratio: float, target_probs: Array, behavior_probs: Array, left: int) -> None:
        _note_ratio(sums, ratio)
        episode = sums.episode
        if episode[LENGTH] == 0:
            episode[PRODUCT] = episode[DISCOUNT] = 1.0
            episode[RETURN] = episode[DECIDED] = episode[FIRST_UNSUPPORTED] = 0.0
            episode[NEAR_END] = left < self.margin
        episode[LENGTH] += 1
        if math.isnan(ratio) and episode[PRODUCT] > 0 and not episode[FIRST_UNSUPPORTED]:
            episode[FIRST_UNSUPPORTED] = episode[LENGTH]
        if (
            not episode[FIRST_UNSUPPORTED] and episode[PRODUCT] > 0
        ):  # the target would not be here once the product is 0
            episode[PRODUCT] = min(episode[PRODUCT] * ratio, 1e100)
        episode[RETURN] += episode[DISCOUNT] * step.reward
        episode[DECIDED] += episode[DISCOUNT] * step.reward * episode[PRODUCT]
        episode[DISCOUNT] *= self.discount
        _extend_range(sums.extremes, 0, step.reward)
        if step.terminated or step.truncated or left == 1:
            self.end_episode(sums, step.terminated or step.truncated)
            episode[LENGTH] = 0.0

    def end_episode(self, sums: Sums, ended: bool) -> None:
        episode = sums.episode
        weight = sums.episode[PRODUCT]
        if ended:
            _extend_range(sums.extremes, 2, episode[RETURN])
        if episode[NEAR_END] or not ended:
            sums.counts[UNFINISHED] += episode[LENGTH]
        elif episode[FIRST_UNSUPPORTED]:
            sums.counts[UNSUPPORTED] += episode[LENGTH]
            if (
                episode[FIRST_UNSUPPORTED] > 1
            ):  # its own actions led it there, so leaving it out takes some of the target's paths
                sums.counts[LOST] += weight
                _add_terms(sums, 1 - weight, 0.0, 0.0, 0.0, 0.0)
        else:
            sums.counts[USED] += episode[LENGTH]
            sums.counts[UNITS] += 1
            _add_terms(sums, 1.0, weight, weight * episode[RETURN], episode[DECIDED], 0.0)
