from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.math import exp
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, Space


class Parameters(NamedTuple):
    """What decides a distribution."""

    outputs: Array  # of the network
    log_std: Array  # learned apart from the network; empty, but for a Gaussian
    allowed: Array


class Gradients(NamedTuple):
    log_probability: float
    entropy: float
    by_outputs: Array  # of weight · log-probability + bonus · entropy


@attrs.frozen
class Head:
    space: Space

    @property
    def output_count(self) -> int:
        raise NotImplementedError

    @property
    def log_std_count(self) -> int:
        return 0

    def sample(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        """An action, and its probability or density."""
        raise NotImplementedError

    def mode(self, given: Parameters, rng: Rng) -> tuple[Any, float]:
        """The likeliest action, and the probability that it won the tie."""
        raise NotImplementedError

    def log_probability(self, given: Parameters, action: Any) -> float:
        raise NotImplementedError

    def backward(self, given: Parameters, action: Any, weight: float, bonus: float, by_log_std: Array) -> Gradients:
        """The gradient by the log-deviations is added to `by_log_std`."""
        raise NotImplementedError

    def probability(self, given: Parameters, action: Any) -> float:
        return exp(self.log_probability(given, action))

    def listed_actions(self) -> Any:
        return ()

    def probabilities(self, given: Parameters) -> Array:
        """Of `listed_actions`."""
        return np.zeros(0)

    def clip_log_std(self, log_std: Array) -> None:
        """After an update."""

    def scores(self, given: Parameters) -> Mapping[str, Any]:
        raise NotImplementedError
