"""Picking an index from scores or probabilities, together with the exact probability of the pick."""

import math

from rlsim.contract.math import ordered, unordered
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array


def argmax_with_ties(scores: Array) -> tuple[int, int]:
    """The index of a highest score, and how many indices share that score."""
    # Comparing as integers, and without an early exit, lets both scans run in vector lanes.
    top = ordered(-math.inf)
    all_numbers = True
    for score in scores:
        top = max(top, ordered(score))
        all_numbers &= score == score
    if not all_numbers or len(scores) == 0:
        raise ValueError("a score is NaN, or there is none")
    highest = unordered(top)
    last = ties = 0
    for index, score in enumerate(scores):
        last = max(last, index if score == highest else 0)
        ties += int(score == highest)
    return last, ties


def break_tie(scores: Array, last: int, ties: int, rng: Rng) -> int:
    """One of the highest scores, uniformly. `last` and `ties` are from `argmax_with_ties`."""
    if ties > 1:
        skip = rng.integers(ties)
        for index in range(last):
            skip -= int(scores[index] == scores[last])  # no branch, as ties lie unpredictably
            if skip < 0:
                return index
    return last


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
