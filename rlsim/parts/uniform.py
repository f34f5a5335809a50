"""Actions drawn uniformly from any space."""

import math
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import to_float32
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, element_names, integer_elements


def count_allowed(allowed: Array) -> int:
    count = 0
    for entry in allowed:
        count += int(entry != 0)
    return count


def random_allowed(allowed: Array, count: int, rng: Rng) -> int:
    """One of the `count` allowed actions, uniformly."""
    skip = rng.integers(count)
    for action in range(len(allowed)):
        skip -= int(allowed[action] != 0)
        if skip < 0:
            return action
    raise ValueError("no action is allowed")


@attrs.frozen
class _AnyChoice:
    count: int

    def sample(self, allowed: Array, rng: Rng) -> tuple[int, float]:
        return rng.integers(self.count), 1.0 / self.count

    def probability(self, allowed: Array, action: int) -> float:
        return 1.0 / self.count


@attrs.frozen
class _AnyAllowed:
    def sample(self, allowed: Array, rng: Rng) -> tuple[int, float]:
        count = count_allowed(allowed)
        return random_allowed(allowed, count, rng), 1.0 / count

    def probability(self, allowed: Array, action: int) -> float:
        return 1.0 / count_allowed(allowed) if 0 <= action < len(allowed) and allowed[action] else 0.0


@attrs.frozen
class _AnyPoint:
    low: Array
    width: Array
    integer: Array
    density: float

    def sample(self, allowed: Array, rng: Rng) -> tuple[Array, float]:
        point = np.zeros(len(self.low))
        for index, width in enumerate(self.width):
            offset = width * rng.random()
            point[index] = self.low[index] + (np.floor(offset) if self.integer[index] else offset)
        return point, self.density

    def probability(self, allowed: Array, action: Array) -> float:
        for index, low in enumerate(self.low):
            if not to_float32(low) <= to_float32(action[index]) <= to_float32(low + self.width[index]):
                return 0.0
        return self.density


@attrs.frozen
class _AnyAllowedPoint:
    unmasked: _AnyPoint
    mask: MaskLayout

    def density(self, allowed: Array) -> float:
        density = 1.0
        for element in range(len(self.mask.count)):
            if self.mask.count[element]:
                density /= count_allowed(self.mask.entries(allowed, element))
            elif self.unmasked.width[element]:
                density /= self.unmasked.width[element]
        return density

    def sample(self, allowed: Array, rng: Rng) -> tuple[Array, float]:
        point, _ = self.unmasked.sample(allowed, rng)
        for element in range(len(point)):
            if self.mask.count[element]:
                entries = self.mask.entries(allowed, element)
                point[element] = self.mask.low[element] + random_allowed(entries, count_allowed(entries), rng)
        return point, self.density(allowed)

    def probability(self, allowed: Array, action: Array) -> float:
        possible = self.unmasked.probability(allowed, action) > 0 and self.mask.permits(allowed, action)
        return self.density(allowed) if possible else 0.0


def uniform_over(problem: Problem) -> Any:
    """An object with `sample(allowed, rng)`, which is a policy's `act`, and `probability(allowed, action)`.

    A continuous dimension is drawn from its typical range, where it has one.
    """
    if problem.choices:
        return _AnyAllowed() if problem.restricted else _AnyChoice(problem.choices)
    integer = integer_elements(problem.actions)
    low, high = np.array([element.span for element in problem.actions.elements]).T
    for name, bounded in zip(element_names(problem.actions), np.isfinite(high - low), strict=True):
        if not bounded:
            raise InputError(
                f"The action {name} is unbounded, so it cannot be drawn uniformly. The policy pg can play it."
            )
    width = high - low + integer
    unmasked = _AnyPoint(low, width, integer, math.prod(1 / float(one) for one in width if one))
    return _AnyAllowedPoint(unmasked, MaskLayout.of(problem.actions)) if problem.restricted else unmasked
