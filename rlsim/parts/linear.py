"""What `linucb` and `linear-thompson` share: a bandit policy that takes each reward to be linear in the observation."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import sqrt
from rlsim.contract.policy import ValuePolicy
from rlsim.contract.rng import Rng
from rlsim.contract.sampling import random_argmax
from rlsim.contract.settings import AUTO, Auto, setting
from rlsim.contract.spaces import Array, Discrete
from rlsim.parts.inputs import Inputs
from rlsim.parts.regression import Fit, Regression

MOST_ENTRIES = 200_000_000  # 1.6 GB
_FLAT = 1e-6  # the ridge of an intercept that leaves the rewards' level to the data
_NO_STATISTICS = np.zeros((0, 0))


class Model(NamedTuple):
    fit: Fit
    visits: Array  # of each action
    origin: Array  # from which each feature is measured
    counts: Array  # of the samples in which it was not there,
    squares: Array  # and the sum of its squares
    steps: int = 0
    mean: float = 0.0  # of the rewards
    deviations: float = 0.0  # the sum of their squares


@attrs.frozen(kw_only=True)
class LinearPolicy(ValuePolicy):
    """A subclass defines `probabilities` or `act`, from `estimates` and `errors`."""

    ridge: float | Auto = setting(
        AUTO, "how many samples it takes to move a weight halfway from 0; auto is 8, or 1 without scale", above=0
    )
    scale: bool = setting(True, "measure features and rewards in their own spread, so that units do not matter")
    bias: bool = setting(True, "give each action a constant term")

    def prepare(self) -> Self:
        if not (self.problem.bandit and self.problem.choices):
            raise InputError("This policy is for bandits with Discrete actions, such as table:FILE. Try eg or pg.")
        size = self.regression.features
        if (entries := self.problem.choices * size * size) > MOST_ENTRIES:
            raise InputError(
                f"{self.problem.choices:,} actions and {size:,} features need {entries:,} numbers, and the most is "
                f"{MOST_ENTRIES:,}. Use fewer features, or the policy pg."
            )
        return attrs.evolve(self, ridge=8.0 if self.scale else 1.0) if self.ridge == AUTO else self

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs.of(self.problem.observations, False, np.float64)

    @cached_property
    def regression(self) -> Regression:
        return Regression(self.inputs.size + self.bias, self.problem.choices)

    @cached_property
    def penalty(self) -> float:
        return float(self.ridge)

    @cached_property
    def declared_origin(self) -> Array:
        """The nearest that each feature can be to 0. Where it has no bounds it is NaN, and the first value serves."""
        space = self.problem.observations
        if isinstance(space, Discrete) or not self.scale or not self.bias:
            return np.zeros(self.inputs.size)
        low, high = np.array([(one.low, one.high) for one in space.elements]).T
        return np.where(np.maximum(-low, high) < 1e30, np.clip(0, low, high), math.nan)

    def start(self, rng: Rng) -> Model:
        size = self.inputs.size
        fit = self.regression.start()
        for feature in range(0 if self.scale else size):
            self.regression.set_ridge(fit, feature, self.penalty)
        if self.bias:
            self.regression.set_ridge(fit, size, _FLAT if self.scale else self.penalty)
        return Model(fit, np.zeros(self.problem.choices), np.nan_to_num(self.declared_origin), *np.zeros((2, size)))

    def features(self, memory: Model, observation: Any) -> Array:
        x = np.ones(self.regression.features)
        for feature, value in enumerate(self.inputs.one(_NO_STATISTICS, observation)[0]):
            x[feature] = value - memory.origin[feature]
        return x

    def estimates(self, memory: Model, observation: Any) -> Array:
        return self.regression.estimates(memory.fit, self.features(memory, observation))

    def errors(self, memory: Model, observation: Any) -> Array:
        """The standard error of each estimate."""
        deviation = sqrt(memory.deviations / memory.steps) if self.scale and memory.deviations > 0 else 1.0
        return deviation * self.regression.errors(memory.fit, self.features(memory, observation))

    def priorities(self, memory: Model, scores: Array, allowed: Array, untried: float = math.inf) -> Array:
        """Scores, with `untried` for the actions that are so, and minus infinity for those not allowed."""
        return np.where(allowed != 0, np.where(memory.visits > 0, scores, untried), -math.inf)

    def likeliest(self, memory: Model, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        """The best estimate, with no exploring."""
        estimates = self.estimates(memory, observation)
        return random_argmax(self.priorities(memory, estimates, allowed, self.untried_estimate), rng)

    def value(self, memory: Model, observation: Any, action: Any) -> float:
        return float(self.estimates(memory, observation)[action])

    def rescale(self, memory: Model, x: Array) -> None:
        """Keep each feature's ridge within a factor of 2 of `ridge` times its mean square, where it is not 0."""
        stale = False
        for feature in range(self.inputs.size):
            memory.counts[feature] += x[feature] != 0
            memory.squares[feature] += x[feature] * x[feature]
            stale |= self.is_stale(memory, feature)
        if stale:
            for feature in range(self.inputs.size):
                if self.is_stale(memory, feature):
                    ridge = self.penalty * memory.squares[feature] / memory.counts[feature]
                    self.regression.set_ridge(memory.fit, feature, ridge)

    def is_stale(self, memory: Model, feature: int) -> bool:
        wanted = self.penalty * memory.squares[feature]
        present = memory.fit.ridge[feature] * memory.counts[feature]
        return bool((wanted > 2.001 * present) | (present > 2.001 * wanted))

    def learn(self, memory: Model, observation: Any, action: Any, target: float) -> Model:
        if memory.steps == 0:
            for feature, value in enumerate(self.inputs.one(_NO_STATISTICS, observation)[0]):
                if math.isnan(self.declared_origin[feature]):
                    memory.origin[feature] = value
        x = self.features(memory, observation)
        if self.scale:
            self.rescale(memory, x)
        self.regression.add(memory.fit, x, action, target)
        memory.visits[action] += 1
        steps = memory.steps + 1
        mean = memory.mean + (target - memory.mean) / steps
        deviations = memory.deviations + (target - memory.mean) * (target - mean)
        return memory._replace(steps=steps, mean=mean, deviations=deviations)

    def scores(self, memory: Model, observation: Any, allowed: Array) -> Mapping[str, Any]:
        return {"visits": memory.visits, "estimate": self.estimates(memory, observation)}
