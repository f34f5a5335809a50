"""Arithmetic on flat arrays, in place. Unlike NumPy's, it allocates nothing and gives the same bits everywhere."""

from rlsim.contract.spaces import Array


def clear(values: Array) -> None:
    for index in range(len(values)):
        values[index] = 0.0


def scale(values: Array, factor: float) -> None:
    for index in range(len(values)):
        values[index] *= factor


def add_scaled(total: Array, values: Array, factor: float) -> None:
    """total += factor · values, over the length of `total`."""
    if len(values) < len(total):
        raise IndexError("add_scaled was given too few values")
    for index in range(len(total)):
        total[index] += factor * values[index]
