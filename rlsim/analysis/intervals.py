"""Means with 95% confidence intervals."""

import math
from typing import Any

import attrs
import numpy as np

from rlsim.contract.spaces import Array


@attrs.frozen
class Interval:
    """`low` and `high` are NaN where there is only one sample."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spread = self.high - self.low
        decimals = max(0, min(9, 1 - math.floor(math.log10(spread)))) if spread > 1e-12 else None
        mean, low, high = (f"{x:,.6g}" if decimals is None else f"{x:,.{decimals}f}" for x in attrs.astuple(self))
        return mean if decimals is None else f"{mean} (95% interval {low} to {high})"


def half_width(count: Any, squares: Any) -> Any:
    """Of Student's t interval, from the number of samples and their sum of squared deviations. Takes arrays too."""
    from scipy.special import stdtrit

    count = np.asarray(count, np.float64)
    with np.errstate(all="ignore"):
        return stdtrit(count - 1, 0.975) * np.sqrt(squares / (count * (count - 1)))


def t_interval(count: float, mean: float, squares: float) -> Interval:
    half = float(half_width(count, squares)) if count > 1 else math.nan
    return Interval(float(mean), float(mean - half), float(mean + half))


def mean_interval(samples: Array) -> Interval:
    mean = float(np.mean(samples))
    return t_interval(len(samples), mean, float(np.sum((samples - mean) ** 2)))
