"""Fully connected networks that work on a batch: a matrix with a row of inputs for each sample.

The parameters are one flat array that the caller keeps. Sums are taken in a fixed order, so their bits are the same on
every processor.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.rng import Rng
from rlsim.contract.settings import static
from rlsim.contract.spaces import Array
from rlsim.parts.matrices import RELU, TANH, outer_sum, product, product_through, transposed
from rlsim.parts.optimizer import is_finite

MOST_PARAMETERS = 50_000_000

Activation: TypeAlias = Literal["tanh", "relu"]


@attrs.frozen
class Layer:
    """Its parameters are a row of outputs for each input, and then a row of biases."""

    inputs: int = static()
    outputs: int = static()
    bias: bool = static()
    first_parameter: int = static()

    @property
    def size(self) -> int:
        return (self.inputs + self.bias) * self.outputs

    def matrix(self, parameters: Array) -> Array:
        rows = self.inputs + self.bias
        return parameters[self.first_parameter :][: rows * self.outputs].reshape(rows, self.outputs)

    def weights(self, parameters: Array) -> Array:
        return self.matrix(parameters)[: self.inputs]

    def forward(self, parameters: Array, inputs: Array, activation: int = 0) -> Array:
        biases = self.matrix(parameters)[-1] if self.bias else np.zeros(self.outputs, np.float32)
        return product(inputs, self.weights(parameters), biases, activation)

    def write_gradient(self, gradient: Array, inputs: Array, by_outputs: Array) -> None:
        self.weights(gradient)[:] = outer_sum(inputs, by_outputs)
        if self.bias:
            self.matrix(gradient)[-1] = outer_sum(np.ones((len(inputs), 1), np.float32), by_outputs)[0]


class Forward(NamedTuple):
    outputs: Array
    inputs: Any  # of each layer


@attrs.frozen
class Network:
    """In float32."""

    layers: tuple[Layer, ...]
    activation: int = static()  # TANH or RELU
    size: int = static()  # its number of parameters
    dtype: Any = np.float32

    @classmethod
    def of(
        cls, inputs: int, hidden: Sequence[int], outputs: int, activation: Activation = "tanh", bias: bool = True
    ) -> Self:
        layers: list[Layer] = []
        for fan_in, fan_out in itertools.pairwise([inputs, *hidden, outputs]):
            layers.append(Layer(fan_in, fan_out, bias, sum(layer.size for layer in layers)))
        if (size := sum(layer.size for layer in layers)) > MOST_PARAMETERS:
            raise InputError(
                f"The network would have {size:,} weights; the most is {MOST_PARAMETERS:,}. Use smaller layers."
            )
        return cls(tuple(layers), {"tanh": TANH, "relu": RELU}[activation], size)

    def initial(self, rng: Rng, last_gain: float = 1.0) -> Array:
        """Uniform weights that keep the variance through hidden layers, `last_gain` times that in the last; no bias."""
        parameters: Array = np.zeros(self.size, self.dtype)
        for layer in self.layers:
            gain = (last_gain if layer is self.layers[-1] else 1.0) * np.sqrt(3 / layer.inputs)
            if gain:
                draws = rng.randoms(layer.inputs * layer.outputs).reshape(layer.inputs, layer.outputs)
                layer.weights(parameters)[:] = gain * (2 * draws - 1)
        return parameters

    def forward(self, parameters: Array, inputs: Array) -> Forward:
        values = [inputs]
        for layer in self.layers[:-1]:
            values.append(layer.forward(parameters, values[-1], self.activation))
        outputs = self.layers[-1].forward(parameters, values[-1])
        if not is_finite(outputs):
            raise ValueError("learning has diverged: the network's output has overflowed. Lower the learning rate")
        return Forward(outputs, values)

    def backward(self, parameters: Array, forward: Forward, by_outputs: Array) -> Array:
        """The gradient by the parameters, summed over the batch, given that by the outputs."""
        gradient = np.zeros(self.size, np.float32)
        for index in range(len(self.layers) - 1, 0, -1):
            self.layers[index].write_gradient(gradient, forward.inputs[index], by_outputs)
            by_outputs = self.through(index, parameters, forward, by_outputs)
        self.layers[0].write_gradient(gradient, forward.inputs[0], by_outputs)
        return gradient

    def add_backward(self, parameters: Array, forward: Forward, by_outputs: Array, total: Array) -> None:
        """Add `backward` to the start of `total`. Both that and `by_outputs` may be float64."""
        total[: self.size] += self.backward(parameters, forward, np.asarray(by_outputs, np.float32))

    def by_inputs(self, parameters: Array, forward: Forward, by_outputs: Array) -> Array:
        """The gradient by each sample's inputs, given that by the outputs."""
        for index in range(len(self.layers) - 1, 0, -1):
            by_outputs = self.through(index, parameters, forward, by_outputs)
        first = self.layers[0]
        return product(by_outputs, transposed(first.weights(parameters)), np.zeros(first.inputs, np.float32))

    def through(self, index: int, parameters: Array, forward: Forward, by_outputs: Array) -> Array:
        """From the gradient by a layer's outputs to that by the outputs of the layer before."""
        weights = transposed(self.layers[index].weights(parameters))
        return product_through(by_outputs, weights, self.activation, forward.inputs[index])

    def scale_outputs(self, parameters: Array, factor: float) -> None:
        self.layers[-1].matrix(parameters)[:] *= factor


@attrs.frozen
class Linear(Network):
    """With no hidden layer, in float64. It is quicker than a `Network` on a few inputs, or on one-hot ones."""

    dtype: Any = np.float64

    def forward(self, parameters: Array, inputs: Array) -> Forward:
        (layer,) = self.layers
        matrix = layer.matrix(parameters)
        outputs = np.zeros((len(inputs), layer.outputs))
        for sample in range(len(inputs)):
            if layer.bias:
                outputs[sample] = matrix[-1]
            for row, value in enumerate(inputs[sample]):
                if layer.outputs == 1 or value != 0:
                    for column in range(layer.outputs):
                        outputs[sample, column] += value * matrix[row, column]
        return Forward(outputs, (inputs,))

    def backward(self, parameters: Array, forward: Forward, by_outputs: Array) -> Array:
        gradient = np.zeros(self.size)
        self.add_backward(parameters, forward, by_outputs, gradient)
        return gradient

    def add_backward(self, parameters: Array, forward: Forward, by_outputs: Array, total: Array) -> None:
        (layer,) = self.layers
        (inputs,) = forward.inputs
        matrix = layer.matrix(total)
        for sample in range(len(inputs)):
            if layer.bias:
                matrix[-1] += by_outputs[sample]
            for row, value in enumerate(inputs[sample]):
                if layer.outputs == 1 or value != 0:
                    for column in range(layer.outputs):
                        matrix[row, column] += value * by_outputs[sample, column]

    def by_inputs(self, parameters: Array, forward: Forward, by_outputs: Array) -> Array:
        by_inputs: Array = by_outputs @ self.layers[0].weights(parameters).T
        return by_inputs
