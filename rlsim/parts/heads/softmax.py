"""One distribution over all actions."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import exp, log
from rlsim.contract.rng import Rng
from rlsim.contract.sampling import random_argmax, sample_categorical
from rlsim.contract.spaces import Array
from rlsim.parts.grid import make_grid, resolve_bins
from rlsim.parts.heads.base import Gradients, Head, Parameters

_MOST_ACTIONS = 1_000_000


def softmax(logits: Array) -> tuple[Array, float, float]:
    """The probabilities, the highest logit, and the sum of exp(logit - highest)."""
    highest = -math.inf
    for logit in logits:
        highest = max(highest, logit)
    probabilities = np.zeros(len(logits))
    for index, logit in enumerate(logits):
        probabilities[index] = exp(logit - highest)
    total = 0.0
    for share in probabilities:
        total += share
    probabilities /= total
    return probabilities, highest, total


def entropy_of(probabilities: Array, log_probabilities: Array) -> float:
    entropy = 0.0
    for index, probability in enumerate(probabilities):
        if probability > 0:
            entropy -= probability * log_probabilities[index]
    return entropy


def by_logit(
    taken: bool, probability: float, log_probability: float, entropy: float, weight: float, bonus: float
) -> float:
    """The derivative of weight · log-probability + bonus · entropy by one action's logit."""
    surprise = log_probability + entropy if probability > 0 else 0.0
    return weight * (int(taken) - probability) - bonus * probability * surprise


@attrs.frozen
class Softmax(Head):
    """Two actions share one output, the second's logit, which makes a sigmoid."""

    restricted: bool

    @cached_property
    def grid(self) -> Any:
        counts = resolve_bins(self.space, "auto", "", _MOST_ACTIONS + 1, 0)
        if sum(map(math.log10, counts)) > math.log10(_MOST_ACTIONS):
            raise InputError(
                f"The actions have over {_MOST_ACTIONS:,} combinations, too many for a softmax. `random` runs."
            )
        return make_grid(self.space, counts, ends=True)

    @cached_property
    def is_binary(self) -> bool:
        return bool(self.grid.count == 2)

    @property
    def output_count(self) -> int:
        return 1 if self.is_binary else int(self.grid.count)

    def logits(self, given: Parameters) -> Array:
        logits = np.array([0.0, given.outputs[0]]) if self.is_binary else given.outputs
        return np.where(given.allowed, logits, -math.inf) if self.restricted else logits

    def probabilities(self, given: Parameters) -> Array:
        return softmax(self.logits(given))[0]

    def with_logarithms(self, given: Parameters) -> tuple[Array, Array]:
        logits = self.logits(given)
        probabilities, highest, total = softmax(logits)
        return probabilities, logits - highest - log(total)

    def sample(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        cell, probability = sample_categorical(self.probabilities(given), rng)
        return self.grid.point(cell), probability

    def mode(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        cell, probability = random_argmax(self.probabilities(given), rng)
        return self.grid.point(cell), probability

    def probability(self, given: Parameters, action: Any) -> float:
        return float(self.probabilities(given)[self.grid.cell(action)])

    def log_probability(self, given: Parameters, action: Any) -> float:
        return float(self.with_logarithms(given)[1][self.grid.cell(action)])

    def backward(self, given: Parameters, action: Any, weight: float, bonus: float, by_log_std: Array) -> Gradients:
        probabilities, logarithms = self.with_logarithms(given)
        entropy = entropy_of(probabilities, logarithms)
        taken = self.grid.cell(action)
        by_logits = np.zeros(len(probabilities))
        for cell, probability in enumerate(probabilities):
            by_logits[cell] = by_logit(cell == taken, probability, logarithms[cell], entropy, weight, bonus)
        return Gradients(logarithms[taken], entropy, by_logits[1:] if self.is_binary else by_logits)

    def listed_actions(self) -> Any:
        return self.grid.points()

    def scores(self, given: Parameters) -> Mapping[str, Any]:
        return {"logit": [0.0, *given.outputs] if self.is_binary else given.outputs}


def _sigmoid(logit: float) -> tuple[float, float, float]:
    """The two probabilities, and the sum that they were divided by."""
    small = exp(-abs(logit))
    total = 1.0 + small
    return (small if logit > 0 else 1.0) / total, (1.0 if logit > 0 else small) / total, total


def _log_sigmoid(logit: float, log_total: float) -> float:
    return float(min(logit, 0.0) - log_total)


@attrs.frozen
class Sigmoid(Softmax):
    """The softmax over two actions that are always allowed, which takes one exponential and no loop."""

    def pair(self, given: Parameters) -> tuple[float, float]:
        if math.isnan(given.outputs[0]):
            raise ValueError("the network's output is NaN")
        return _sigmoid(given.outputs[0])[:2]

    def probabilities(self, given: Parameters) -> Array:
        return np.array(self.pair(given))

    def sample(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        first, second = self.pair(given)
        return (0, first) if rng.random() < first else (1, second)

    def log_probability(self, given: Parameters, action: Any) -> float:
        logit = given.outputs[0]
        own = logit if action == 1 else -logit if action == 0 else math.nan  # raising would keep loops out of vectors
        return _log_sigmoid(own, log(_sigmoid(logit)[2]))

    def backward(self, given: Parameters, action: Any, weight: float, bonus: float, by_log_std: Array) -> Gradients:
        logit = given.outputs[0]
        first, second, total = _sigmoid(logit)
        log_total = log(total)
        entropy = log_total + abs(logit) * (second if logit < 0 else first)
        gradient = weight * (first if action else -second) - bonus * logit * first * second
        log_probability = _log_sigmoid(logit if self.grid.cell(action) else -logit, log_total)
        return Gradients(log_probability, entropy, np.full(1, gradient))
