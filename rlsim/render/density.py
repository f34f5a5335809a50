"""A smooth outline of a sample."""

import numpy as np

from rlsim.contract.spaces import Array

_POINTS = 200


def density(sample: Array, tails: bool = False) -> tuple[Array, Array]:
    """Places and the Gaussian kernel density at each. Without `tails` it spans the sample's own range.

    The bandwidth is by Silverman's rule. The sample is binned first, so the cost hardly grows with it.
    """
    sample = sample[np.isfinite(sample)] if np.isfinite(sample).any() else np.zeros(1)
    quartiles = np.subtract(*np.percentile(sample, [75, 25])) / 1.34
    width = 0.9 * min(sample.std(), quartiles or np.inf) * len(sample) ** -0.2
    width = max(width, np.ptp(sample) / _POINTS, 1e-9 * np.abs(sample).max()) or 1e-9
    margin = 3 * width if tails or np.ptp(sample) < width else 0
    counts, edges = np.histogram(sample, _POINTS, (sample.min() - margin, sample.max() + margin))
    places = (edges[1:] + edges[:-1]) / 2
    kernels = np.exp(-0.5 * ((places[:, None] - places) / width) ** 2)
    heights = kernels @ counts / kernels.sum(axis=1)  # the divisor keeps a hard edge from sagging
    return places, heights / (heights.sum() * (edges[1] - edges[0]))
