"""Estimates and their 95% intervals, from the sums of `terms`. docs/off-policy.md names the methods."""

import math
from typing import NamedTuple

import attrs
import numpy as np

from rlsim.analysis.intervals import Interval, student_bounds, wilson_bounds
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array
from rlsim.offpolicy.terms import Terms

# Each estimator is the sum of one term over the sum of another.
ESTIMATORS = {
    "importance_sampling": ("weighted", "share"),
    "self_normalised": ("weighted", "weight"),
    "per_decision": ("per_decision", "share"),
    "doubly_robust": ("robust", "share"),
}
_KEPT_POSSIBLE = "self_normalised", "doubly_robust"  # the others stay unbiased
# Standard errors by which weights must fall short. A learner makes some actions so rare that errors are understated.
_CLEARLY, _CLEARLY_IF_LEARNING = 3.0, 1.0
_ROUNDING = 1e-10  # relative error of the sums


class Ratio(NamedTuple):
    """Its error is the sum of `errors`, one for each group, to first order."""

    value: float
    errors: Array

    @classmethod
    def of(cls, terms: Terms, top: str, bottom: str) -> "Ratio":
        if not (total := terms.total(bottom)) > 0:
            return cls(math.nan, np.full(1, math.nan))
        value = terms.total(top) / total
        return cls(value, (terms.groups[top] - value * terms.groups[bottom]) / total)

    def bounds(self, samples: float) -> tuple[float, float]:
        if not samples >= 2:
            return -math.inf, math.inf
        variance = max(self.errors @ self.errors * samples / (samples - 1), (_ROUNDING * self.value) ** 2)
        low, high = student_bounds(self.value, variance, np.sum(self.errors**3), samples - 1)
        return float(low), float(high)


@attrs.frozen
class Estimates:
    terms: Terms
    problem: Problem
    discount: float
    learning: bool  # the behavior policy was

    @property
    def effective(self) -> float:
        """Kish's effective sample size, (Σ w)² / Σ w²."""
        squares = self.terms.total("squares")
        return self.terms.total("weight") ** 2 / squares if squares else 0.0

    @property
    def mean_weight(self) -> Ratio:
        return Ratio.of(self.terms, "weight", "share")

    @property
    def unseen(self) -> float:
        """The share of the target's behaviour that the log missed: weights average 1, and these fall clearly short."""
        mean, errors = self.mean_weight
        clearly = _CLEARLY_IF_LEARNING if self.learning else _CLEARLY
        return 1 - mean if 1 - mean > clearly * math.sqrt(errors @ errors) + 1e-9 else 0.0

    @property
    def extremes(self) -> tuple[float, float]:
        """The worst and the best that the target could earn, if each reward is within the range of those seen."""
        if self.problem.bandit:
            return (0.0, 1.0) if self.problem.binary_rewards else self.terms.rewards
        steps = self.problem.time_limit or math.inf
        horizon = steps if self.discount == 1 else (1 - self.discount**steps) / (1 - self.discount)
        low, high = self.terms.rewards
        return low * horizon if low < 0 else low, high * horizon if high > 0 else high

    @property
    def limits(self) -> tuple[float, float]:
        """What the value cannot lie beyond."""
        return (-math.inf, math.inf) if self.problem.bandit and not self.problem.binary_rewards else self.extremes

    def _reach(self, name: str) -> tuple[Ratio, Array]:
        """An estimate, and how far below and above it the value may lie beyond Student's interval."""
        ratio = Ratio.of(self.terms, *ESTIMATORS[name])
        ends = np.full(2, ratio.value)
        hits = self.terms.total("weighted") / (self.terms.total("weight") or 1)
        is_share = self.problem.bandit and self.problem.binary_rewards and self.effective >= 2
        if is_share and (hits in (0, 1) or name == "self_normalised"):  # where few rewards differ, they show no spread
            beyond = np.subtract(wilson_bounds(self.effective, hits), ratio.bounds(self.effective))
            ends += min(beyond[0], 0), max(beyond[1], 0)
        if self.terms.lost:
            ends += self.terms.lost * (np.array(self.terms.outcomes) - ends)
        if self.unseen:
            low, high = self.extremes
            # What the estimator took that part to be worth: the same as the rest, anything that a model says, or 0.
            assumed = {"self_normalised": ends, "doubly_robust": np.array([high, low])}.get(name, 0)
            ends += self.unseen * (np.array([low, high]) - assumed)
        return ratio, np.array([min(ends[0] - ratio.value, 0), max(ends[1] - ratio.value, 0)])

    def value(self, name: str) -> Interval:
        ratio, reach = self._reach(name)
        if math.isnan(ratio.value):
            return Interval(math.nan, *self.limits)
        low, high = np.clip(ratio.bounds(self.effective) + reach, *self.limits).tolist()
        return Interval(float(np.clip(ratio.value, *self.limits)) if name in _KEPT_POSSIBLE else ratio.value, low, high)

    def logged(self) -> Interval:
        """What the behavior policy earned."""
        ratio = Ratio.of(self.terms, "outcome", "logged")
        return Interval(ratio.value, *ratio.bounds(self.terms.total("logged")))

    def lift(self, name: str) -> Interval:
        """The two estimates come from the same steps, so their errors are paired."""
        target, reach = self._reach(name)
        logged = Ratio.of(self.terms, "outcome", "logged")
        lift = Ratio(target.value - logged.value, target.errors - logged.errors)
        ends = np.array(lift.bounds(self.effective)) + reach + np.array([-1, 1]) * _ROUNDING * abs(logged.value)
        lowest, highest = self.limits
        spread = np.array(logged.bounds(self.terms.total("logged")))
        possible = lowest - spread[1], highest - spread[0]
        return Interval(self.value(name).mean - logged.value, *np.clip(ends, *possible).tolist())
