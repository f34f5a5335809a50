import itertools
from functools import cached_property

import attrs
import numpy as np

from rlsim import Array, Coordinate, Discrete, Environment, InputError, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import TAU, cos, sqrt

MEANS = [0.999838, 1.035575, 0.985782, 0.973406, 1.000928, 1.000079, 0.999407, 0.999641, 0.999878, 1.000198]
SHAPES = (
    "normal",
    "uniform",
    "right-skewed",
    "two-peaked",
    "triangular",
    "left-skewed",
    "sharp-peaked",
    "U-shaped",
    "ramp",
    "jackpot",
)


def standard_draw(shape: int, rng: Rng) -> float:
    """A draw with mean 0 and variance 1, in one of `SHAPES`."""
    first, second = rng.random(), rng.random()
    if shape == 1:
        return (first - 0.5) * sqrt(12.0)
    if shape == 4:
        return (first - second) * sqrt(6.0)
    if shape == 8:
        return (max(first, second) - 2 / 3) * sqrt(18.0)
    if shape == 7:
        return cos(TAU * first) * sqrt(2.0)
    wait, sign = rng.exponential(), 1.0 if first < 0.5 else -1.0
    if shape == 2 or shape == 5:
        return wait - 1.0 if shape == 2 else 1.0 - wait
    if shape == 6:
        return sign * wait * sqrt(0.5)
    normal = sqrt(2.0 * wait) * cos(TAU * second)
    if shape == 3:
        return 0.96 * sign + 0.28 * normal
    if shape == 9:  # one draw in ten is far higher
        return 0.96 * (3.0 if first < 0.1 else -1 / 3) + 0.28 * normal
    return normal


@attrs.frozen
class Slots(Environment):
    """Pick two different slot machines, and win the product of their pay-outs. A bandit over ordered pairs."""

    means: list[float] = setting(MEANS, "each machine's mean pay-out")
    spread: float = setting(0.1, "the standard deviation of every machine", at_least=0)

    def prepare(self) -> "Slots":
        if not 2 <= len(self.means) <= 1000:
            raise InputError(f"means needs from 2 to 1,000 machines, not {len(self.means)}.")
        return self

    @cached_property
    def pairs(self) -> Array:
        """The two machines of each action, row by row with the diagonal left out."""
        return np.array(list(itertools.permutations(range(len(self.means)), 2)))

    @cached_property
    def best_reward(self) -> float:
        return float(np.array(self.means)[self.pairs].prod(axis=1).max())

    def describe(self) -> Problem:
        machines = Coordinate("first machine", self.pairs[:, 0]), Coordinate("second machine", self.pairs[:, 1])
        actions = Discrete(len(self.pairs), "pair of machines", coordinates=machines)
        return Problem(actions=actions, discount=0, info=("regret", "optimal"))

    def reset(self, rng: Rng) -> int:
        return 0

    def pull(self, machine: int, rng: Rng) -> float:
        return self.means[machine] + self.spread * standard_draw(machine % 10, rng)

    def step(self, state: int, action: int, rng: Rng) -> Outcome:
        reward = self.pull(self.pairs[action, 0], rng) * self.pull(self.pairs[action, 1], rng)
        regret = self.best_reward - self.expected_reward(state, action)
        return Outcome(state, reward, info=(regret, regret == 0))

    def expected_reward(self, state: int, action: int) -> float:
        return float(self.means[self.pairs[action, 0]] * self.means[self.pairs[action, 1]])


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Slots
