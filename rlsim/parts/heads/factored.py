"""A distribution over actions of several integers, each of which has a softmax of its own."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import log
from rlsim.contract.rng import Rng
from rlsim.contract.sampling import random_argmax, sample_categorical
from rlsim.contract.spaces import Array
from rlsim.parts.heads.base import Gradients, Head, Parameters
from rlsim.parts.heads.softmax import by_logit, entropy_of, softmax


@attrs.frozen
class FactoredSoftmax(Head):
    """There is an output for each entry of a mask."""

    @cached_property
    def layout(self) -> MaskLayout:
        layout = MaskLayout.of(self.space)
        if not layout.count.all():
            raise InputError("An element of the actions has too many values for a softmax. `random` runs.")
        return layout

    @property
    def output_count(self) -> int:
        return self.layout.size

    def distribution(self, given: Parameters, element: int) -> tuple[Array, Array]:
        """The probabilities of one element's values, and their logarithms."""
        logits = self.layout.entries(given.outputs, element)
        if len(given.allowed):
            logits = np.where(self.layout.entries(given.allowed, element), logits, -math.inf)
        probabilities, highest, total = softmax(logits)
        return probabilities, logits - (highest + log(total))

    def index(self, action: Array, element: int) -> int:
        index = int(action[element] - self.layout.low[element])
        if index < 0:
            raise IndexError("an action is outside its space")
        return index

    def pick(self, given: Parameters, rule: Any, rng: Rng) -> tuple[Any, float]:
        action = self.layout.low.copy()
        joint = 1.0
        for element in range(len(action)):
            index, probability = rule(self.distribution(given, element)[0], rng)
            action[element] += index
            joint *= probability
        return action, joint

    def sample(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        return self.pick(given, sample_categorical, rng)

    def mode(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        return self.pick(given, random_argmax, rng)

    def log_probability(self, given: Parameters, action: Any) -> float:
        total = 0.0
        for element in range(len(self.layout.count)):
            total += self.distribution(given, element)[1][self.index(action, element)]
        return total

    def backward(self, given: Parameters, action: Any, weight: float, bonus: float, by_log_std: Array) -> Gradients:
        by_outputs = np.zeros(len(given.outputs))
        log_probability = total_entropy = 0.0
        for element in range(len(self.layout.count)):
            probabilities, logarithms = self.distribution(given, element)
            entropy = entropy_of(probabilities, logarithms)
            taken = self.index(action, element)
            by_logits = self.layout.entries(by_outputs, element)
            for index, probability in enumerate(probabilities):
                by_logits[index] = by_logit(index == taken, probability, logarithms[index], entropy, weight, bonus)
            log_probability += logarithms[taken]
            total_entropy += entropy
        return Gradients(log_probability, total_entropy, by_outputs)

    def scores(self, given: Parameters) -> Mapping[str, Any]:
        return {"logits": given.outputs}
