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
from rlsim.parts.inputs import ranges

_COUNT, _MEAN, _SQUARES, _GAIN = range(4)
_LOW, _HIGH = range(2)
_FURTHEST = 5.0  # standard deviations, so that a value never seen before cannot swamp the others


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
class _Normalizer:
    measured: Array
    result: Array

    def require_fit(self, statistics: Array, rows: int, observation: Array) -> None:
        if statistics.shape != (rows, len(self.result)) or len(observation) != len(self.result):
            raise IndexError("an observation or its statistics do not have the size of its space")


@attrs.frozen
class RunningMoments(_Normalizer):
    """Maps the mean ± one standard deviation to ±1, as it does a typical range."""

    centre: Array
    gain: Array

    @classmethod
    def of(cls, space: Space) -> "RunningMoments":
        centre, half = ranges(space)
        return cls(unknown_ranges(space), np.zeros(space.size), centre, 1 / half)

    def start(self) -> Array:
        return np.zeros((4, len(self.result)))

    def update(self, statistics: Array, observation: Array) -> None:
        """Welford's method."""
        self.require_fit(statistics, 4, observation)
        for index in range(len(self.result)):
            value = np.float64(observation[index])
            if math.isfinite(value):
                statistics[_COUNT, index] += 1
                surprise = value - statistics[_MEAN, index]
                statistics[_MEAN, index] += surprise / statistics[_COUNT, index]
                statistics[_SQUARES, index] += surprise * (value - statistics[_MEAN, index])
                deviation = sqrt(statistics[_SQUARES, index] / statistics[_COUNT, index])
                statistics[_GAIN, index] = 1 / deviation if deviation > 0 else 0.0

    def apply(self, statistics: Array, observation: Array) -> Array:
        self.require_fit(statistics, 4, observation)
        for index in range(len(self.result)):
            if not self.measured[index]:
                self.result[index] = (observation[index] - self.centre[index]) * self.gain[index]
            elif statistics[_GAIN, index] > 0:
                scaled = (observation[index] - statistics[_MEAN, index]) * statistics[_GAIN, index]
                self.result[index] = clip(scaled, -_FURTHEST, _FURTHEST)
            else:
                self.result[index] = 0.0
        return self.result


@attrs.frozen
class RunningRange(_Normalizer):
    """Maps the lowest and the highest value so far to 0 and 1."""

    @classmethod
    def of(cls, measured: Array) -> "RunningRange":
        return cls(measured, np.zeros(len(measured)))

    def start(self) -> Array:
        return np.repeat([[math.inf], [-math.inf]], len(self.result), axis=1)

    def update(self, statistics: Array, observation: Array) -> None:
        self.require_fit(statistics, 2, observation)
        for index in range(len(self.result)):
            value = np.float64(observation[index])
            if math.isfinite(value):
                statistics[_LOW, index] = min(statistics[_LOW, index], value)
                statistics[_HIGH, index] = max(statistics[_HIGH, index], value)

    def apply(self, statistics: Array, observation: Array) -> Array:
        self.require_fit(statistics, 2, observation)
        for index in range(len(self.result)):
            low = statistics[_LOW, index]
            high = statistics[_HIGH, index]
            if not self.measured[index]:
                self.result[index] = observation[index]
            elif low < high:
                self.result[index] = (observation[index] - low) / (high - low)
            else:
                self.result[index] = 0.5
        return self.result
