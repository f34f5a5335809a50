"""Turns gradients into changes of parameters."""

import math

import attrs
import numpy as np

from rlsim.contract.math import clip, power, sqrt
from rlsim.contract.spaces import Array

BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


def norm(gradient: Array) -> float:
    """The Euclidean length. Raises if it is not finite, which is how a run that diverges stops."""
    total = 0.0
    for element in gradient:
        total += element * element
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

    def update(self, gradient: Array, moments: Array, updates: int, rate: float) -> None:
        """Replace a gradient by the change to make, after `updates` earlier ones."""
        if not self.adam:
            gradient *= rate
            return
        means, squares = moments[0], moments[1]
        rate /= 1.0 - power(BETA1, updates + 1.0)
        correction = 1.0 / (1.0 - power(BETA2, updates + 1.0))
        for index, element in enumerate(gradient):
            squares[index] = BETA2 * squares[index] + (1 - BETA2) * element * element
            scale = sqrt(squares[index] * correction) + EPSILON
            clipped = clip(element, -self.largest * scale, self.largest * scale)
            means[index] = BETA1 * means[index] + (1 - BETA1) * clipped
            gradient[index] = rate * means[index] / scale
