"""Turns gradients into changes of parameters."""

import math

import attrs
import numpy as np

from rlsim.contract.math import clip, power, sqrt
from rlsim.contract.rows import stretch
from rlsim.contract.spaces import Array

_MOMENTUM, _MEMORY, _FLOOR = 0.9, 0.999, 1e-8


def norm(gradient: Array) -> float:
    """The Euclidean length. Raises if it is not finite, which is how a run that diverges stops."""
    total = 0.0
    for index in range(len(gradient)):
        total += gradient[index] * gradient[index]
    if not total < math.inf:
        raise ValueError("learning has diverged: the gradient is no longer finite. Lower learning_rate")
    return sqrt(total)


@attrs.frozen
class Optimizer:
    """Adam, or plain gradient steps. The caller keeps the `moments` from `start`."""

    size: int
    adam: bool = True
    largest: float = math.inf  # Adam cuts each element of a gradient to this share of its root mean square

    def start(self) -> Array:
        return np.zeros((2, self.size))

    def scale(self, gradient: Array, moments: Array, updates: int, rate: float) -> None:
        """Replace a gradient by the change to make, after `updates` earlier ones."""
        first, second = stretch(moments[0], 0, self.size), stretch(moments[1], 0, self.size)
        gradient = stretch(gradient, 0, self.size)
        if not self.adam:
            for index in range(self.size):
                gradient[index] *= rate
            return
        rate /= 1.0 - power(_MOMENTUM, updates + 1.0)
        unbias = 1.0 / (1.0 - power(_MEMORY, updates + 1.0))
        for index in range(self.size):
            slope = gradient[index]
            second[index] = _MEMORY * second[index] + (1 - _MEMORY) * slope * slope
            usual = sqrt(second[index] * unbias) + _FLOOR
            slope = clip(slope, -self.largest * usual, self.largest * usual)
            first[index] = _MOMENTUM * first[index] + (1 - _MOMENTUM) * slope
            gradient[index] = rate * first[index] / usual
