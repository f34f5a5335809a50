"""Picking an index from scores or chances, together with the exact probability of the pick."""

import math

from rlsim.contract.math import ordered, unordered
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array


def argmax_with_ties(scores: Array) -> tuple[int, int]:
    """The index of a highest score, and how many indices share that score."""
    # Comparing as integers, and without an early exit, lets both scans run in vector lanes.
    top, numbers = ordered(-math.inf), True
    for index in range(len(scores)):
        top, numbers = max(top, ordered(scores[index])), numbers & (scores[index] == scores[index])
    if not numbers or len(scores) == 0:
        raise ValueError("a score is NaN, or there is none")
    highest, leader, ties = unordered(top), 0, 0
    for index in range(len(scores)):
        tied = scores[index] == highest
        leader, ties = max(leader, index if tied else 0), ties + int(tied)
    return leader, ties


def break_tie(scores: Array, leader: int, ties: int, rng: Rng) -> int:
    """One of the `ties` indices that score as `leader` does, uniformly."""
    if ties > 1:
        skip = rng.integers(ties)
        for index in range(leader):
            skip -= int(scores[index] == scores[leader])  # no branch, as ties lie unpredictably
            if skip < 0:
                return index
    return leader


def best(scores: Array, rng: Rng) -> tuple[int, float]:
    """The index of the highest score, with ties broken uniformly, and the chance of that index."""
    leader, ties = argmax_with_ties(scores)
    return break_tie(scores, leader, ties, rng), 1.0 / ties


def draw(chances: Array, rng: Rng) -> tuple[int, float]:
    """An index drawn with the given chances, which sum to 1, and its chance."""
    point, total, index, last, negative = rng.random(), 0.0, 0, 0, False
    for candidate in range(len(chances)):
        total += chances[candidate]
        index += int(total <= point)
        last = candidate if chances[candidate] > 0 else last
        negative |= chances[candidate] < 0
    if negative or not abs(total - 1) < 1e-5:
        raise ValueError("the probabilities do not sum to 1, or one is negative")
    index = min(index, last)  # rounding can leave the total just under the point
    return index, chances[index]
