"""Asks two policies how likely each would be to take an action, whichever optional methods they define.

The target is the policy being judged, and the logger the one that acted. All here compiles.
"""

import math
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.plugin import defines
from rlsim.contract.policy import Policy, behaviour
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array, is_whole, zeros

_PROBES = 8  # actions drawn from a target that has no list of them
_TRIES = 50  # draws for each tied action; all 10,000 of them are then found but for a chance of 10^-17


def _same(first: Array, second: Array) -> bool:
    same = True
    for index in range(len(first)):
        same &= first[index] == second[index]
    return same


@attrs.frozen
class _Numbers:
    """The actions of a Discrete space."""

    def action(self, index: int) -> int:
        return index

    def index(self, action: int) -> int:
        return action

    def permits(self, allowed: Array, index: int) -> bool:
        return bool(allowed[index])


@attrs.frozen
class _Points:
    """Finitely many actions of any other space."""

    points: Array
    mask: MaskLayout

    def permits(self, allowed: Array, index: int) -> bool:
        return self.mask.permits(allowed, self.points[index])

    def action(self, index: int) -> Any:
        return self.points[index]

    def index(self, action: Array) -> int:
        for index in range(len(self.points)):
            if _same(self.points[index], action):
                return index
        return -1


# Three ways to fill `chances` with a policy's probability of each action of a menu.


@attrs.frozen
class _AllAtOnce:
    policy: Policy

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, chances: Array) -> None:
        listed = self.policy.probabilities(memory, observation, allowed)
        for index in range(len(chances)):
            chances[index] = listed[index]


@attrs.frozen
class _OneByOne:
    policy: Policy
    menu: Any

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, chances: Array) -> None:
        for index in range(len(chances)):
            barred = not self.menu.permits(allowed, index)
            chances[index] = (
                0.0 if barred else self.policy.probability(memory, observation, allowed, self.menu.action(index))
            )


@attrs.frozen
class _Likeliest:
    policy: Policy
    menu: Any

    def fill(self, memory: Any, observation: Any, allowed: Array, rng: Rng, chances: Array) -> None:
        """`likeliest` gives one of the tied actions and its chance, so it is asked until all have shown up."""
        count = 0
        for index in range(len(chances)):
            chances[index] = 0.0
            count += int(self.menu.permits(allowed, index))
        chance, found = self.policy.likeliest(memory, observation, allowed, rng)[1], 0
        ties = int(1 / chance + 0.5)
        if ties == count:
            for index in range(len(chances)):
                chances[index] = chance if self.menu.permits(allowed, index) else 0.0
            return
        for _ in range(_TRIES * ties):
            index = self.menu.index(self.policy.likeliest(memory, observation, allowed, rng)[0])
            if index >= 0 and chances[index] == 0:
                chances[index], found = chance, found + 1
            if found == ties:
                return


# Two ways to ask about one step. `ask_target` gives the target's probability of the logged action. `ask_logger` gives
# the logger's, or NaN if it was not asked, and whether it could have taken every action that the target might.
# Between the two calls, `wanted` holds what the target might do.


@attrs.frozen
class _Listed:
    """For a target that picks among finitely many actions."""

    target: Any
    logger: Any
    menu: Any
    size: int

    def ask_target(self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, wanted: Array) -> float:
        self.target.fill(memory, observation, allowed, rng, wanted)
        index = self.menu.index(action)
        return float(wanted[index]) if index >= 0 else 0.0

    def ask_logger(
        self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, wanted: Array, offered: Array
    ) -> tuple[float, bool]:
        self.logger.fill(memory, observation, allowed, rng, offered)
        covered = True
        for index in range(len(wanted)):
            covered &= (wanted[index] == 0) | (offered[index] > 0)
        index = self.menu.index(action)
        return float(offered[index]) if index >= 0 else math.nan, covered


@attrs.frozen
class _Stated:
    policy: Policy

    def chance(self, memory: Any, observation: Any, allowed: Array, action: Array, rng: Rng) -> float:
        return self.policy.probability(memory, observation, allowed, action)


@attrs.frozen
class _Matched:
    policy: Policy

    def chance(self, memory: Any, observation: Any, allowed: Array, action: Array, rng: Rng) -> float:
        taken, chance = self.policy.likeliest(memory, observation, allowed, rng)
        same = True
        for index in range(len(action)):
            same &= np.float32(taken[index]) == np.float32(action[index])
        return chance if same else 0.0


@attrs.frozen
class _Probed:
    """For any other target. It is represented by some of its draws, and by those points just beyond each dimension's
    range that it can reach, which is where a Gaussian outruns a uniform logger. An unused row starts with NaN.
    """

    actor: Any
    target: Any
    logger: Any
    edges: Array  # (dimension, 2)
    size: int
    point: Array

    def ask_target(self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, wanted: Array) -> float:
        width = len(self.point)
        for row in range(_PROBES):
            drawn = self.actor.act(memory, observation, allowed, rng)[0]
            for element in range(width):
                wanted[row * width + element] = drawn[element]
        for edge in range(2 * width):
            for element in range(width):
                self.point[element] = wanted[element]
            beyond, at = self.edges[edge // 2, edge % 2], (_PROBES + edge) * width
            if not math.isnan(beyond):
                self.point[edge // 2] = beyond
            for element in range(width):
                wanted[at + element] = self.point[element]
            if not self.target.chance(memory, observation, allowed, self.point, rng) > 0:
                wanted[at] = math.nan
        return float(self.target.chance(memory, observation, allowed, action, rng))

    def ask_logger(
        self, memory: Any, observation: Any, allowed: Array, action: Any, rng: Rng, wanted: Array, offered: Array
    ) -> tuple[float, bool]:
        covered, width = True, len(self.point)
        for at in range(0, len(wanted), width):
            if covered and not math.isnan(wanted[at]):
                for element in range(width):
                    self.point[element] = wanted[at + element]
                covered = self.logger.chance(memory, observation, allowed, self.point, rng) > 0
        return float(self.logger.chance(memory, observation, allowed, action, rng)), covered


def states_chances(policy: Policy) -> bool:
    return policy.greedy or defines(policy, "probability") or defines(policy, "probabilities")


def is_listed(policy: Policy) -> bool:
    return len(policy.choices()) > 0


def has_density(policy: Policy, memory: Any, observation: Any) -> bool:
    """Whether its probabilities are densities, which cannot be set against the chances of single actions."""
    if is_whole(policy.problem.actions) or is_listed(policy):
        return False
    first, second = (
        np.array(behaviour(policy).act(memory, observation, np.ones(policy.problem.mask_size, np.uint8), Rng(key))[0])
        for key in (1, 2)
    )
    return not np.array_equal(first, second)


def _menu(policy: Policy) -> Any:
    space = policy.problem.actions
    if policy.problem.choices:
        return _Numbers()
    return _Points(np.array(policy.choices(), zeros(space).dtype), MaskLayout.of(space))


def greedy_chances(policy: Policy, memory: Any, observation: Any, allowed: Array) -> Array:
    """The probability of each of a policy's choices under `greedy=true`."""
    chances = np.zeros(len(policy.choices()))
    _Likeliest(policy, _menu(policy)).fill(memory, observation, allowed, Rng(0), chances)
    return chances


def _filler(policy: Policy, menu: Any, choices: Any) -> Any:
    if policy.greedy:
        return _Likeliest(policy, menu)
    if defines(policy, "probabilities") and np.array_equal(policy.choices(), choices):
        return _AllAtOnce(policy)
    return _OneByOne(policy, menu)


def inquiry(target: Policy, logger: Policy) -> Any:
    """The way to ask these two. Its `size` is the length of `wanted` and `offered`."""
    space = target.problem.actions
    if is_listed(target):
        choices = target.choices()
        menu = _menu(target)
        return _Listed(_filler(target, menu, choices), _filler(logger, menu, choices), menu, len(choices))
    if space.size > 256:
        raise InputError(f"An action has {space.size:,} elements, and the most that can be evaluated is 256.")
    low, high = np.array([element.span for element in space.elements]).T
    with np.errstate(all="ignore"):
        edges = np.stack([low - (high - low) / 1000, high + (high - low) / 1000], axis=1)
    edges[[element.circular or is_whole(space) for element in space.elements] | ~np.isfinite(high - low)] = np.nan
    asked = [_Matched(policy) if policy.greedy else _Stated(policy) for policy in (target, logger)]
    return _Probed(behaviour(target), asked[0], asked[1], edges, (_PROBES + 2 * space.size) * space.size, zeros(space))
