"""Continuous actions that are the tanh of a normal draw, stretched over their bounds."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import clip, exp, log, sqrt, tanh, to_float32
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, Space, integer_elements
from rlsim.parts.heads.base import Gradients, Head, Parameters

_LOG_ROOT_TAU = 0.9189385332046727
_MIDDLE, _REACH = -1.5, 3.5  # the log-deviation lies between -5 and 2
_OFFSET = 0.25  # so that an output of 0 gives a deviation of about a half
_EDGE = 1 - 1e-6  # beyond this, a float32 cannot tell draws apart


class Spread(NamedTuple):
    log_std: float
    by_output: float


class Draw(NamedTuple):
    """One element of an action on a scale of ±1, as a function of the network's outputs at a fixed noise."""

    value: Any
    log_density: Any
    noise_term: Any  # the deviation times the noise
    by_output: Any  # the derivative of the log-deviation


def _spread(output: float) -> Spread:
    shifted = output + _OFFSET
    shrink = 1 / sqrt(1 + shifted * shifted)
    return Spread(_MIDDLE + _REACH * shifted * shrink, _REACH * shrink * shrink * shrink)


@attrs.frozen
class SquashedGaussian(Head):
    """The outputs are the means, and then what decides the deviations."""

    centre: Array
    half: Array

    @classmethod
    def of(cls, space: Space) -> Self:
        low, high = np.array([(element.low, element.high) for element in space.elements], float).T
        if integer_elements(space).any() or not np.all((low < high) & (high - low < 1e30)):
            raise InputError(
                "squash=true, which sac uses, needs continuous actions with bounds. The agent ppo takes others."
            )
        return cls(space, (low + high) / 2, (high - low) / 2)

    @property
    def output_count(self) -> int:
        return 2 * len(self.half)

    def draw(self, outputs: Array, index: int, noise: float) -> Draw:
        spread = _spread(float(outputs[len(self.half) + index]))
        noise_term = exp(spread.log_std) * noise
        unsquashed = float(outputs[index]) + noise_term
        small = exp(-2 * abs(unsquashed))
        log_slope = 2 * (log(2 / (1 + small)) - abs(unsquashed))  # ln(1 - tanh²)
        value = (1 - small) / (1 + small)
        log_density = -0.5 * noise * noise - spread.log_std - _LOG_ROOT_TAU - log_slope
        return Draw(value if unsquashed > 0 else -value, log_density, noise_term, spread.by_output)

    def draws(self, outputs: Array, rng: Rng) -> Draw:
        """For a batch. Each field has the shape (sample, element), but the log-density is summed over the elements."""
        shape = len(outputs), len(self.half)
        noise = rng.normal(size=shape)
        draws = Draw(np.zeros(shape), np.zeros(len(outputs)), np.zeros(shape), np.zeros(shape))
        for index in range(len(self.half)):
            for sample in range(len(outputs)):
                draw = self.draw(outputs[sample], index, noise[sample, index])
                draws.value[sample, index] = draw.value
                draws.log_density[sample] += draw.log_density
                draws.noise_term[sample, index] = draw.noise_term
                draws.by_output[sample, index] = draw.by_output
        return draws

    def draws_backward(self, draws: Draw, by_values: Array, by_log_density: float) -> Array:
        """The gradients by the outputs, at a fixed noise."""
        by_means = by_values * (1 - draws.value * draws.value) + by_log_density * 2 * draws.value
        by_outputs = np.zeros((len(by_means), 2 * len(self.half)))
        by_outputs[:, : len(self.half)] = by_means
        by_outputs[:, len(self.half) :] = (by_means * draws.noise_term - by_log_density) * draws.by_output
        return by_outputs

    def scaled(self, action: Array, index: int) -> float:
        """An element of an action on the scale of ±1."""
        return clip(float((action[index] - self.centre[index]) / self.half[index]), -_EDGE, _EDGE)

    def stretched(self, value: float, index: int) -> float:
        return to_float32(self.centre[index] + self.half[index] * value)

    def noise_of(self, outputs: Array, action: Array, index: int) -> float:
        value = self.scaled(action, index)
        unsquashed = 0.5 * log((1 + value) / (1 - value))
        return float((unsquashed - outputs[index]) / exp(_spread(outputs[len(self.half) + index]).log_std))

    def sample(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        action = np.zeros(len(self.half))
        for index in range(len(action)):
            action[index] = self.stretched(self.draw(given.outputs, index, rng.normal()).value, index)
        return action, exp(self.log_probability(given, action))

    def mode(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        """The median, as is usual."""
        action = np.zeros(len(self.half))
        for index in range(len(action)):
            action[index] = self.stretched(tanh(given.outputs[index]), index)
        return action, 1.0

    def log_probability(self, given: Parameters, action: Any) -> float:
        total = 0.0
        for index, half in enumerate(self.half):
            total += self.draw(given.outputs, index, self.noise_of(given.outputs, action, index)).log_density - log(
                half
            )
        return total

    def backward(self, given: Parameters, action: Any, weight: float, bonus: float, by_log_std: Array) -> Gradients:
        """The entropy is the one before the tanh, as that after it has no closed form."""
        by_outputs = np.zeros(len(given.outputs))
        entropy = 0.0
        for index in range(len(self.half)):
            noise = self.noise_of(given.outputs, action, index)
            spread = _spread(given.outputs[len(self.half) + index])
            by_outputs[index] = weight * noise / exp(spread.log_std)
            by_outputs[len(self.half) + index] = (weight * (noise * noise - 1) + bonus) * spread.by_output
            entropy += spread.log_std + _LOG_ROOT_TAU + 0.5
        return Gradients(self.log_probability(given, action), entropy, by_outputs)

    def scores(self, given: Parameters) -> Mapping[str, Any]:
        deviations = [exp(_spread(output).log_std) for output in given.outputs[len(self.half) :]]
        return {"median": self.mode(given, Rng(0))[0], "deviation before tanh": deviations}
