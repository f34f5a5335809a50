"""A distribution over actions of several whole elements, each of which has a softmax of its own."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import exp, log
from rlsim.contract.rng import Rng
from rlsim.contract.sampling import best, draw
from rlsim.contract.spaces import Array, Space


@attrs.frozen
class FactoredSoftmax:
    """It has the methods of the other heads. There is an output for each entry of a mask."""

    space: Space

    own = 0

    @cached_property
    def layout(self) -> MaskLayout:
        layout = MaskLayout.of(self.space)
        if not layout.count.all():
            raise InputError("An element of the actions has too many values for a softmax. `random` runs.")
        return layout

    @cached_property
    def outputs(self) -> int:
        return self.layout.size

    @cached_property
    def chances(self) -> Array:
        return np.zeros(self.outputs)

    @cached_property
    def logs(self) -> Array:
        return np.zeros(self.outputs)

    @cached_property
    def action(self) -> Array:
        return np.zeros(self.space.size, np.int64)

    def part(self, values: Array, element: int) -> Array:
        first = self.layout.first[element]
        return values[first : first + self.layout.count[element]]

    def spread(self, outputs: Array, allowed: Array) -> None:
        """Fill in `logs` and `chances`."""
        if len(outputs) != self.outputs or len(allowed) not in (0, self.outputs):
            raise IndexError("the head was given the wrong number of outputs")
        for entry in range(self.outputs):
            self.logs[entry] = outputs[entry] if len(allowed) == 0 or allowed[entry] else -math.inf
        for element in range(len(self.action)):
            logs = self.part(self.logs, element)
            chances = self.part(self.chances, element)
            top = -math.inf
            for value in range(len(logs)):
                top = max(top, logs[value])
            total = 0.0
            for value in range(len(logs)):
                chances[value] = exp(logs[value] - top)
                total += chances[value]
            shift = top + log(total)
            for value in range(len(logs)):
                chances[value] /= total
                logs[value] -= shift

    def entry(self, action: Array, element: int) -> int:
        value = int(action[element]) - self.layout.low[element]
        if not 0 <= value < self.layout.count[element]:
            raise IndexError("an action is outside its space")
        return int(self.layout.first[element] + value)

    def entropy(self, element: int) -> float:
        logs = self.part(self.logs, element)
        chances = self.part(self.chances, element)
        entropy = 0.0
        for value in range(len(logs)):
            if chances[value] > 0:
                entropy -= chances[value] * logs[value]
        return entropy

    def sample(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.spread(outputs, allowed)
        probability = 1.0
        for element in range(len(self.action)):
            value, chance = draw(self.part(self.chances, element), rng)
            self.action[element] = self.layout.low[element] + value
            probability *= chance
        return self.action, probability

    def likeliest(self, outputs: Array, own: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        self.spread(outputs, allowed)
        probability = 1.0
        for element in range(len(self.action)):
            value, chance = best(self.part(self.chances, element), rng)
            self.action[element] = self.layout.low[element] + value
            probability *= chance
        return self.action, probability

    def probabilities(self, outputs: Array, allowed: Array) -> Array:
        return self.chances[:0]

    def probability(self, outputs: Array, own: Array, allowed: Array, action: Any) -> float:
        return exp(self.assess(outputs, own, allowed, action)[0])

    def assess(self, outputs: Array, own: Array, allowed: Array, action: Any) -> tuple[float, float]:
        if len(action) != len(self.action):
            raise IndexError("an action does not have the size of its space")
        self.spread(outputs, allowed)
        log_probability = entropy = 0.0
        for element in range(len(self.action)):
            log_probability += self.logs[self.entry(action, element)]
            entropy += self.entropy(element)
        return log_probability, entropy

    def differentiate(
        self, outputs: Array, action: Any, entropy: float, weight: float, bonus: float, slopes: Array, own_total: Array
    ) -> None:
        if len(slopes) != self.outputs:
            raise IndexError("the head was given the wrong number of outputs")
        for element in range(len(self.action)):
            first = self.layout.first[element]
            taken = self.entry(action, element)
            own_entropy = self.entropy(element)
            for entry in range(first, first + self.layout.count[element]):
                chance = self.chances[entry]
                surprise = self.logs[entry] + own_entropy if chance > 0 else 0.0
                slopes[entry] = weight * (int(entry == taken) - chance) - bonus * chance * surprise

    def limit(self, own: Array) -> None:
        pass

    def listed_actions(self) -> Any:
        return ()

    def scores(self, outputs: Array, own: Array) -> Mapping[str, Any]:
        return {"logits": outputs}
