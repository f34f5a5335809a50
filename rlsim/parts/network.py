"""A fully connected network with tanh between its layers, whose parameters are one flat array that the caller keeps.

Sums are taken in a fixed order, so their bits are the same on every processor.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import tanh
from rlsim.contract.rng import Rng
from rlsim.contract.settings import static
from rlsim.contract.spaces import Array

MOST_PARAMETERS = 50_000_000


def _dot(first: Array, second: Array) -> float:
    """Two running sums halve the wait for each addition."""
    even = odd = 0.0
    for pair in range(len(first) // 2):
        even += first[2 * pair] * second[2 * pair]
        odd += first[2 * pair + 1] * second[2 * pair + 1]
    if len(first) % 2:
        even += first[-1] * second[-1]
    return even + odd


@attrs.frozen
class Layer:
    """Its parameters are a row of outputs for each input, and then a row of biases."""

    inputs: int = static()
    outputs: int = static()
    bias: bool = static()
    first_parameter: int = static()
    first_input: int = static()  # among the activations of all layers

    @property
    def size(self) -> int:
        return (self.inputs + self.bias) * self.outputs

    def matrix(self, parameters: Array) -> Array:
        rows = self.inputs + self.bias
        return parameters[self.first_parameter :][: rows * self.outputs].reshape(rows, self.outputs)

    def sides(self, activations: Array) -> tuple[Array, Array]:
        """Its inputs and its outputs."""
        own = activations[self.first_input :]
        return own[: self.inputs], own[self.inputs : self.inputs + self.outputs]

    def forward(self, parameters: Array, activations: Array) -> Array:
        weights = self.matrix(parameters)
        inputs, outputs = self.sides(activations)
        if self.outputs == 1:
            outputs[0] = _dot(inputs, weights.ravel()[: self.inputs]) + (weights[-1, 0] if self.bias else 0.0)
            return outputs
        if self.bias:
            outputs[:] = weights[-1]
        for row, value in enumerate(inputs):
            if value != 0:  # one-hot inputs are nearly all 0
                for column in range(self.outputs):
                    outputs[column] += value * weights[row, column]
        return outputs

    def backward(self, parameters: Array, activations: Array, gradients: Array, total: Array) -> None:
        """From the gradients by its outputs, add those by its parameters, and fill in those before its inputs' tanh."""
        inputs, _ = self.sides(activations)
        by_inputs, by_outputs = self.sides(gradients)
        by_weights = self.matrix(total)
        for row, value in enumerate(inputs):
            if self.outputs == 1 or value != 0:
                for column in range(self.outputs):
                    by_weights[row, column] += value * by_outputs[column]
        if self.bias:
            by_weights[-1] += by_outputs
        if self.first_input > 0:
            weights = self.matrix(parameters)
            for row, value in enumerate(inputs):
                passed = weights[row, 0] * by_outputs[0] if self.outputs == 1 else _dot(by_outputs, weights[row])
                by_inputs[row] = passed * (1.0 - value * value)


class Forward(NamedTuple):
    outputs: Array
    activations: Array  # of all layers, the inputs first


@attrs.frozen
class Network:
    encoder: Any  # from `encoder_for`
    layers: tuple[Layer, ...]
    units: int = static()
    size: int = static()  # its number of parameters

    def initial(self, rng: Rng, last_gain: float) -> Array:
        """Uniform weights that keep the variance through hidden layers, `last_gain` times that in the last; no bias."""
        parameters = np.zeros(self.size)
        for layer in self.layers:
            gain = (last_gain if layer is self.layers[-1] else 1.0) * np.sqrt(3 / layer.inputs)
            if gain:
                draws = rng.randoms(layer.inputs * layer.outputs).reshape(layer.inputs, layer.outputs)
                layer.matrix(parameters)[: layer.inputs] = gain * (2 * draws - 1)
        return parameters

    def encoded(self, observation: Any) -> Array:
        """Activations, of which only the inputs are filled in."""
        activations = np.zeros(self.units)
        self.encoder.write(observation, self.layers[0].sides(activations)[0])
        return activations

    def forward(self, parameters: Array, observation: Any) -> Forward:
        activations = self.encoded(observation)
        for layer in self.layers[:-1]:
            hidden = layer.forward(parameters, activations)
            for unit, value in enumerate(hidden):
                hidden[unit] = tanh(value)
        return Forward(self.layers[-1].forward(parameters, activations), activations)

    def backward(self, parameters: Array, forward: Forward, by_outputs: Any, total: Array) -> None:
        """Add the gradient by the parameters to `total`, given that by the outputs."""
        gradients = np.zeros(self.units)
        self.layers[-1].sides(gradients)[1][:] = by_outputs
        for layer in reversed(self.layers):
            layer.backward(parameters, forward.activations, gradients, total)

    def scale_outputs(self, parameters: Array, factor: float) -> None:
        self.layers[-1].matrix(parameters)[:] *= factor


@attrs.frozen
class LinearUnit(Network):
    """One output and no hidden layer. It adds in the order of the inputs, from the bias on."""

    def forward(self, parameters: Array, observation: Any) -> Forward:
        (layer,) = self.layers
        activations = self.encoded(observation)
        inputs, outputs = layer.sides(activations)
        weights = layer.matrix(parameters)
        total = weights[-1, 0] if layer.bias else 0.0
        for row, value in enumerate(inputs):
            total += value * weights[row, 0]
        outputs[0] = total
        return Forward(outputs, activations)


def network_for(encoder: Any, hidden: Sequence[int], outputs: int, bias: bool = True, kind: Any = Network) -> Network:
    widths = [encoder.size, *hidden, outputs]
    layers: list[Layer] = []
    for index, (fan_in, fan_out) in enumerate(itertools.pairwise(widths)):
        layers.append(Layer(fan_in, fan_out, bias, sum(layer.size for layer in layers), sum(widths[:index])))
    if (size := sum(layer.size for layer in layers)) > MOST_PARAMETERS:
        raise InputError(
            f"The network would have {size:,} weights; the most is {MOST_PARAMETERS:,}. Use smaller layers."
        )
    network: Network = kind(encoder, tuple(layers), sum(widths), size)
    return network
