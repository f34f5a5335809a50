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
    for action in range(len(allowed)):
        count += int(allowed[action] != 0)
    return count


def any_allowed(allowed: Array, count: int, rng: Rng) -> int:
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

    def draw(self, allowed: Array, rng: Rng) -> tuple[int, float]:
        return rng.integers(self.count), 1.0 / self.count

    def chance(self, allowed: Array, action: int) -> float:
        return 1.0 / self.count


@attrs.frozen
class _AnyAllowed:
    def draw(self, allowed: Array, rng: Rng) -> tuple[int, float]:
        count = count_allowed(allowed)
        return any_allowed(allowed, count, rng), 1.0 / count

    def chance(self, allowed: Array, action: int) -> float:
        return 1.0 / count_allowed(allowed) if 0 <= action < len(allowed) and allowed[action] else 0.0


@attrs.frozen
class _AnyPoint:
    low: Array
    width: Array
    whole: Array
    density: float
    point: Array

    def draw(self, allowed: Array, rng: Rng) -> tuple[Array, float]:
        for index in range(len(self.point)):
            offset = self.width[index] * rng.random()
            self.point[index] = self.low[index] + (np.floor(offset) if self.whole[index] else offset)
        return self.point, self.density

    def chance(self, allowed: Array, action: Array) -> float:
        inside = len(action) == len(self.point)
        for index in range(len(self.point) * inside):
            low, high = self.low[index], self.low[index] + self.width[index]
            inside &= to_float32(low) <= to_float32(action[index]) <= to_float32(high)
        return self.density if inside else 0.0


@attrs.frozen
class _AnyAllowedPoint:
    unmasked: _AnyPoint
    mask: MaskLayout

    def entries(self, allowed: Array, element: int) -> Array:
        return allowed[self.mask.first[element] : self.mask.first[element] + self.mask.count[element]]

    def density(self, allowed: Array) -> float:
        density = 1.0
        for element in range(len(self.mask.count)):
            if self.mask.count[element]:
                density /= count_allowed(self.entries(allowed, element))
            elif self.unmasked.width[element]:
                density /= self.unmasked.width[element]
        return density

    def draw(self, allowed: Array, rng: Rng) -> tuple[Array, float]:
        point, _ = self.unmasked.draw(allowed, rng)
        for element in range(len(point)):
            if self.mask.count[element]:
                entries = self.entries(allowed, element)
                point[element] = self.mask.low[element] + any_allowed(entries, count_allowed(entries), rng)
        return point, self.density(allowed)

    def chance(self, allowed: Array, action: Array) -> float:
        possible = self.unmasked.chance(allowed, action) > 0 and self.mask.permits(allowed, action)
        return self.density(allowed) if possible else 0.0


def uniform_over(problem: Problem) -> Any:
    """An object with `draw(allowed, rng)`, which is a policy's `act`, and `chance(allowed, action)`.

    A continuous dimension is drawn from its typical range, where it has one.
    """
    if problem.choices:
        return _AnyAllowed() if problem.restricted else _AnyChoice(problem.choices)
    whole = integer_elements(problem.actions)
    low, high = np.array([element.span for element in problem.actions.elements]).T
    for name, bounded in zip(element_names(problem.actions), np.isfinite(high - low), strict=True):
        if not bounded:
            raise InputError(
                f"The action {name} is unbounded, so it cannot be drawn uniformly. The policy pg can play it."
            )
    width = high - low + whole
    unmasked = _AnyPoint(low, width, whole, math.prod(1 / float(one) for one in width if one), np.zeros(len(low)))
    return _AnyAllowedPoint(unmasked, MaskLayout.of(problem.actions)) if problem.restricted else unmasked
