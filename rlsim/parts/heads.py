"""Distributions over actions, given a network's outputs and the head's `own` parameters.

Each head has the same methods. `assess` gives an action's log-probability and the entropy; `differentiate` then gives
the derivatives of `weight` · log-probability + `bonus` · entropy.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import PI, atan2, clip, exp, log, sqrt, to_float32, wrap
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.sampling import best, draw
from rlsim.contract.spaces import Array, Space, is_integer
from rlsim.parts.factored import FactoredSoftmax
from rlsim.parts.grid import make_grid, resolve_bins
from rlsim.parts.inputs import ranges

_MOST_CHOICES = 1_000_000
_LOG_ROOT_TAU = 0.9189385332046727
_NARROWEST, _WIDEST = -7.0, 0.6931471805599453  # log-widths; on a line the widest deviation is half of the range
_VAGUEST, _SHARPEST = 1e-4, 1e8  # on a circle: deviations from 3 radians, which is nearly uniform, to 0.0001
_TURNS = 3  # of a wrapped normal on each side, beyond which less than 1e-10 of it lies


@attrs.frozen
class Softmax:
    """Two actions share one output, the second's logit, which makes a sigmoid."""

    space: Space
    restricted: bool

    own = 0

    @cached_property
    def grid(self) -> Any:
        counts = resolve_bins(self.space, "auto", "", _MOST_CHOICES + 1, 0)
        if sum(map(math.log10, counts)) > math.log10(_MOST_CHOICES):
            raise InputError(
                f"The actions have over {_MOST_CHOICES:,} combinations, too many for a softmax. `random` runs."
            )
        return make_grid(self.space, counts, ends=True)

    @cached_property
    def outputs(self) -> int:
        return 1 if self.grid.count == 2 else int(self.grid.count)

    @cached_property
    def chances(self) -> Array:
        return np.zeros(self.grid.count)

    @cached_property
    def logs(self) -> Array:
        """The logits, less the highest."""
        return np.zeros(self.grid.count)

    def spread(self, outputs: Array, allowed: Array) -> float:
        """Fill in `logs` and `chances`, and return the sum that the chances were divided by."""
        logs, chances = self.logs, self.chances
        if len(outputs) != self.outputs or (self.restricted and len(allowed) != len(logs)):
            raise IndexError("the head was given the wrong number of outputs")
        unused, top, total = len(logs) - len(outputs), -math.inf, 0.0
        for action in range(len(logs)):
            logit = outputs[action - unused] if action >= unused else 0.0
            logs[action] = -math.inf if self.restricted and not allowed[action] else logit
            top = max(top, logs[action])
        for action in range(len(logs)):
            logs[action] -= top
            chances[action] = exp(logs[action])
        for action in range(len(logs)):
            total += chances[action]
        for action in range(len(logs)):
            chances[action] /= total
        return total

    def probabilities(self, outputs: Array, allowed: Array) -> Array:
        self.spread(outputs, allowed)
        return self.chances

    def sample(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        cell, chance = draw(self.probabilities(outputs, allowed), rng)
        return self.grid.point(cell), chance

    def likeliest(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        cell, chance = best(self.probabilities(outputs, allowed), rng)
        return self.grid.point(cell), chance

    def probability(self, outputs: Array, own: Array, allowed: Array, action: Any) -> float:
        return float(self.probabilities(outputs, allowed)[self.grid.cell(action)])

    def assess(self, outputs: Array, own: Array, allowed: Array, action: Any) -> tuple[float, float]:
        shift, mean = log(self.spread(outputs, allowed)), 0.0
        for cell in range(len(self.logs)):
            self.logs[cell] -= shift
            mean += self.chances[cell] * self.logs[cell] if self.chances[cell] > 0 else 0.0
        return self.logs[self.grid.cell(action)], -mean

    def differentiate(
        self, outputs: Array, action: Any, entropy: float, weight: float, bonus: float, slopes: Array, own_total: Array
    ) -> None:
        taken, unused = self.grid.cell(action), len(self.logs) - self.outputs
        for output in range(min(self.outputs, len(slopes))):
            cell = output + unused
            chance = self.chances[cell]
            surprise = self.logs[cell] + entropy if chance > 0 else 0.0
            slopes[output] = weight * (int(cell == taken) - chance) - bonus * chance * surprise

    def limit(self, own: Array) -> None:
        pass

    def listed_actions(self) -> Any:
        return self.grid.points()

    def scores(self, outputs: Array, own: Array) -> Mapping[str, Any]:
        return {"logit": np.concatenate([np.zeros(len(self.logs) - len(outputs)), outputs])}


@attrs.frozen
class Sigmoid(Softmax):
    """The softmax over two actions that are always allowed, which takes one exponential and no loop."""

    def spread(self, outputs: Array, allowed: Array) -> float:
        if len(outputs) != 1 or outputs[0] != outputs[0]:
            raise ValueError("the head needs one output, which is a number")
        logit = outputs[0]
        small = exp(-abs(logit))
        total = 1.0 + small
        self.chances[0], self.chances[1] = (small if logit > 0 else 1.0) / total, (1.0 if logit > 0 else small) / total
        return total

    def sample(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.spread(outputs, allowed)
        cell = int(self.chances[0] <= rng.random())
        return self.grid.point(cell), self.chances[cell]

    def assess(self, outputs: Array, own: Array, allowed: Array, action: Any) -> tuple[float, float]:
        shift, logit = log(self.spread(outputs, allowed)), outputs[0]
        toward = logit if self.grid.cell(action) else -logit
        return min(toward, 0.0) - shift, shift + abs(logit) * self.chances[int(logit < 0)]

    def differentiate(
        self, outputs: Array, action: Any, entropy: float, weight: float, bonus: float, slopes: Array, own_total: Array
    ) -> None:
        if len(slopes) != 1:
            raise IndexError("the head was given the wrong number of outputs")
        first, second = self.chances[0], self.chances[1]
        slopes[0] = weight * (first if self.grid.cell(action) else -second) - bonus * outputs[0] * first * second


# The rows of `Gaussian.work`, which has a column for each dimension. The last two are derivatives of the log-density.
_ACTION, _MEAN, _DEVIATION, _SHARPNESS, _BY_MEAN, _BY_LOG_DEVIATION = range(6)


@attrs.frozen
class Gaussian:
    """Independent normals, whose log-widths are the `own` parameters.

    On a bounded line the mean stays inside the typical range. Beyond a bound every draw would be clipped to the same
    action, and no gradient would lead back.

    On a circle the normal is wrapped, so no direction is a seam. Its mean is the angle of two outputs, and its variance
    in radians is log(1 + 1 / sharpness), where sharpness is (their length / width)². So short outputs, whose angle is
    unsteady, mean no direction in particular.
    """

    space: Space

    @cached_property
    def own(self) -> int:
        return self.space.size

    @cached_property
    def circular(self) -> Array:
        return np.array([element.circular for element in self.space.elements])

    @cached_property
    def bounded(self) -> Array:
        return np.array([element.high - element.low < 1e30 for element in self.space.elements])

    @cached_property
    def outputs(self) -> int:
        return self.own + int(self.circular.sum())

    @cached_property
    def frame(self) -> Array:
        """Each dimension's centre and half-width."""
        frame = np.transpose(ranges(self.space)).copy()
        for axis, one in enumerate(self.space.elements):
            if one.circular:  # the whole circle, whatever is typical
                frame[axis] = (one.high + one.low) / 2, (one.high - one.low) / 2
        return frame

    @cached_property
    def work(self) -> Array:
        return np.zeros((6, self.own))

    def locate(self, outputs: Array, own: Array) -> None:
        if len(outputs) != self.outputs or len(own) != self.own:
            raise IndexError("the head was given the wrong number of outputs")
        work, at = self.work, 0
        for axis in range(self.own):
            centre, half, width, x = self.frame[axis, 0], self.frame[axis, 1], exp(own[axis]), outputs[at]
            if self.circular[axis]:
                y = outputs[at + 1]
                work[_SHARPNESS, axis] = sharpness = min((x * x + y * y) / (width * width) + _VAGUEST, _SHARPEST)
                work[_MEAN, axis] = centre - half + half / PI * atan2(y, x)
                work[_DEVIATION, axis] = half / PI * sqrt(log(1 + 1 / sharpness))
            else:
                work[_MEAN, axis] = centre + half * (x / sqrt(1 + x * x) if self.bounded[axis] else x)
                work[_DEVIATION, axis] = 0.5 * half * width
            at += 2 if self.circular[axis] else 1

    def place(self, axis: int, value: float) -> None:
        centre, half = self.frame[axis, 0], self.frame[axis, 1]
        self.work[_ACTION, axis] = to_float32(
            wrap(value, centre - half, centre + half) if self.circular[axis] else value
        )

    def measure(self, action: Array) -> tuple[float, float]:
        """After `locate`: the log-density, and the entropy that the normals have before any is wrapped."""
        if len(action) != self.own:
            raise IndexError("an action does not have the size of its space")
        work, density, entropy = self.work, 0.0, 0.0
        for axis in range(self.own):
            half, deviation, miss = self.frame[axis, 1], work[_DEVIATION, axis], action[axis] - work[_MEAN, axis]
            nearest = (wrap(miss, -half, half) if self.circular[axis] else miss) / deviation
            mass, first, second = 1.0, nearest, nearest * nearest  # moments over the turns, relative to the nearest
            for turn in range(-_TURNS, _TURNS + 1 if self.circular[axis] else -_TURNS):
                score = nearest + turn * (2 * half / deviation)
                if turn != 0 and score * score < nearest * nearest + 75:  # others are lost in rounding
                    share = exp(0.5 * (nearest * nearest - score * score))
                    mass, first, second = mass + share, first + share * score, second + share * score * score
            work[_BY_MEAN, axis], work[_BY_LOG_DEVIATION, axis] = first / mass / deviation, second / mass - 1.0
            spread = log(deviation) + _LOG_ROOT_TAU
            density += (log(mass) if mass > 1 else 0.0) - 0.5 * nearest * nearest - spread
            entropy += spread + 0.5
        return density, entropy

    def sample(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.locate(outputs, own)
        for axis in range(self.own):
            self.place(axis, rng.normal(self.work[_MEAN, axis], self.work[_DEVIATION, axis]))
        return self.work[_ACTION], exp(self.measure(self.work[_ACTION])[0])

    def likeliest(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.locate(outputs, own)
        for axis in range(self.own):
            self.place(axis, self.work[_MEAN, axis])
        return self.work[_ACTION], 1.0

    def probabilities(self, outputs: Array, allowed: Array) -> Array:
        return self.work[_ACTION, :0]

    def probability(self, outputs: Array, own: Array, allowed: Array, action: Any) -> float:
        return exp(self.assess(outputs, own, allowed, action)[0])

    def assess(self, outputs: Array, own: Array, allowed: Array, action: Any) -> tuple[float, float]:
        self.locate(outputs, own)
        return self.measure(action)

    def differentiate(
        self, outputs: Array, action: Any, entropy: float, weight: float, bonus: float, slopes: Array, own_total: Array
    ) -> None:
        if len(slopes) != self.outputs or len(own_total) != self.own:
            raise IndexError("the head was given the wrong number of outputs")
        work, at = self.work, 0
        for axis in range(self.own):
            half, x = self.frame[axis, 1], outputs[at]
            pull, widening = weight * work[_BY_MEAN, axis] * half, weight * work[_BY_LOG_DEVIATION, axis] + bonus
            if self.circular[axis]:
                y, sharpness, angular = outputs[at + 1], work[_SHARPNESS, axis], work[_DEVIATION, axis] * PI / half
                # The derivatives by the outputs' angle and by the log of their length, which the log-width undoes.
                turning = pull / PI
                lengthening = -widening * (1 - _VAGUEST / sharpness) / (angular * angular * (sharpness + 1))
                lengthening *= sharpness < _SHARPEST
                square = max(x * x + y * y, 1e-100)
                slopes[at] = (x * lengthening - y * turning) / square
                slopes[at + 1] = (y * lengthening + x * turning) / square
                own_total[axis] -= lengthening
            else:
                slopes[at] = pull / ((1 + x * x) * sqrt(1 + x * x)) if self.bounded[axis] else pull
                own_total[axis] += widening
            at += 2 if self.circular[axis] else 1

    def limit(self, own: Array) -> None:
        """On a circle, greater widths would only be undone by greater weights, which then learn slowly."""
        for axis in range(min(self.own, len(own))):
            own[axis] = clip(own[axis], _NARROWEST, 0.0 if self.circular[axis] else _WIDEST)

    def listed_actions(self) -> Any:
        return ()

    def scores(self, outputs: Array, own: Array) -> Mapping[str, Any]:
        self.likeliest(outputs, own, own[:0], Rng(0))
        return {"mean": self.work[_ACTION], "deviation": self.work[_DEVIATION]}


def head_for(problem: Problem, factored: bool = False) -> Softmax | FactoredSoftmax | Gaussian:
    if not is_integer(problem.actions):
        return Gaussian(problem.actions)
    if factored and not problem.choices:
        return FactoredSoftmax(problem.actions)
    if problem.restricted and not problem.choices:
        raise InputError("The environment masks each element of an action apart, so each needs its own softmax.")
    return (Sigmoid if problem.choices == 2 and not problem.restricted else Softmax)(
        problem.actions, problem.restricted
    )
