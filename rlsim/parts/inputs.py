"""Observations as the inputs of a network."""

from typing import Any

import attrs
import numpy as np

from rlsim.contract.spaces import Array, Discrete, Space


@attrs.frozen
class _OneHot:
    size: int

    def write(self, observation: int, inputs: Array) -> None:
        if 0 <= observation < len(inputs):
            inputs[observation] = 1.0


@attrs.frozen
class _Scaled:
    size: int
    centre: Array
    gain: Array

    def write(self, observation: Array, inputs: Array) -> None:
        for index in range(len(inputs)):
            inputs[index] = (observation[index] - self.centre[index]) * self.gain[index]


def ranges(space: Space) -> tuple[Array, Array]:
    """The centre and half the width of each element's typical range; 0 and 1 where it has none."""
    low, high = np.array([element.span for element in space.elements]).T
    known = (low < high) & (np.maximum(-low, high) < 1e30)
    low, high = np.where(known, low, -1.0), np.where(known, high, 1.0)
    return (low + high) / 2, (high - low) / 2


def encoder_for(space: Space, scaled: bool = True) -> Any:
    """An object with `size` and `write(observation, zeros)`. Discrete values are one-hot; `scaled` ones span ±1."""
    if isinstance(space, Discrete):
        return _OneHot(space.count)
    centre, half = ranges(space) if scaled else (np.zeros(space.size), np.ones(space.size))
    return _Scaled(space.size, centre, 1 / half)
