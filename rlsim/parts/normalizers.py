"""Observations in a unit of their own, for dimensions that have no typical range.

Declared bounds say what is possible, and are often far wider than what occurs. So a normalizer measures what does.
The caller keeps the `statistics` from `start`, and passes each observation that it meets to `update`.
"""

import math
from typing import Any

import attrs
import numpy as np

from rlsim.contract.math import clip, sqrt
from rlsim.contract.spaces import Array, Discrete, Space

_COUNT, _MEAN, _SQUARES, _GAIN = range(4)
_LOW, _HIGH = range(2)
_FURTHEST = 5.0  # standard deviations, so that a value never seen before cannot swamp the others


def ranges(space: Space) -> tuple[Array, Array]:
    """The centre and half the width of each element's typical range; 0 and 1 where it has none."""
    low, high = np.array([element.span for element in space.elements]).T
    known = (low < high) & (np.maximum(-low, high) < 1e30)
    low = np.where(known, low, -1.0)
    high = np.where(known, high, 1.0)
    return (low + high) / 2, (high - low) / 2


def unknown_ranges(space: Space) -> Array:
    """For each element, whether only its bounds are declared."""
    if isinstance(space, Discrete):
        return np.zeros(1, bool)
    return np.array([not (element.typical or element.circular) for element in space.elements])


@attrs.frozen
class Unchanged:
    """Where nothing has to be measured."""

    def start(self) -> Array:
        return np.zeros((0, 0))

    def update(self, statistics: Array, observation: Any) -> None:
        pass

    def apply(self, statistics: Array, observation: Any) -> Any:
        return observation


@attrs.frozen
class RunningMoments:
    """Maps the mean ± one standard deviation to ±1, as it does a typical range."""

    measured: Array
    centre: Array
    gain: Array

    @classmethod
    def of(cls, space: Space) -> "RunningMoments":
        centre, half = ranges(space)
        return cls(unknown_ranges(space), centre, 1 / half)

    def start(self) -> Array:
        return np.zeros((4, len(self.measured)))

    def update(self, statistics: Array, observation: Array) -> None:
        """Welford's method."""
        for index in range(len(self.measured)):
            value = np.float64(observation[index])
            if math.isfinite(value):
                statistics[_COUNT, index] += 1
                error = value - statistics[_MEAN, index]
                statistics[_MEAN, index] += error / statistics[_COUNT, index]
                statistics[_SQUARES, index] += error * (value - statistics[_MEAN, index])
                deviation = sqrt(statistics[_SQUARES, index] / statistics[_COUNT, index])
                statistics[_GAIN, index] = 1 / deviation if deviation > 0 else 0.0

    def apply(self, statistics: Array, observation: Array) -> Array:
        result = np.zeros(len(self.measured))
        for index in range(len(self.measured)):
            if not self.measured[index]:
                result[index] = (observation[index] - self.centre[index]) * self.gain[index]
            elif statistics[_GAIN, index] > 0:
                scaled = (observation[index] - statistics[_MEAN, index]) * statistics[_GAIN, index]
                result[index] = clip(scaled, -_FURTHEST, _FURTHEST)
        return result

    def as_affine(self, statistics: Array) -> tuple[Array, Array, Array]:
        """The centre, gain and limit that `apply` uses."""
        centre = np.where(self.measured, statistics[_MEAN], self.centre)
        gain = np.where(self.measured, statistics[_GAIN], self.gain)
        return centre, gain, np.where(self.measured, _FURTHEST, math.inf)


@attrs.frozen
class RunningRange:
    """Maps the lowest and the highest value so far to 0 and 1."""

    measured: Array

    def start(self) -> Array:
        return np.repeat([[math.inf], [-math.inf]], len(self.measured), axis=1)

    def update(self, statistics: Array, observation: Array) -> None:
        for index in range(len(self.measured)):
            value = np.float64(observation[index])
            if math.isfinite(value):
                statistics[_LOW, index] = min(statistics[_LOW, index], value)
                statistics[_HIGH, index] = max(statistics[_HIGH, index], value)

    def apply(self, statistics: Array, observation: Array) -> Array:
        result = np.zeros(len(self.measured))
        for index in range(len(self.measured)):
            low = statistics[_LOW, index]
            high = statistics[_HIGH, index]
            if not self.measured[index]:
                result[index] = observation[index]
            elif low < high:
                result[index] = (observation[index] - low) / (high - low)
            else:
                result[index] = 0.5
        return result
