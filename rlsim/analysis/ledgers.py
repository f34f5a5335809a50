"""Sums over a log from which off-policy estimates follow, kept in memory that does not grow with the log.

A unit is a step of a bandit, or an episode. Each gives a few terms, and every estimator is the sum of one term over
the sum of another. A ledger's `enter` is compiled into the loop of `engine.hindsight`.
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
USED, UNSUPPORTED, UNFINISHED, UNITS, LOST, FADED = range(6)
# The elements of `foreseen`: sums of share² · π²/μ · x over steps and actions, for x = 1, mean, mean² and variance.
SPREAD, MEAN, SQUARE, NOISE = range(4)
# The elements of `episode`.
LENGTH, PRODUCT, RETURN, DECIDED, DISCOUNT, BROKEN, LATE = range(7)
# The elements of a row of `model`.
VISITS, AVERAGE, ERRORS = range(3)


class Books(NamedTuple):
    products: Array  # (term, term): the sum over units of each product of two terms
    counts: Array
    extremes: Array  # the lowest and highest reward, then the lowest and highest outcome of a unit
    foreseen: Array
    episode: Array  # the one under way
    model: Array  # (state, action, 3): what the rewards so far say
    overall: Array  # the same, for all rewards together
    terms: Array  # scratch
    excess: Array  # over single steps: the sum of ratio - 1, and of its square


def _open(runs: int, states: int = 0, actions: int = 0) -> Books:
    shapes = (6, 6), (6,), (4,), (4,), (7,), (states, actions, 3), (3,), (6,), (2,)
    books = Books(*(np.zeros((runs, *shape)) for shape in shapes))
    books.extremes[:] = math.inf, -math.inf, math.inf, -math.inf
    return books


def _post(books: Books, share: float, weight: float, weighted: float, per_decision: float, robust: float) -> None:
    terms = books.terms
    terms[ONE], terms[SHARE], terms[WEIGHT], terms[WEIGHTED] = 1.0, share, weight, weighted
    terms[PER_DECISION], terms[ROBUST] = per_decision, robust
    for row in range(6):
        for column in range(6):
            books.products[row, column] += terms[row] * terms[column]


def _note_ratio(books: Books, ratio: float) -> None:
    if not math.isnan(ratio):
        books.excess[0] += ratio - 1
        books.excess[1] += (ratio - 1) * (ratio - 1)


def _widen(extremes: Array, at: int, value: float) -> None:
    extremes[at], extremes[at + 1] = min(extremes[at], value), max(extremes[at + 1], value)


def _update(row: Array, reward: float, expected: float) -> None:
    row[VISITS] += 1
    row[AVERAGE] += (reward - row[AVERAGE]) / row[VISITS]
    row[ERRORS] += (reward - expected) * (reward - expected)


@attrs.frozen
class Numbered:
    """Gives each value of a Discrete space its own row of the model."""

    count: int

    def row(self, value: int) -> int:
        return value


@attrs.frozen
class Lumped:
    count: int = 1

    def row(self, value: object) -> int:
        return 0


@attrs.frozen
class BanditLedger:
    """The doubly robust term is Σ π(a) m(a) + ratio · (reward - m(action)), where m is the average reward of earlier
    steps. Nothing in it looks ahead, so its errors form a martingale however the logger learns.

    A step's variance grows with its spread, Σ π²/μ, which is known before the action is drawn. Beyond `most_spread`
    the step's share shrinks, so that a logger that has all but stopped exploring does not drown its early steps.
    """

    states: Numbered | Lumped
    actions: Numbered | Lumped
    listed: bool  # `wanted` and `offered` are π and μ of each action of the model
    most_spread: float

    def open(self, runs: int) -> Books:
        return _open(runs, self.states.count, self.actions.count)

    def enter(self, books: Books, step: Step, ratio: float, wanted: Array, offered: Array, left: int) -> None:
        _note_ratio(books, ratio)
        model, overall = books.model[self.states.row(step.observation)], books.overall
        own = model[self.actions.row(step.action)]
        expected = own[AVERAGE] if own[VISITS] else overall[AVERAGE]
        if math.isnan(ratio):
            books.counts[UNSUPPORTED] += 1
        else:
            direct, share = expected, 1.0
            if self.listed:
                direct, share = self.foresee(books, model, wanted, offered)
            weight = share * ratio
            robust = share * direct + weight * (step.reward - expected)
            _post(books, share, weight, weight * step.reward, weight * step.reward, robust)
            books.counts[USED] += 1
            books.counts[UNITS] += 1
            books.counts[FADED] += share < 1
        _widen(books.extremes, 0, step.reward)
        _widen(books.extremes, 2, step.reward)
        first = overall[VISITS] == 0  # there was nothing to expect, so there is no error
        _update(own, step.reward, step.reward if first else expected)
        _update(overall, step.reward, step.reward if first else overall[AVERAGE])

    def foresee(self, books: Books, model: Array, wanted: Array, offered: Array) -> tuple[float, float]:
        """The model's value of the target, and the step's share. Also adds up the variance that the model expects."""
        usual, prior = books.overall[AVERAGE], books.overall[ERRORS] / max(books.overall[VISITS], 1.0)
        direct = spread = means = squares = noise = 0.0
        for action in range(len(model)):
            if wanted[action] > 0:
                mean = model[action, AVERAGE] if model[action, VISITS] else usual
                each = wanted[action] * wanted[action] / offered[action]
                direct += wanted[action] * mean
                spread += each
                means += each * mean
                squares += each * mean * mean
                noise += each * (prior + model[action, ERRORS]) / (1 + model[action, VISITS])
        share = min(1.0, self.most_spread / spread)
        books.foreseen[SPREAD] += share * share * spread
        books.foreseen[MEAN] += share * share * means
        books.foreseen[SQUARE] += share * share * squares
        books.foreseen[NOISE] += share * share * noise
        return direct, share


@attrs.frozen
class EpisodeLedger:
    """An episode's weight is the product of its steps' ratios. Per decision, a reward has the product up to itself.

    An episode that starts within `margin` steps of its run's end is left out whether it ends or not, since keeping
    those that do would favour short ones.
    """

    discount: float
    margin: int

    def open(self, runs: int) -> Books:
        return _open(runs)

    def enter(self, books: Books, step: Step, ratio: float, wanted: Array, offered: Array, left: int) -> None:
        _note_ratio(books, ratio)
        episode = books.episode
        if episode[LENGTH] == 0:
            episode[PRODUCT] = episode[DISCOUNT] = 1.0
            episode[RETURN] = episode[DECIDED] = episode[BROKEN] = 0.0
            episode[LATE] = left < self.margin
        episode[LENGTH] += 1
        if math.isnan(ratio) and episode[PRODUCT] > 0 and not episode[BROKEN]:
            episode[BROKEN] = episode[LENGTH]
        if not episode[BROKEN] and episode[PRODUCT] > 0:  # the target would not be here once the product is 0
            episode[PRODUCT] = min(episode[PRODUCT] * ratio, 1e100)
        episode[RETURN] += episode[DISCOUNT] * step.reward
        episode[DECIDED] += episode[DISCOUNT] * step.reward * episode[PRODUCT]
        episode[DISCOUNT] *= self.discount
        _widen(books.extremes, 0, step.reward)
        if step.terminated or step.truncated or left == 1:
            self.close(books, step.terminated or step.truncated)
            episode[LENGTH] = 0.0

    def close(self, books: Books, ended: bool) -> None:
        episode, weight = books.episode, books.episode[PRODUCT]
        if ended:
            _widen(books.extremes, 2, episode[RETURN])
        if episode[LATE] or not ended:
            books.counts[UNFINISHED] += episode[LENGTH]
        elif episode[BROKEN]:
            books.counts[UNSUPPORTED] += episode[LENGTH]
            if episode[BROKEN] > 1:  # its own actions led it there, so leaving it out takes some of the target's paths
                books.counts[LOST] += weight
                _post(books, 1 - weight, 0.0, 0.0, 0.0, 0.0)
        else:
            books.counts[USED] += episode[LENGTH]
            books.counts[UNITS] += 1
            _post(books, 1.0, weight, weight * episode[RETURN], episode[DECIDED], 0.0)
