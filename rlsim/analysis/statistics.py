"""What two samples of runs say about each other, and a mean that outliers do not move. Intervals are 95% ones."""

import math

import attrs
import numpy as np
from scipy import special

from rlsim.analysis.intervals import Interval, Moments, student_bounds
from rlsim.contract.spaces import Array

LEAST_FOR_BOOTSTRAP = 20
_RESAMPLES = 2000
_DRAWS_AT_ONCE = 2_000_000


@attrs.frozen
class Gap:
    """A difference of means, and the two-sided p-value of there being none. Without a spread, they are NaN."""

    mean: float
    low: float
    high: float
    p_value: float


def _student(mean: float, variance: float, third: float, freedom: float) -> Gap:
    error = math.sqrt(variance)
    p_value = 2 * float(special.stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
    low, high = student_bounds(mean, variance, third, freedom)
    return Gap(mean, float(low), float(high), p_value)


def paired_gap(first: Array, second: Array) -> Gap:
    """From the differences of runs that share a number."""
    differences = first[: len(second)] - second[: len(first)]
    return _student(float(differences.mean()), *Moments.of(differences).cumulants(), len(differences) - 1)


def gap_of_moments(first: Moments, second: Moments) -> Gap:
    """With Welch's degrees of freedom, which allow unequal spreads."""
    ours, our_third = first.cumulants()
    theirs, their_third = second.cumulants()
    shares = ours**2 / max(first.count - 1, 1) + theirs**2 / max(second.count - 1, 1)
    freedom = (ours + theirs) ** 2 / shares if shares else 1
    return _student(float(first.mean - second.mean), ours + theirs, our_third - their_third, freedom)


def unpaired_gap(first: Array, second: Array) -> Gap:
    return gap_of_moments(Moments.of(first), Moments.of(second))


def chance_of_beating(first: Array, second: Array, paired: bool) -> Interval:
    """How often a run of the first scores above one of the second: its partner if `paired`, else any. Ties count half.

    The interval is Clopper and Pearson's for the smaller sample, whose binomial variance bounds that of either share.
    """
    count = min(len(first), len(second))
    if paired:
        share = float(np.mean(np.sign(first[:count] - second[:count])) + 1) / 2
    else:
        ranked = np.sort(second)
        below = np.searchsorted(ranked, first, "left") + np.searchsorted(ranked, first, "right")
        share = float(below.mean()) / (2 * len(second))
    wins, losses = share * count, (1 - share) * count
    low = float(special.betaincinv(wins, losses + 1, 0.025)) if wins else 0.0
    return Interval(share, low, float(special.betaincinv(wins + 1, losses, 0.975)) if losses else 1.0)


def _middle_mean(samples: Array) -> Array:
    """The mean of the middle half, along the last axis."""
    count = samples.shape[-1]
    means: Array = np.sort(samples, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)
    return means


def interquartile_mean(sample: Array) -> Interval | None:
    """With a percentile bootstrap, whose tails are widened as Student's t widens a normal interval.

    The resampling is seeded, so the same runs always give the same interval.
    """
    count = len(sample)
    random = np.random.default_rng(0)
    if count < LEAST_FOR_BOOTSTRAP:
        return None
    rows = max(1, min(_RESAMPLES, _DRAWS_AT_ONCE // count))
    means = [_middle_mean(random.choice(sample, (rows, count))) for _ in range(math.ceil(_RESAMPLES / rows))]
    tail = special.ndtr(special.stdtrit(count - 1, 0.025) * math.sqrt(count / (count - 1)))
    low, high = np.quantile(means, [tail, 1 - tail])
    return Interval(float(_middle_mean(sample)), float(low), float(high))
