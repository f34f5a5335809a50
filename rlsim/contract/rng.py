"""Randomness is addressed, not consumed: each draw is a function of seed, run, step and stream.

So a run does not depend on the other runs, on threads or on interruptions, and two policies meet the same noise.
"""

from typing import Any

import numpy as np

from rlsim.contract.math import TAU, cos, log, sqrt
from rlsim.contract.spaces import Array

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15

# Streams. RESET is addressed by episode number and the two STARTs by 0; the others are addressed by step.
ENVIRONMENT, POLICY, AGENT, RESET, POLICY_START, AGENT_START = range(6)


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


class Rng:
    """The draws of one stream at one step. Do not keep it for a later step."""

    def __init__(self, key: int, step: int = 0, stream: int = 0) -> None:
        self._count = mix(int(key) ^ (8 * int(step) + stream))

    def tick(self) -> int:
        self._count = (self._count + GOLDEN) & MASK
        return int(self._count)

    def seed(self) -> int:
        """63 random bits, to seed another library with."""
        return int(np.int64(mix(self.tick()) >> 1))

    def random(self) -> float:
        """Uniform on [0, 1)."""
        return float((mix(self.tick()) >> 11) * 2.0**-53)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    def integers(self, low: int, high: int | None = None) -> int:
        """Uniform on 0 … low - 1, or on low … high - 1."""
        if high is None:
            return int(self.random() * low)
        return low + int(self.random() * (high - low))

    def choice(self, options: Any) -> Any:
        """One member of a list, tuple or array, uniformly."""
        return options[self.integers(len(options))]

    def exponential(self, mean: float = 1.0) -> float:
        return -mean * log(1.0 - self.random())

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> float:
        return mean + deviation * sqrt(self.exponential(2.0)) * cos(TAU * self.random())  # Box and Muller

    def randoms(self, count: int) -> Array:
        """`count` calls of `random` at once, for `start` methods. This one does not compile."""
        ticks = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(GOLDEN) + np.uint64(self._count)
        self._count = (self._count + count * GOLDEN) & MASK
        draws: Array = (mix(ticks) >> 11) * 2.0**-53
        return draws
