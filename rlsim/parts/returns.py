"""Discounted returns and advantages."""

from typing import NamedTuple

from rlsim.contract.math import sqrt
from rlsim.contract.spaces import Array
from rlsim.parts.optimizer import norm


class ReturnSums(NamedTuple):
    """The count, sum and sum of squares of every step's discounted return, kept without keeping the steps.

    A new reward r adds γ^age · r to the return of each earlier step of its episode. `reach` is the sum of those
    factors, `reach_squared` that of their squares, and `overlap` that of each factor times its return so far.
    """

    steps: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    reach: float = 0.0
    reach_squared: float = 0.0
    overlap: float = 0.0


def add_reward(sums: ReturnSums, reward: float, discount: float) -> ReturnSums:
    """`discount` is 0 for the first step of an episode."""
    reach = discount * sums.reach + 1.0
    reach_squared = discount * discount * sums.reach_squared + 1.0
    overlap = discount * sums.overlap
    squares = sums.squares + reward * (2.0 * overlap + reward * reach_squared)
    return ReturnSums(
        sums.steps + 1.0, sums.total + reward * reach, squares, reach, reach_squared, overlap + reward * reach_squared
    )


def standardizer(sums: ReturnSums) -> tuple[float, float]:
    """The baseline and gain that standardise the returns.

    A single return is left as it is, because subtracting it from itself would erase it. Equal ones teach nothing.
    """
    if sums.steps < 2:
        return 0.0, 1.0
    mean = sums.total / sums.steps
    variance = sums.squares / sums.steps - mean * mean
    return mean, 0.0 if variance <= 1e-12 * mean * mean else 1.0 / sqrt(variance)


def generalized_advantages(errors: Array, ended: Array, decay: float, envs: int = 1) -> None:
    """Replace temporal-difference errors by generalised advantage estimates. `decay` is discount · lambda."""
    for step in reversed(range(len(errors) - envs)):
        if not ended[step]:
            errors[step] += decay * errors[step + envs]


def total_of(values: Array) -> float:
    """Added in order. NumPy's own sum may round differently when it is compiled."""
    total = 0.0
    for value in values:
        total += float(value)
    return total


def root_mean_square(values: Array) -> float:
    return norm(values) / sqrt(len(values))


def standardize(values: Array) -> None:
    """In place. Those that differ only by rounding all become 0."""
    mean = 0.0
    for value in values:
        mean += value / len(values)
    values -= mean
    deviation = root_mean_square(values)
    values *= 1 / deviation if deviation > 1e-9 * abs(mean) else 0.0
