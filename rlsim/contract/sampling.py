"""Picking an index from scores or probabilities, together with the exact probability of the pick."""

import math

import numpy as np

from rlsim.contract.math import bits, from_bits, larger
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array

_STRIDE = 256  # so many scores are counted at once, in vector lanes, on the way to a tie


def argmax_with_ties(scores: Array) -> tuple[int, int]:
    """The index of a highest score, and how many indices share that score."""
    # Without an early exit, both scans run in vector lanes.
    highest = -math.inf
    nans = 0
    for score in scores:
        highest = larger(highest, score)
        nans += int(score != score)
    if nans or len(scores) == 0:
        raise ValueError("a score is NaN, or there is none")
    ties = 0
    last = 0.0  # the index, as so many floats after 1.0, because floats compare faster than integers
    for index, score in enumerate(scores):
        last = larger(last, from_bits(bits(1.0) + index) if score == highest else 0.0)
        ties += int(score == highest)
    return bits(last) - bits(1.0), ties


def _count(scores: Array, wanted: float) -> int:
    count = 0
    for score in scores:
        count += int(score == wanted)
    return count


def break_tie(scores: Array, last: int, ties: int, rng: Rng) -> int:
    """One of the highest scores, uniformly. `last` and `ties` are from `argmax_with_ties`."""
    if ties < 2:
        return last
    skip = rng.integers(ties)
    first = 0
    for stop in range(_STRIDE, last, _STRIDE):
        if (passed := _count(scores[first:stop], scores[last])) > skip:
            break
        skip -= passed
        first = stop
    for index in range(first, last):
        skip -= int(scores[index] == scores[last])  # no branch, as ties lie unpredictably
        if skip < 0:
            return index
    return last


def shares_of_highest(scores: Array) -> Array:
    """The probability that `random_argmax` has of each index."""
    last, ties = argmax_with_ties(scores)
    return np.where(scores == scores[last], 1 / ties, 0.0)


def random_argmax(scores: Array, rng: Rng) -> tuple[int, float]:
    """The index of the highest score, with ties broken uniformly, and the probability of that index."""
    last, ties = argmax_with_ties(scores)
    return break_tie(scores, last, ties, rng), 1.0 / ties


def sample_categorical(probabilities: Array, rng: Rng) -> tuple[int, float]:
    """An index drawn with the given probabilities, which sum to 1, and its probability."""
    point = rng.random()
    total = 0.0
    index = last_possible = 0
    any_negative = False
    for candidate, probability in enumerate(probabilities):
        total += probability
        index += int(total <= point)
        any_negative |= probability < 0
        if probability > 0:
            last_possible = candidate
    if any_negative or not abs(total - 1) < 1e-5:
        raise ValueError("the probabilities do not sum to 1, or one is negative")
    index = min(index, last_possible)  # rounding can leave the total just under the point
    return index, probabilities[index]
