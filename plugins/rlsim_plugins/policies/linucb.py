"""LinUCB, with a model for each action: play the highest θᵀx + α √(xᵀ A⁻¹ x)."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, Policy, hookimpl, setting
from rlsim.parts import LinearPolicy, shares_of_highest


@attrs.frozen
class LinearUpperConfidenceBound(LinearPolicy):
    """LinUCB: the action whose reward, by a linear model of the observation, could plausibly be the highest."""

    alpha: float | Auto = setting(AUTO, "standard errors in the bonus; auto is 2, or 1 without scale", at_least=0)
    ties: Literal["random", "first"] = setting("random", "which of equal actions is played, as untried ones are")

    def prepare(self) -> Self:
        ready = super().prepare()
        return attrs.evolve(ready, alpha=2.0 if self.scale else 1.0) if self.alpha == AUTO else ready

    @cached_property
    def width(self) -> float:
        return float(self.alpha)

    @cached_property
    def takes_first(self) -> bool:
        return self.ties == "first"

    def bounds(self, memory: Any, observation: Any) -> Array:
        return np.asarray(self.estimates(memory, observation) + self.width * self.errors(memory, observation))

    def probabilities(self, memory: Any, observation: Any, allowed: Array) -> Array:
        bounds = self.priorities(memory, self.bounds(memory, observation), allowed)
        if self.takes_first:
            return np.where(np.arange(len(bounds)) == np.argmax(bounds), 1.0, 0.0)
        return shares_of_highest(bounds)

    def scores(self, memory: Any, observation: Any, allowed: Array) -> Mapping[str, Any]:
        scores = super().scores(memory, observation, allowed)
        bounds = self.priorities(memory, self.bounds(memory, observation), np.ones_like(allowed))
        return {**scores, "bonus": bounds - scores["estimate"], "bound": bounds}


@hookimpl
def rlsim_policy() -> type[Policy]:
    return LinearUpperConfidenceBound
