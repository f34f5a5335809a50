import itertools
from functools import cached_property

import attrs
import numpy as np

from rlsim import Array, Coordinate, Discrete, Environment, InputError, Outcome, Problem, Rng, hookimpl, setting
from rlsim.math import TAU, cos, sqrt
from rlsim.scene import Line, Moment, Scene, Shape, Text, rectangle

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
    first: float = rng.random()
    second: float = rng.random()
    if shape == 1:
        return (first - 0.5) * sqrt(12.0)
    if shape == 4:
        return (first - second) * sqrt(6.0)
    if shape == 8:
        return (max(first, second) - 2 / 3) * sqrt(18.0)
    if shape == 7:
        return cos(TAU * first) * sqrt(2.0)
    wait = float(rng.exponential())
    sign = 1.0 if first < 0.5 else -1.0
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

    def reward_samples(self, state: int, rng: Rng) -> dict[str, float]:
        return {f"{machine}: {SHAPES[machine % 10]}": self.pull(machine, rng) for machine in range(len(self.means))}

    def draw(self, moment: Moment) -> Scene:
        """The machines with the latest pair lit, and above each the average win of the pairs that it was in."""
        count = len(self.means)
        played = self.pairs[moment.actions]
        first, second = played[-1].tolist()
        pulls = np.bincount(played.ravel(), minlength=count)
        wins = np.bincount(played.ravel(), moment.rewards.repeat(2), count) / np.maximum(pulls, 1)
        shapes: list[Shape] = [
            Text((50, 55), f"machines {first} and {second} pay {moment.rewards[-1]:.3f}", 18),
            Text((0, 47), "pulls in this replay, and their average win", 12, "start", colour="grey"),
        ]
        for machine in range(count):
            middle = 100 * (machine + 0.5) / count
            half = 36 / count
            lit = machine in (first, second)
            sides = (middle - half, middle + half)
            top = 17 + 23 * pulls[machine] / pulls.max()
            shapes += [
                rectangle(sides, (2, 14), colour="orange" if lit else "faint"),
                rectangle(sides, (17, top), colour="blue"),
            ]
            if count <= 14:
                shapes += [
                    Line([(sides[1], 6), (middle + 1.25 * half, 3 if lit else 12)], colour="grey"),
                    rectangle((middle - 0.7 * half, middle + 0.7 * half), (7, 12.5), colour="paper"),
                    Text((middle, 9.7), str(machine), 15),
                    Text((middle, top + 2.2), f"{wins[machine]:.2f}" if pulls[machine] else "", 12),
                ]
        return Scene(shapes, (-3, 103), (-1, 61), seconds=0.25)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Slots
