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

from rlsim.contract.choice import best, draw
from rlsim.contract.errors import InputError
from rlsim.contract.math import TAU, atan2, clip, exp, log, single, wrap
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, Space
from rlsim.parts.grid import make_grid, resolve_bins
from rlsim.parts.inputs import ranges

_MOST_CHOICES = 1_000_000
_LOG_ROOT_TAU = 0.9189385332046727
_NARROWEST, _WIDEST = -7.0, 0.6931471805599453  # log-deviations; the widest is half of the range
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
        if len(logs) == 2 and not self.restricted:  # the same numbers with one exponential
            logit = outputs[0]
            small = exp(-abs(logit))
            logs[0], logs[1] = min(-logit, 0.0), min(logit, 0.0)
            total = 1.0 + small
            chances[0], chances[1] = (small if logit > 0 else 1.0) / total, (1.0 if logit > 0 else small) / total
            return total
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

    def choices(self) -> Any:
        return self.grid.points()

    def scores(self, outputs: Array, own: Array) -> Mapping[str, Any]:
        return {"logit": np.concatenate([np.zeros(len(self.logs) - len(outputs)), outputs])}


@attrs.frozen
class Gaussian:
    """Independent normals. An output of ±1 puts the mean on an end of the typical range; `own` are log-deviations.

    On a circle the mean is the angle of two outputs, and the normal is wrapped, so no direction is a seam.
    """

    space: Space

    @cached_property
    def own(self) -> int:
        return self.space.size

    @cached_property
    def circular(self) -> Array:
        return np.array([element.circular for element in self.space.elements])

    @cached_property
    def outputs(self) -> int:
        return self.own + int(self.circular.sum())

    @cached_property
    def frame(self) -> Array:
        """Each dimension's centre and half-width."""
        whole_circles = np.array(
            [
                [(one.high + one.low) / 2, (one.high - one.low) / 2] if one.circular else [0, 0]
                for one in self.space.elements
            ]
        )
        return np.where(self.circular[:, None], whole_circles, np.transpose(ranges(self.space)))

    @cached_property
    def work(self) -> Array:
        """Scratch rows: the action, the mean, the deviation, and the slopes of log-density by mean and log-deviation."""
        return np.zeros((5, self.own))

    def locate(self, outputs: Array, own: Array) -> None:
        if len(outputs) != self.outputs or len(own) != self.own:
            raise IndexError("the head was given the wrong number of outputs")
        at = 0
        for axis in range(self.own):
            centre, half = self.frame[axis, 0], self.frame[axis, 1]
            if self.circular[axis]:
                self.work[1, axis] = centre - half + 2 * half / TAU * atan2(outputs[at + 1], outputs[at])
            else:
                self.work[1, axis] = centre + half * outputs[at]
            self.work[2, axis] = 0.5 * half * exp(own[axis])
            at += 1 + int(self.circular[axis])

    def place(self, axis: int, value: float) -> None:
        centre, half = self.frame[axis, 0], self.frame[axis, 1]
        self.work[0, axis] = single(wrap(value, centre - half, centre + half) if self.circular[axis] else value)

    def measure(self, action: Array) -> tuple[float, float]:
        """After `locate`: the log-density, and the entropy that the normals have before any is wrapped."""
        if len(action) != self.own:
            raise IndexError("an action does not have the size of its space")
        density, entropy = 0.0, 0.0
        for axis in range(self.own):
            half, deviation, miss = self.frame[axis, 1], self.work[2, axis], action[axis] - self.work[1, axis]
            nearest = (wrap(miss, -half, half) if self.circular[axis] else miss) / deviation
            mass, first, second = 1.0, nearest, nearest * nearest  # moments over the turns, relative to the nearest
            for turn in range(1, 1 + 2 * _TURNS * int(self.circular[axis])):
                score = nearest + 2 * half / deviation * ((turn + 1) // 2 if turn & 1 else -(turn // 2))
                share = exp(0.5 * (nearest * nearest - score * score))
                mass, first, second = mass + share, first + share * score, second + share * score * score
            self.work[3, axis], self.work[4, axis] = first / mass / deviation, second / mass - 1.0
            spread = log(deviation) + _LOG_ROOT_TAU
            density += (log(mass) if mass > 1 else 0.0) - 0.5 * nearest * nearest - spread
            entropy += spread + 0.5
        return density, entropy

    def sample(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.locate(outputs, own)
        for axis in range(self.own):
            self.place(axis, rng.normal(self.work[1, axis], self.work[2, axis]))
        return self.work[0], exp(self.measure(self.work[0])[0])

    def likeliest(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.locate(outputs, own)
        for axis in range(self.own):
            self.place(axis, self.work[1, axis])
        return self.work[0], 1.0

    def probabilities(self, outputs: Array, allowed: Array) -> Array:
        return self.work[0, :0]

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
        at = 0
        for axis in range(self.own):
            pull = weight * self.work[3, axis] * self.frame[axis, 1]
            if self.circular[axis]:
                x, y = outputs[at], outputs[at + 1]
                turning = 2 * pull / TAU / max(x * x + y * y, 1e-12)
                slopes[at], slopes[at + 1] = -y * turning, x * turning
            else:
                slopes[at] = pull
            own_total[axis] += weight * self.work[4, axis] + bonus
            at += 1 + int(self.circular[axis])

    def limit(self, own: Array) -> None:
        for axis in range(len(own)):
            own[axis] = clip(own[axis], _NARROWEST, _WIDEST)

    def choices(self) -> Any:
        return ()

    def scores(self, outputs: Array, own: Array) -> Mapping[str, Any]:
        self.likeliest(outputs, own, own[:0], Rng(0))
        return {"mean": self.work[0], "deviation": self.work[2]}
