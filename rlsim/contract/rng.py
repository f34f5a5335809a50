"""Randomness is addressed, not consumed: each draw is a function of seed, run, step and stream.

So a run does not depend on the other runs, on threads or on interruptions, and two policies meet the same noise.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rlsim.contract import distributions
from rlsim.contract.math import TAU, cos, log, sqrt
from rlsim.contract.spaces import Array

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15

# Streams. RESET is addressed by episode number and the two STARTs by 0; the others are addressed by step.
ENVIRONMENT, POLICY, AGENT, RESET, POLICY_START, AGENT_START = range(6)

Size: TypeAlias = int | tuple[int, ...] | None

_SEQUENCES = np.ndarray, list, tuple
_WHOLE = int, np.integer


def mix(word: Any) -> Any:
    """SplitMix64's finaliser, a bijection of 64-bit words. Also takes arrays of uint64."""
    word = ((word ^ (word >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    word = ((word ^ (word >> 27)) * 0x94D049BB133111EB) & MASK
    return word ^ (word >> 31)


def run_keys(seed: int, runs: range) -> Array:
    """Each run's key. The seed is scrambled first, so that neighbouring seeds share no run."""
    numbers = np.arange(runs.start, runs.stop, dtype=np.uint64)
    keys: Array = mix(numbers * np.uint64(GOLDEN) + np.uint64(mix((seed + GOLDEN) & MASK)))
    return keys


def _is_single(size: Size, first: Any, second: Any = 0) -> bool:
    return size is None and not isinstance(first, _SEQUENCES) and not isinstance(second, _SEQUENCES)


def _many(draw: Callable[[Any, Any], Any], dtype: type, size: Size, first: Any, second: Any = 0) -> Array:
    """An array of draws, whose two parameters are broadcast."""
    zeros = np.zeros(np.add(first, second).shape if size is None else size, np.int64)
    pairs = zip(np.add(zeros, first).flatten(), np.add(zeros, second).flatten(), strict=True)
    return np.array([draw(one.item(), other.item()) for one, other in pairs], dtype).reshape(zeros.shape)


class Rng:
    """The draws of one stream at one step. Do not keep it for a later step.

    Its methods take what those of NumPy's `Generator` take. With a `size`, or arrays for parameters, they give arrays.
    """

    def __init__(self, key: int, step: int = 0, stream: int = 0) -> None:
        self._address = key, step, stream
        self._count: int | None = None

    def _skip(self, draws: int) -> int:
        """Returns the count before them. The first is only worked out now, as many steps draw nothing."""
        before = self._count
        if before is None:
            key, step, stream = self._address
            before = mix(int(key) ^ (8 * int(step) + stream))
        self._count = (before + draws * GOLDEN) & MASK
        return before

    def bits(self, count: int) -> int:
        """From 1 to 63 random bits."""
        self._skip(1)
        return int(mix(self._count) >> (64 - count))

    def seed(self) -> int:
        """63 random bits, to seed another library with."""
        return self.bits(63)

    def random(self, size: Size = None) -> Any:
        """Uniform on [0, 1)."""
        if size is None:
            return self.bits(53) * 2.0**-53
        return _many(lambda *_: self.random(), float, size, 0)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        if _is_single(size, low, high):
            return low + (high - low) * self.random()
        return _many(self.uniform, float, size, low, high)

    def integers(self, low: Any, high: Any = None, size: Size = None, *, endpoint: bool = False) -> Any:
        """Uniform on 0 … low - 1, or on low … high - 1. With `endpoint`, on one more."""
        start, stop = (0, low) if high is None else (low, high)
        if not _is_single(size, start, stop):
            return _many(lambda one, other: self.integers(one, other, endpoint=endpoint), int, size, start, stop)
        return start + int(self.random() * ((stop + 1 if endpoint else stop) - start))

    def exponential(self, scale: Any = 1.0, size: Size = None, *, mean: Any = None) -> Any:
        """`mean` is another name for `scale`."""
        scale = scale if mean is None else mean
        if _is_single(size, scale):
            return -scale * log(1.0 - self.random())
        return _many(lambda one, _: self.exponential(one), float, size, scale)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, *, mean: Any = None, deviation: Any = None
    ) -> Any:
        """`mean` and `deviation` are other names for `loc` and `scale`."""
        loc = loc if mean is None else mean
        scale = scale if deviation is None else deviation
        if _is_single(size, loc, scale):
            return loc + scale * sqrt(self.exponential(2.0)) * cos(TAU * self.random())  # Box and Muller
        return _many(self.normal, float, size, loc, scale)

    def standard_normal(self, size: Size = None) -> Any:
        return self.normal(size=size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Any:
        if _is_single(size, shape, scale):
            return distributions.gamma(self, float(shape), float(scale))
        return _many(self.gamma, float, size, shape, scale)

    def beta(self, a: Any, b: Any, size: Size = None) -> Any:
        if _is_single(size, a, b):
            return distributions.beta(self, float(a), float(b))
        return _many(self.beta, float, size, a, b)

    def binomial(self, n: Any, p: Any, size: Size = None) -> Any:
        if _is_single(size, n, p):
            return distributions.binomial(self, n, p)
        return _many(self.binomial, int, size, n, p)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        if _is_single(size, lam):
            return distributions.poisson(self, lam)
        return _many(lambda one, _: self.poisson(one), int, size, lam)

    def choice(self, options: Any, size: Size = None, replace: bool = True, p: Any = None) -> Any:
        """From a list, tuple or array, or from 0 … options - 1. Uniformly, or with the probabilities `p`."""
        values = range(options) if isinstance(options, _WHOLE) else options
        if p is not None:
            distributions.vet_probabilities(p, len(values))
        if size is None:
            return values[self.integers(len(values)) if p is None else self.weighted(p)]
        places = np.zeros(size, np.int64)
        weights = np.ones(len(values)) if p is None else np.array(p, float)
        for index in range(places.size):
            place = self.integers(len(values)) if p is None and replace else self.weighted(weights)
            places.reshape(-1)[index] = place
            weights[place] *= replace
        return np.asarray(values)[places]

    def weighted(self, weights: Any) -> int:
        """An index, with a chance in proportion to its weight."""
        return distributions.weighted(self, weights)

    def permutation(self, values: Any) -> Array:
        """A shuffled copy, or 0 … values - 1 in a random order."""
        order = np.arange(values if isinstance(values, _WHOLE) else len(values))
        for last in range(len(order) - 1, 0, -1):  # Fisher and Yates
            other = self.integers(last + 1)
            order[last], order[other] = order[other], order[last]
        return order if isinstance(values, _WHOLE) else np.asarray(values)[order]

    def shuffle(self, values: Any) -> None:
        """A list, or an array's rows, in place."""
        before = values.copy()
        for index, place in enumerate(self.permutation(len(values))):
            values[index] = before[place]

    def randoms(self, count: int) -> Array:
        """`count` calls of `random` at once, for `start` methods. Unlike `random(count)`, it is quick in Python."""
        ticks = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(GOLDEN) + np.uint64(self._skip(count))
        draws: Array = (mix(ticks) >> 11) * 2.0**-53
        return draws
