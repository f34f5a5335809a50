"""Means with 95% confidence intervals."""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.spaces import Array

_Z = 1.959963984540054  # the normal quantile at 97.5%


@attrs.frozen
class Interval:
    """`low` and `high` are NaN where there is only one sample."""

    mean: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        """With the spec "short", it is 479 [451, 507]."""
        spread = self.high - self.low
        if spread == math.inf:
            return f"{self.mean:,.6g} (95% interval {self.low:,.6g} to {self.high:,.6g})"
        decimals = max(0, min(9, 1 - math.floor(math.log10(spread)))) if spread > 1e-12 else None
        mean, low, high = (f"{x:,.6g}" if decimals is None else f"{x:,.{decimals}f}" for x in attrs.astuple(self))
        if spec == "short" and decimals is not None:
            return f"{mean} [{low}, {high}]"
        return mean if decimals is None else f"{mean} (95% interval {low} to {high})"


class Moments(NamedTuple):
    """Of a sample, or as arrays, of many. `squares` and `cubes` are sums of powers of deviations from the mean."""

    count: Any
    mean: Any
    squares: Any
    cubes: Any = 0.0  # where they are not known, the sample is taken as symmetric

    @classmethod
    def of(cls, samples: Array) -> "Moments":
        """Along the last axis, leaving out what is not finite."""
        known = np.isfinite(samples)
        count = known.sum(axis=-1)
        with np.errstate(all="ignore"):
            mean = np.where(known, samples, 0).sum(axis=-1) / count
        deviations = np.where(known, samples - mean[..., None], 0)
        squares = deviations * deviations
        return cls(count, mean, squares.sum(axis=-1), (squares * deviations).sum(axis=-1))

    def cumulants(self) -> tuple[Any, Any]:
        """Unbiased estimates of the variance and the third cumulant of the mean."""
        count = np.asarray(self.count, np.float64)
        with np.errstate(all="ignore"):
            variance = np.where(count > 1, self.squares / (count * (count - 1)), np.nan)
            return variance, np.where(count > 2, self.cubes / (count * (count - 1) * (count - 2)), 0.0)

    def bounds(self) -> tuple[Any, Any]:
        return student_bounds(self.mean, *self.cumulants(), np.asarray(self.count) - 1)

    def interval(self) -> Interval:
        return Interval(float(self.mean), *map(float, self.bounds()))


def student_quantile(freedom: Array) -> Any:
    """At 97.5%. For a large sample, Fisher's series is right to 1e-11, and saves importing SciPy: half of `info`."""
    if np.all(freedom >= 10_000):
        return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    from scipy.special import stdtrit

    return stdtrit(freedom, 0.975)


def student_bounds(mean: Any, variance: Any, third: Any, freedom: Any) -> tuple[Any, Any]:
    """The 95% interval of any mean, from its variance and third cumulant. Takes arrays too.

    Student's t interval falls short on the side of a long tail, as regret often has. So where the skewness is above 1
    and above twice its standard error, that end moves out by the first term of Cornish and Fisher's expansion.
    """
    if np.all(np.isnan(variance)):  # saves importing SciPy for one run
        return mean + variance, mean + variance
    with np.errstate(all="ignore"):
        error = np.sqrt(variance)
        quantile = student_quantile(np.asarray(freedom, np.float64))
        skewed = np.abs(third) * np.sqrt(freedom + 1) > np.maximum(1, 2 * np.sqrt(np.divide(6, freedom + 1))) * error**3
        shift = np.where(skewed, np.divide(third, variance) * (2 * quantile**2 + 1) / 6, 0.0)
    return mean - quantile * error + np.minimum(shift, 0), mean + quantile * error + np.maximum(shift, 0)


def mean_interval(samples: Array) -> Interval:
    return Moments.of(samples).interval()


def wilson_bounds(count: Any, share: Any) -> tuple[Any, Any]:
    """The 95% interval of a share. Student's would have no width after a few equal rewards."""
    weight = _Z**2 / np.maximum(count, 1)
    centre = share + weight / 2
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return (centre - half) / (1 + weight), (centre + half) / (1 + weight)
