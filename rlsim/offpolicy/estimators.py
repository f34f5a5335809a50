"""Estimates a fixed policy's value from the steps of another, with intervals that allow for that one's learning."""

import math

import attrs
from scipy import special

from rlsim.analysis.intervals import Interval
from rlsim.contract.math import clip
from rlsim.contract.spaces import Array
from rlsim.offpolicy import accumulators
from rlsim.offpolicy.accumulators import ONE, PER_DECISION, ROBUST, SHARE, WEIGHT, WEIGHTED, Sums
from rlsim.runs.recording import Recording

# Each estimator is the sum of one term over the sum of another.
ESTIMATORS = {
    "importance_sampling": (WEIGHTED, SHARE),
    "self_normalised": (WEIGHTED, WEIGHT),
    "per_decision": (PER_DECISION, SHARE),
    "doubly_robust": (ROBUST, SHARE),
}
# Standard errors on each side, in place of 1.96. A policy that learns chooses how much variance there is, given
# the errors so far. A Brownian motion stays this close with 95% chance over a whole threefold range of its variance.
_REACH = math.sqrt(2 * math.log(2 / 0.05))
_ROUNDING = 1e-10  # relative error of the sums


@attrs.frozen
class Pooled:
    """The sums of all runs together."""

    products: Array
    counts: Array
    predicted: Array
    rewards: tuple[float, float]  # the lowest and the highest
    outcomes: tuple[float, float]

    @classmethod
    def of(cls, sums: Sums) -> "Pooled":
        lowest = sums.extremes.min(axis=0).tolist()
        highest = sums.extremes.max(axis=0).tolist()
        products, counts, predicted = (rows.sum(axis=0) for rows in (sums.products, sums.counts, sums.predicted))
        return cls(products, counts, predicted, (lowest[0], highest[1]), (lowest[2], highest[3]))

    def total(self, term: int) -> float:
        return float(self.products[ONE, term])

    def squares(self, top: int, bottom: int, ratio: float) -> float:
        """Σ (top - ratio · bottom)²."""
        products = self.products
        return max(
            float(products[top, top] - 2 * ratio * products[top, bottom] + ratio**2 * products[bottom, bottom]), 0
        )

    @property
    def effective(self) -> float:
        """Kish's effective sample size, (Σ w)² / Σ w²."""
        squares = float(self.products[WEIGHT, WEIGHT])
        return self.total(WEIGHT) ** 2 / squares if squares else 0.0

    @property
    def unseen(self) -> float:
        """The share of the target's behaviour that the log missed: weights average 1, and these fall clearly short."""
        shortfall = self.total(SHARE) - self.total(WEIGHT)
        clear = shortfall > _REACH * math.sqrt(self.squares(WEIGHT, SHARE, 1.0)) + 1e-9 * self.total(SHARE)
        return shortfall / self.total(SHARE) if clear else 0.0

    @property
    def lost(self) -> float:
        """The share of the target's episodes that lead to a step that was left out."""
        lost = float(self.counts[accumulators.LOST])
        return lost / (lost + self.total(WEIGHT)) if lost else 0.0

    def predicted_squares(self, top: int, bottom: int, ratio: float) -> float:
        """What a bandit's model expects of `squares`. It counts large weights that were possible but never drawn."""
        spread, mean, square, noise = self.predicted.tolist()
        if top == ROBUST:
            return float(noise)
        if bottom == WEIGHT:
            return float(noise + square - 2 * ratio * mean + ratio**2 * spread)
        return float(noise + square - ratio**2 * self.products[SHARE, SHARE])


def value_limits(recording: Recording, sums: Pooled, discount: float) -> tuple[float, float]:
    """What the value cannot lie beyond. For episodes, that takes each reward to be within the range of those seen."""
    problem = recording.problem
    if problem.bandit:
        return (0.0, 1.0) if problem.binary_rewards else (-math.inf, math.inf)
    steps = problem.time_limit or math.inf
    horizon = steps if discount == 1 else (1 - discount**steps) / (1 - discount)
    low, high = sums.rewards
    return low * horizon if low < 0 else low, high * horizon if high > 0 else high


def interval(sums: Pooled, top: int, bottom: int, unseen: float, limits: tuple[float, float]) -> Interval:
    """Sampling error, and then the worst that the target's lost and unseen paths could do."""
    total = sums.total(bottom)
    if not total > 0:
        return Interval(math.nan, *limits)
    value = sums.total(top) / total
    normalised = bottom == WEIGHT or top == ROBUST
    value = clip(value, *limits) if normalised else value
    if sums.effective < 2:
        return Interval(value, *limits)
    error = math.sqrt(max(sums.squares(top, bottom, value), sums.predicted_squares(top, bottom, value))) / total
    error = max(error, _ROUNDING * abs(value))
    reach = -float(special.stdtrit(sums.effective - 1, special.ndtr(-_REACH)))
    ends = []
    alike = sums.outcomes[0] == sums.outcomes[1] and math.isfinite(limits[1] - limits[0])
    for side, outcome, limit in zip((-1, 1), limits if alike else sums.outcomes, limits, strict=True):
        # As though one more sample had the most extreme outcome seen, since a few samples can agree by luck.
        end = value + side * reach * math.hypot(error, max(side * (outcome - value), 0) / sums.effective)
        end += side * sums.lost * max(side * (outcome - end), 0)
        if unseen:  # normalising has already filled the gap with the estimate; the other estimators leave it empty
            end += side * unseen * max(side * (limit - (end if normalised else 0)), 0)
        ends.append(float(clip(end, *limits)))
    return Interval(value, *ends)
