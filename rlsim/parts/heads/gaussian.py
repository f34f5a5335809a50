"""Independent normal distributions over continuous actions, on a line or on a circle."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.math import PI, atan2, clip, exp, log, sqrt, to_float32, wrap
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.parts.heads.base import Gradients, Head, Parameters
from rlsim.parts.normalizers import ranges

_LOG_ROOT_TAU = 0.9189385332046727
_LEAST_LOG_STD = -7.0
_MOST_LOG_STD = 0.6931471805599453  # on a line, the deviation is then half of the range
# On a circle: deviations from 3 radians, which is nearly uniform, to 0.0001.
_LEAST_CONCENTRATION = 1e-4
_MOST_CONCENTRATION = 1e8
_TURNS = 3  # of a wrapped normal on each side, beyond which less than 1e-10 of it lies


class Normal(NamedTuple):
    mean: float
    std: float
    concentration: float  # on a circle


class Density(NamedTuple):
    logarithm: float
    entropy: float  # that the normal has before it is wrapped
    by_mean: float  # these are derivatives of the logarithm
    by_log_std: float


class Axis(NamedTuple):
    """One element of the action.

    On a bounded line the mean stays inside the typical range. Beyond a bound every draw would be clipped to the same
    action, and no gradient would lead back.

    On a circle the normal is wrapped, so no direction is a seam. Its mean is the angle of two outputs, and its variance
    in radians is log(1 + 1 / concentration), where that is (their length / exp(log_std))². So short outputs, whose
    angle is unsteady, mean no direction in particular.
    """

    centre: float
    half: float  # of its range
    circular: bool
    bounded: bool
    output: int  # its first

    def normal(self, outputs: Array, log_std: float) -> Normal:
        width = exp(log_std)
        x = outputs[self.output]
        if not self.circular:
            return Normal(
                self.centre + self.half * (x / sqrt(1 + x * x) if self.bounded else x), 0.5 * self.half * width, 0.0
            )
        y = outputs[self.output + 1]
        concentration = min((x * x + y * y) / (width * width) + _LEAST_CONCENTRATION, _MOST_CONCENTRATION)
        mean = self.centre - self.half + self.half / PI * atan2(y, x)
        return Normal(mean, self.half / PI * sqrt(log(1 + 1 / concentration)), concentration)

    def as_recorded(self, value: float) -> float:
        return to_float32(wrap(value, self.centre - self.half, self.centre + self.half) if self.circular else value)

    def density(self, normal: Normal, value: float) -> Density:
        error = value - normal.mean
        nearest = (wrap(error, -self.half, self.half) if self.circular else error) / normal.std
        # The moments of the standard score over the turns, relative to the nearest.
        mass = 1.0
        first = nearest
        second = nearest * nearest
        if self.circular:
            for turn in range(-_TURNS, _TURNS + 1):
                score = nearest + turn * (2 * self.half / normal.std)
                if turn != 0 and score * score < nearest * nearest + 75:  # others are lost in rounding
                    share = exp(0.5 * (nearest * nearest - score * score))
                    mass += share
                    first += share * score
                    second += share * score * score
        log_scale = log(normal.std) + _LOG_ROOT_TAU
        logarithm = (log(mass) if mass > 1 else 0.0) - 0.5 * nearest * nearest - log_scale
        return Density(logarithm, log_scale + 0.5, first / mass / normal.std, second / mass - 1.0)

    def backward(self, outputs: Array, normal: Normal, by_mean: float, by_log_std: float, by_outputs: Array) -> float:
        """Fill in the gradients by its outputs, and return that by its own parameter."""
        x = outputs[self.output]
        pull = by_mean * self.half
        if not self.circular:
            by_outputs[self.output] = pull / ((1 + x * x) * sqrt(1 + x * x)) if self.bounded else pull
            return by_log_std
        y = outputs[self.output + 1]
        radians = normal.std * PI / self.half
        by_angle = pull / PI
        by_log_length = -by_log_std * (1 - _LEAST_CONCENTRATION / normal.concentration)
        by_log_length /= radians * radians * (normal.concentration + 1)
        if normal.concentration >= _MOST_CONCENTRATION:
            by_log_length = 0.0
        square = max(x * x + y * y, 1e-100)
        by_outputs[self.output] = (x * by_log_length - y * by_angle) / square
        by_outputs[self.output + 1] = (y * by_log_length + x * by_angle) / square
        return -by_log_length


@attrs.frozen
class Gaussian(Head):
    @cached_property
    def axes(self) -> list[Axis]:
        axes: list[Axis] = []
        for element, centre, half in zip(self.space.elements, *ranges(self.space), strict=True):
            if element.circular:  # the whole circle, whatever is typical
                centre = (element.high + element.low) / 2
                half = (element.high - element.low) / 2
            output = axes[-1].output + 1 + axes[-1].circular if axes else 0
            bounded = element.high - element.low < 1e30
            axes.append(Axis(float(centre), float(half), bool(element.circular), bounded, output))
        return axes

    @property
    def output_count(self) -> int:
        return sum(1 + axis.circular for axis in self.axes)

    @property
    def log_std_count(self) -> int:
        return self.space.size

    def sample(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        action = np.zeros(len(given.log_std))
        log_density = 0.0
        for index, axis in enumerate(self.axes):
            normal = axis.normal(given.outputs, given.log_std[index])
            action[index] = axis.as_recorded(rng.normal(normal.mean, normal.std))
            log_density += axis.density(normal, action[index]).logarithm
        return action, exp(log_density)

    def mode(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        action = np.zeros(len(given.log_std))
        for index, axis in enumerate(self.axes):
            action[index] = axis.as_recorded(axis.normal(given.outputs, given.log_std[index]).mean)
        return action, 1.0

    def log_probability(self, given: Parameters, action: Any) -> float:
        total = 0.0
        for index, axis in enumerate(self.axes):
            total += axis.density(axis.normal(given.outputs, given.log_std[index]), action[index]).logarithm
        return total

    def backward(self, given: Parameters, action: Any, weight: float, bonus: float, by_log_std: Array) -> Gradients:
        by_outputs = np.zeros(len(given.outputs))
        log_probability = entropy = 0.0
        for index, axis in enumerate(self.axes):
            normal = axis.normal(given.outputs, given.log_std[index])
            density = axis.density(normal, action[index])
            log_probability += density.logarithm
            entropy += density.entropy
            by_width = weight * density.by_log_std + bonus
            by_log_std[index] += axis.backward(given.outputs, normal, weight * density.by_mean, by_width, by_outputs)
        return Gradients(log_probability, entropy, by_outputs)

    def clip_log_std(self, log_std: Array) -> None:
        """On a circle, greater widths would only be undone by greater weights, which then learn slowly."""
        for index, axis in enumerate(self.axes):
            log_std[index] = clip(log_std[index], _LEAST_LOG_STD, 0.0 if axis.circular else _MOST_LOG_STD)

    def scores(self, given: Parameters) -> Mapping[str, Any]:
        deviations = [axis.normal(given.outputs, given.log_std[index]).std for index, axis in enumerate(self.axes)]
        return {"mean": self.mode(given, Rng(0))[0], "deviation": deviations}
