"""Ridge regression of each action's reward on the same features x, a sample at a time.

For an action, A = the ridge's diagonal + Σ x xᵀ over its samples, and the weights are A⁻¹ Σ r x.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.contract.math import sqrt
from rlsim.contract.settings import static
from rlsim.contract.spaces import Array

UNCHECKED = True  # tells the compiler that every index here is in range, which `_require_fit` sees to


class Fit(NamedTuple):
    weights: Array  # (feature, action)
    inverse: Array  # (action, feature, feature): A⁻¹
    ridge: Array  # of each feature. One that has none yet is left out.


@attrs.frozen
class Regression:
    features: int = static()
    actions: int = static()

    def start(self) -> Fit:
        size = self.features
        return Fit(np.zeros((size, self.actions)), np.zeros((self.actions, size, size)), np.zeros(size))

    def _require_fit(self, fit: Fit, x: Array, action: int) -> None:
        size = self.features
        shapes_fit = fit.weights.shape == (size, self.actions) and fit.inverse.shape == (self.actions, size, size)
        if not (shapes_fit and len(x) == size and 0 <= action < self.actions):
            raise ValueError("the features or the action do not fit the regression")

    def _present(self, x: Array) -> Array:
        """The features that are not 0, as most categories are. Only those take any time."""
        present = np.zeros(self.features, np.int64)
        count = 0
        for feature in range(self.features):
            present[count] = feature
            count += int(x[feature] != 0)
        return present[:count]

    def estimates(self, fit: Fit, x: Array) -> Array:
        """Of each action's reward."""
        self._require_fit(fit, x, 0)
        estimates = np.zeros(self.actions)
        for feature in range(self.features):
            for action in range(self.actions):
                estimates[action] += x[feature] * fit.weights[feature, action]
        return estimates

    def errors(self, fit: Fit, x: Array) -> Array:
        """√(xᵀ A⁻¹ x): the standard error of each estimate, if rewards have a deviation of 1."""
        self._require_fit(fit, x, 0)
        present = self._present(x)
        totals = np.zeros(self.actions)
        sums = np.zeros(self.actions)
        for place, row in enumerate(present):  # A⁻¹ is symmetric, so one half will do
            for action in range(self.actions):
                sums[action] = 0.5 * x[row] * fit.inverse[action, row, row]
            for column in present[:place]:
                value = x[column]
                for action in range(self.actions):
                    sums[action] += value * fit.inverse[action, row, column]
            for action in range(self.actions):
                totals[action] += 2 * x[row] * sums[action]
        for action in range(self.actions):
            totals[action] = sqrt(max(totals[action], 0.0))
        return totals

    def add(self, fit: Fit, x: Array, action: int, reward: float, weight: float = 1.0) -> None:
        """Learn from a sample, by Sherman and Morrison's formula."""
        self._require_fit(fit, x, action)
        inverse = fit.inverse[action]
        spread = np.zeros(self.features)  # A⁻¹ x
        variance = 0.0
        error = reward
        present = self._present(x)
        for row in present:
            value = x[row]
            for column in range(self.features):
                spread[column] += value * inverse[row, column]
        for row in present:
            variance += x[row] * spread[row]
            error -= x[row] * fit.weights[row, action]
        gain = weight / (1 + weight * variance)
        if not abs(gain * error) + abs(variance) < math.inf:
            raise ValueError("learning has diverged: a feature or a reward is too large")
        for row in range(self.features):
            share = gain * spread[row]
            fit.weights[row, action] += share * error
            for column in range(self.features):
                inverse[row, column] -= share * spread[column]

    def set_ridge(self, fit: Fit, feature: int, ridge: float) -> None:
        """A ridge is a sample of that feature alone, with a reward of 0."""
        if not (0 <= feature < self.features == len(fit.ridge) and ridge > 0):
            raise ValueError("there is no such feature, or its ridge is not positive")
        alone = np.zeros(self.features)
        alone[feature] = 1.0
        self._require_fit(fit, alone, 0)
        for action in range(self.actions):
            if fit.ridge[feature]:
                self.add(fit, alone, action, 0.0, ridge - fit.ridge[feature])
            else:
                fit.inverse[action, feature, feature] = 1 / ridge
        fit.ridge[feature] = ridge
