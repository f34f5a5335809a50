"""Observations as the inputs of a network."""

from typing import Any, Literal, Self

import attrs
import numpy as np

from rlsim.contract.settings import static
from rlsim.contract.spaces import Array, Discrete, Space
from rlsim.parts.normalizers import RunningMoments, Unchanged, ranges, unknown_ranges


@attrs.frozen
class _OneHot:
    def write(self, observation: int, inputs: Array) -> None:
        if 0 <= observation < len(inputs):
            inputs[observation] = 1.0


@attrs.frozen
class _Scaled:
    centre: Array
    gain: Array

    def write(self, observation: Array, inputs: Array) -> None:
        for index in range(len(self.centre)):
            inputs[index] = (observation[index] - self.centre[index]) * self.gain[index]


@attrs.frozen
class Inputs:
    """The caller keeps the `statistics` from `start`, and passes each observation that it meets to `update`."""

    encoder: Any
    normalizer: RunningMoments | Unchanged
    size: int = static()
    dtype: Any = np.float32

    @classmethod
    def of(cls, space: Space, scale: bool | Literal["observed"] = "observed", dtype: Any = np.float32) -> Self:
        """Discrete values are one-hot. With `scale`, typical values span ±1.

        Where there is no typical range, True takes the bounds, and "observed" measures what occurs.
        """
        if isinstance(space, Discrete):
            return cls(_OneHot(), Unchanged(), space.count, dtype)
        measured = scale == "observed" and unknown_ranges(space).any()
        centre, half = ranges(space) if scale and not measured else (np.zeros(space.size), np.ones(space.size))
        return cls(_Scaled(centre, 1 / half), RunningMoments.of(space) if measured else Unchanged(), space.size, dtype)

    def start(self) -> Array:
        return self.normalizer.start()

    def update(self, statistics: Array, observation: Any) -> None:
        self.normalizer.update(statistics, observation)

    def as_affine(self, statistics: Array) -> tuple[Array, Array, Array]:
        """Unless they are one-hot, the inputs are (observation - centre) · gain, cut to ±limit."""
        if isinstance(self.normalizer, RunningMoments):
            return self.normalizer.as_affine(statistics)
        return self.encoder.centre, self.encoder.gain, np.full(self.size, np.inf)

    def one(self, statistics: Array, observation: Any) -> Array:
        """A batch of one."""
        inputs: Array = np.zeros((1, self.size), self.dtype)
        self.encoder.write(self.normalizer.apply(statistics, observation), inputs[0])
        return inputs

    def batch(self, statistics: Array, observations: Array, rows: Array) -> Array:
        """Of some rows of the observations."""
        inputs: Array = np.zeros((len(rows), self.size), self.dtype)
        for index, row in enumerate(rows):
            self.encoder.write(self.normalizer.apply(statistics, observations[row]), inputs[index])
        return inputs
