import math
from functools import cached_property
from typing import Literal, NamedTuple

import attrs
import numpy as np

from rlsim import (
    AUTO,
    Array,
    Auto,
    Coordinate,
    Discrete,
    Environment,
    InputError,
    Outcome,
    Problem,
    Rng,
    hookimpl,
    setting,
)
from rlsim.math import clip
from rlsim.scene import Circle, Line, Moment, Scene, Shape, Text, rectangle


class Arms(NamedTuple):
    luck: Array  # the run's own part of each mean: its draw and its drift
    order: Array  # which mean each arm has at present
    best: int  # the arm with the highest
    steps: int


@attrs.frozen
class Bandit(Environment):
    """The many-armed testbed, with rewards that can drift or switch."""

    arms: int | Auto = setting(
        AUTO, "how many; auto is 10, or as many as there are means", at_least=1, at_most=1_000_000
    )
    rewards: Literal["gaussian", "bernoulli"] = setting("gaussian", "gaussian ones have unit variance")
    means: list[float] = setting([], "each arm's mean; left out, each run draws its own from N(offset, 1) or U(0, 1)")
    offset: float = setting(0.0, "the centre of drawn gaussian means")
    drift: float = setting(0.0, "deviation of each mean's random walk, a step", at_least=0)
    switch_every: int = setting(0, "steps between reshuffles of the means; 0 is never", at_least=0)

    def prepare(self) -> "Bandit":
        if self.means and self.arms not in (AUTO, len(self.means)):
            raise InputError(f"There are {len(self.means)} means for {self.arms} arms. Leave out arms.")
        if self.bernoulli and (self.offset or not all(0 <= mean <= 1 for mean in self.means)):
            raise InputError("Bernoulli rewards need means from 0 to 1, and no offset.")
        return attrs.evolve(self, arms=self.count)

    @cached_property
    def count(self) -> int:
        return len(self.means) or (10 if self.arms == AUTO else int(self.arms))

    @cached_property
    def bernoulli(self) -> bool:
        return self.rewards == "bernoulli"

    @cached_property
    def centres(self) -> Array:
        """The part of each mean that comes from the settings, so that a fork can change it."""
        return np.array(self.means) if self.means else np.full(self.count, self.offset)

    def describe(self) -> Problem:
        arms = Discrete(self.count, "arm", coordinates=(Coordinate("arm", range(self.count)),))
        return Problem(
            actions=arms, discount=0, info=("regret", "optimal"), binary_rewards=self.bernoulli, steps=10_000
        )

    def reset(self, rng: Rng) -> Arms:
        luck = np.zeros(self.count)
        order = np.arange(self.count)
        for arm in range(self.count):
            if not self.means:
                luck[arm] = rng.random() if self.bernoulli else rng.normal()
        return Arms(luck, order, self.best_arm(Arms(luck, order, 0, 0)), 0)

    def expected_reward(self, state: Arms, action: int) -> float:
        mean = float(self.centres[state.order[action]] + state.luck[state.order[action]])
        return clip(mean, 0.0, 1.0) if self.bernoulli else mean

    def best_arm(self, state: Arms) -> int:
        best = 0
        highest = -math.inf
        for arm in range(self.count):
            if self.expected_reward(state, arm) > highest:
                best = arm
                highest = self.expected_reward(state, arm)
        return best

    def step(self, state: Arms, action: int, rng: Rng) -> Outcome:
        mean = self.expected_reward(state, action)
        reward = (1.0 if rng.random() < mean else 0.0) if self.bernoulli else rng.normal(mean)
        # Given means are searched each time, since a fork may have changed them.
        regret = self.expected_reward(state, self.best_arm(state) if len(self.means) else state.best) - mean
        switching = self.switch_every > 0 and (state.steps + 1) % self.switch_every == 0
        if self.drift:
            for arm in range(self.count):
                state.luck[arm] += rng.normal(0.0, self.drift)
        if switching:
            rng.shuffle(state.order)
        best = self.best_arm(state) if switching or self.drift else state.best
        return Outcome(Arms(state.luck, state.order, best, state.steps + 1), reward, info=(regret, regret == 0))

    def observe(self, state: Arms) -> int:
        return 0

    def draw(self, moment: Moment) -> Scene | None:
        """Each arm's true mean as a dash, among the latest pay-outs."""
        if self.count > 200:
            return None
        means = np.array([self.expected_reward(moment.state, arm) for arm in range(self.count)])
        low, high = (-0.1, 1.1) if self.bernoulli else (np.floor(means.min()) - 2.5, np.ceil(means.max()) + 2.5)
        pitch = 100 / self.count
        arm = int(moment.actions[-1])
        reward = moment.rewards[-1]

        def at(arm: float, reward: float) -> tuple[float, float]:
            return (arm + 0.5) * pitch, 50 * clip((reward - low) / (high - low), 0.0, 1.0)

        paid = zip(moment.actions[-60:].tolist(), moment.rewards[-60:].tolist(), strict=True)
        ticks = (0, 1) if self.bernoulli else np.arange(np.ceil(low), high, np.ceil((high - low) / 6))
        shapes: list[Shape] = [
            rectangle((arm * pitch, (arm + 1) * pitch), (0, 50), colour="faint", opacity=0.6),
            *(Text((-2, at(0, tick)[1]), f"{tick + 0:g}", 12, "end", colour="grey") for tick in ticks),
            *(Text((at(one, 0)[0], -3), str(one), 12) for one in range(0, self.count, (self.count + 19) // 20)),
            *(Circle(at(*one), 0.7, colour="blue", opacity=0.4) for one in paid),
            *(Line([at(one - 0.3, mean), at(one + 0.3, mean)]) for one, mean in enumerate(means.tolist())),
            Circle(at(arm, reward), 1.4, colour="orange"),
            Text((0, 55), f"arm {arm} pays {reward:.3g}", 18, "start"),
            Text((100, 55), "dashes are true means", 12, "end", colour="grey"),
        ]
        return Scene(shapes, (-11, 103), (-7, 60), seconds=0.25)


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Bandit
