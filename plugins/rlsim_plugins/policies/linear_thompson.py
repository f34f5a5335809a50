"""Linear Thompson sampling: draw θ ~ N(θ̂, α² A⁻¹) for each action, and play the highest θᵀx.

Only θᵀx matters, so that is what is drawn: it is N(θ̂ᵀx, α² xᵀ A⁻¹ x).
"""

import math
from collections.abc import Mapping
from typing import Any

import attrs

from rlsim import Array, Policy, Rng, hookimpl, setting
from rlsim.parts import LinearPolicy, random_argmax


@attrs.frozen
class LinearThompson(LinearPolicy):
    """Thompson sampling with a linear model of the observation.

    An action's probability has no closed form, so it is recorded as NaN.
    """

    alpha: float = setting(0.5, "the deviation of a draw, in standard errors", at_least=0)

    def act(self, memory: Any, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        draws = self.estimates(memory, observation)
        for action, error in enumerate(self.errors(memory, observation)):
            draws[action] += rng.normal(0.0, self.alpha * error)
        return random_argmax(self.priorities(memory, draws, allowed), rng)[0], math.nan

    def probability(self, memory: Any, observation: Any, allowed: Array, action: Any) -> float:
        return math.nan

    def scores(self, memory: Any, observation: Any, allowed: Array) -> Mapping[str, Any]:
        deviations = self.alpha * self.errors(memory, observation)
        return {"deviation": deviations, **super().scores(memory, observation, allowed)}


@hookimpl
def rlsim_policy() -> type[Policy]:
    return LinearThompson
