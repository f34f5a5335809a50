"""Action values from a network, which has an output for each action. `TableValues` has the same methods."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.parts.inputs import Inputs
from rlsim.parts.network import Forward, Network


class Weights(NamedTuple):
    weights: Array
    statistics: Array  # of the observations
    steps: int = 0  # that have been learned from


@attrs.frozen
class NetworkValues:
    inputs: Inputs
    network: Network
    step_size: float

    def start(self, rng: Rng) -> Weights:
        return Weights(self.network.initial(rng, last_gain=0.1), self.inputs.start())

    def adapt_to(self, memory: Weights, observation: Any) -> Weights:
        self.inputs.update(memory.statistics, observation)
        return memory._replace(steps=memory.steps + 1)

    def forward(self, memory: Weights, observation: Any) -> Forward:
        return self.network.forward(memory.weights, self.inputs.one(memory.statistics, observation))

    def estimates(self, memory: Weights, observation: Any) -> Array:
        estimates: Array = self.forward(memory, observation).outputs[0].astype(float)
        return estimates

    def priorities(self, memory: Weights, observation: Any, untried: float) -> Array:
        """A network has an estimate of every action."""
        return self.estimates(memory, observation)

    def learn(self, memory: Weights, observation: Any, cell: int, target: float) -> Weights:
        """A semi-gradient step: w ← w + α (target - q) ∇q."""
        forward = self.forward(memory, observation)
        by_outputs = np.zeros(forward.outputs.shape, np.float32)
        by_outputs[0, cell] = self.step_size * (target - forward.outputs[0, cell])
        weights = memory.weights
        weights += self.network.backward(weights, forward, by_outputs)
        return memory

    def scores(self, memory: Weights, observation: Any) -> Mapping[str, Any]:
        return {"value": self.estimates(memory, observation)}
