"""Turns gradients into changes of parameters."""

import math
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.math import power, sqrt
from rlsim.contract.parallel import elementwise
from rlsim.contract.spaces import Array

BETA1 = 0.9
BETA2 = 0.999
EPSILON = 1e-8


def is_finite(values: Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


def norm(gradient: Array) -> float:
    """The Euclidean length. Raises if it is not finite, which is how a run that diverges stops."""
    total = 0.0
    for element in gradient:
        total += float(element) * float(element)
    if not total < math.inf:
        raise ValueError("learning has diverged: the gradient is no longer finite. Lower learning_rate")
    return sqrt(total)


@attrs.frozen
class Optimizer:
    """Adam, or plain gradient steps. The caller keeps the `moments` from `start`."""

    size: int
    adam: bool = True
    largest: float = math.inf  # Adam cuts each element of a gradient to this share of its root mean square
    dtype: Any = np.float64  # of the gradients

    @cached_property
    def negligible(self) -> float:
        """Smaller moments become 0, as some processors are very slow on the smallest floats."""
        return float(np.finfo(self.dtype).tiny) * 1e6

    def start(self) -> Array:
        return np.zeros((2, self.size), self.dtype)

    def update(self, gradient: Array, moments: Array, updates: int, rate: float) -> None:
        """Replace a gradient by the change to make, after `updates` earlier ones."""
        if not self.adam:
            gradient *= rate
            return
        step_size = float(rate / (1.0 - power(BETA1, updates + 1.0)))
        correction = float(1.0 / (1.0 - power(BETA2, updates + 1.0)))

        def adam(element: Any, mean: Any, square: Any) -> tuple[Any, Any, Any]:
            square = BETA2 * square + (1 - BETA2) * element * element
            scale = np.sqrt(square * correction) + EPSILON
            clipped = np.minimum(np.maximum(element, -self.largest * scale), self.largest * scale)
            mean = BETA1 * mean + (1 - BETA1) * clipped
            change = step_size * mean / scale + 0.0 * square  # NaN if that has overflowed, which must not pass
            return change, mean * (abs(mean) > self.negligible), square * (square > self.negligible)

        elementwise(adam, gradient, moments[0], moments[1])
