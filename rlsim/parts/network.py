"""A fully connected network with tanh between its layers, whose parameters are one flat array that the caller keeps.

Each layer is a row of outputs for each input, and then a row of biases.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import tanh
from rlsim.contract.rng import Rng
from rlsim.contract.rows import stretch
from rlsim.contract.spaces import Array

MOST_PARAMETERS = 50_000_000


@attrs.frozen
class Network:
    inputs: Any  # from `inputs_for`
    hidden: Sequence[int]
    outputs: int
    bias: bool = True

    def __attrs_post_init__(self) -> None:
        if self.size > MOST_PARAMETERS:
            raise InputError(
                f"The network would have {self.size:,} weights; the most is {MOST_PARAMETERS:,}. Use smaller layers."
            )

    @cached_property
    def widths(self) -> Array:
        return np.array([self.inputs.size, *self.hidden, self.outputs])

    @cached_property
    def size(self) -> int:
        return sum((fan_in + self.bias) * fan_out for fan_in, fan_out in itertools.pairwise(self.widths.tolist()))

    @cached_property
    def activations(self) -> Array:
        """Scratch space: each layer's values, the inputs first."""
        return np.zeros(self.widths.sum())

    @cached_property
    def slopes(self) -> Array:
        """Scratch space: the derivative by each of those, before its tanh."""
        return np.zeros(self.widths.sum())

    def initial(self, rng: Rng, last_gain: float) -> Array:
        """Uniform weights that keep the variance through hidden layers, `last_gain` times that in the last; no bias."""
        layers = []
        for index, (fan_in, fan_out) in enumerate(itertools.pairwise(self.widths.tolist())):
            gain = (last_gain if index == len(self.hidden) else 1.0) * np.sqrt(3 / fan_in)
            layers.append(gain * (2 * rng.randoms(fan_in * fan_out) - 1) if gain else np.zeros(fan_in * fan_out))
            layers.append(np.zeros(fan_out * self.bias))
        return np.concatenate(layers)

    def forward(self, weights: Array, observation: Any) -> Array:
        """The outputs, in scratch space."""
        if len(weights) < self.size:
            raise IndexError("the network was given too few weights")
        self.inputs.write(observation, self.activations)
        at, unit, last = 0, 0, len(self.widths) - 2
        for layer in range(last + 1):
            fan_in, fan_out = self.widths[layer], self.widths[layer + 1]
            below, above = stretch(self.activations, unit, fan_in), stretch(self.activations, unit + fan_in, fan_out)
            _apply(stretch(weights, at, (fan_in + self.bias) * fan_out), below, above)
            if layer < last:
                for output in range(fan_out):
                    above[output] = tanh(above[output])
            at, unit = at + (fan_in + self.bias) * fan_out, unit + fan_in
        return stretch(self.activations, unit, self.outputs)

    def output_slopes(self) -> Array:
        """Where to put the derivative by each output, before `backward`."""
        return stretch(self.slopes, len(self.slopes) - self.outputs, self.outputs)

    def backward(self, weights: Array, total: Array) -> None:
        """Add the gradient by the parameters to `total`, for the latest `forward`."""
        if min(len(weights), len(total)) < self.size:
            raise IndexError("the network was given too few weights")
        at, unit = self.size, len(self.slopes) - self.outputs
        for layer in range(len(self.widths) - 2, -1, -1):
            fan_in, fan_out = self.widths[layer], self.widths[layer + 1]
            at, unit = at - (fan_in + self.bias) * fan_out, unit - fan_in
            below, slopes = stretch(self.activations, unit, fan_in), stretch(self.slopes, unit + fan_in, fan_out)
            _add_outer(stretch(total, at, (fan_in + self.bias) * fan_out), below, slopes)
            if layer:
                _pass_back(stretch(weights, at, fan_in * fan_out), below, slopes, stretch(self.slopes, unit, fan_in))

    def scale_outputs(self, weights: Array, factor: float) -> None:
        last = (self.widths[len(self.widths) - 2] + self.bias) * self.outputs
        for index in range(self.size - last, min(self.size, len(weights))):
            weights[index] *= factor


@attrs.frozen
class _WeightedSum(Network):
    """One output and no hidden layer, where walking through layers would cost more than the arithmetic."""

    def forward(self, weights: Array, observation: Any) -> Array:
        count, values = self.inputs.size, self.activations
        if len(weights) < self.size:
            raise IndexError("the network was given too few weights")
        self.inputs.write(observation, values)
        total = weights[count] if self.bias else 0.0
        for source in range(count):
            total += values[source] * weights[source]
        values[count] = total
        return stretch(values, count, 1)

    def backward(self, weights: Array, total: Array) -> None:
        count = self.inputs.size
        if len(total) < self.size:
            raise IndexError("the network was given too few weights")
        slope = self.slopes[count]
        for source in range(self.size):
            total[source] += slope * self.activations[source] if source < count else slope


def network_for(inputs: Any, hidden: Sequence[int], outputs: int, bias: bool = True) -> Network:
    return (Network if hidden or outputs > 1 else _WeightedSum)(inputs, hidden, outputs, bias)


# In these, a layer's array is longer than inputs × outputs exactly when it has biases.


def _apply(layer: Array, below: Array, above: Array) -> None:
    count, biased = len(above), len(layer) > len(below) * len(above)
    if count == 1:
        above[0] = _dot(below, layer) + (layer[len(below)] if biased else 0.0)
        return
    biases = stretch(layer, len(layer) - count, count)
    for output in range(count):
        above[output] = biases[output] if biased else 0.0
    for source in range(len(below)):
        value, row = below[source], stretch(layer, source * count, count)
        if value != 0:  # one-hot inputs are nearly all 0
            for output in range(count):
                above[output] += value * row[output]


def _add_outer(layer: Array, below: Array, slopes: Array) -> None:
    count, rows = len(slopes), len(below) + (len(layer) > len(below) * len(slopes))
    if count == 1:
        slope, column = slopes[0], stretch(layer, 0, len(below))
        for source in range(len(below)):
            column[source] += below[source] * slope
    for source in range(len(below) * (count == 1), rows):
        value, row = below[source] if source < len(below) else 1.0, stretch(layer, source * count, count)
        if value != 0:
            for output in range(count):
                row[output] += value * slopes[output]


def _pass_back(layer: Array, below: Array, slopes: Array, passed: Array) -> None:
    count = len(slopes)
    if count == 1:
        slope, column = slopes[0], stretch(layer, 0, len(below))
        for source in range(len(below)):
            passed[source] = column[source] * slope * (1.0 - below[source] * below[source])
        return
    for source in range(len(below)):
        passed[source] = _dot(slopes, stretch(layer, source * count, count)) * (1.0 - below[source] * below[source])


def _dot(first: Array, second: Array) -> float:
    """Over the length of `first`. Two sums in a fixed order halve the wait and keep the bits the same everywhere."""
    even, odd, second = 0.0, 0.0, stretch(second, 0, len(first))
    for pair in range(len(first) >> 1):
        even, odd = even + first[2 * pair] * second[2 * pair], odd + first[2 * pair + 1] * second[2 * pair + 1]
    if len(first) & 1:
        even += first[len(first) - 1] * second[len(first) - 1]
    return even + odd
