"""Checks what plugins give, and rounds it to what is recorded. So a recording holds exactly what they saw.

A check looks for a bad lane without leaving its loop, which keeps that in vectors.
"""

import math
from typing import Any, Self

import attrs
import numpy as np

from rlsim.contract import spaces
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import confine, to_float32
from rlsim.contract.rows import flat, load
from rlsim.contract.spaces import Array, Box, Discrete, Group, Space
from rlsim.engine.buffers import LANE, Lanes

UNCHECKED = True  # tells the compiler that every index here is in range

BAD_OBSERVATION = "its observation is outside its space, or cannot be recorded exactly"
_EXACT_IN_A_FLOAT = 2**53 - 1


class ContractError(ValueError):
    """A plugin broke the contract. The arguments are what it did, and the value that shows it."""


def _storable(leaf: Discrete | Box, among_floats: bool) -> tuple[Any, Any]:
    if not spaces.is_integer(leaf):
        largest = float(np.finfo(leaf.dtype).max)
        return -largest, largest
    limits = np.iinfo(leaf.dtype)
    low, high = leaf.storable if isinstance(leaf, Discrete) else (limits.min, limits.max)
    if among_floats:
        return max(low, -_EXACT_IN_A_FLOAT), min(high, _EXACT_IN_A_FLOAT)
    return low, min(high, 2**63 - 1)


@attrs.frozen(eq=False)
class Limits:
    """What can be recorded. Each array has a rule for each element of a Group, or one for all of any other space."""

    low: Array
    high: Array
    lowest: Array  # these are wider for a Discrete space, whose datasets have room to spare
    highest: Array
    integer: Array
    float32: Array

    @classmethod
    def of(cls, space: Space) -> Self:
        rules = []
        sizes = []
        for _, leaf, _ in spaces.leaves(space):
            storable = _storable(leaf, among_floats=not spaces.is_integer(space))
            usual = (0, leaf.count - 1) if isinstance(leaf, Discrete) else storable
            rules.append((*usual, *storable, spaces.is_integer(leaf), leaf.dtype == "float32"))
            sizes.append(leaf.size if isinstance(space, Group) else 1)
        dtypes: list[Any] = [*[spaces.zeros(space, 0).dtype] * 4, bool, bool]
        columns = zip(zip(*rules, strict=True), dtypes, strict=True)
        return cls(*(np.array(column, dtype).repeat(sizes) for column, dtype in columns))

    def holds(self, rule: int, value: float, last: bool) -> bool:
        """`last` is for the observation with which an episode ends."""
        if not self.integer[rule]:
            return bool(self.low[rule] <= value <= self.high[rule]) or math.isinf(value)
        if last:
            return bool(self.lowest[rule] <= value <= self.highest[rule]) and value % 1 == 0
        return bool(self.low[rule] <= value <= self.high[rule]) and value % 1 == 0


@attrs.frozen(eq=False)
class ActionBounds:
    """The declared ones, for each element."""

    low: Array
    high: Array
    circular: Array
    limits: Limits
    mask: MaskLayout

    @classmethod
    def of(cls, space: Space) -> Self:
        columns = zip(*((one.low, one.high, one.circular) for one in space.elements), strict=True)
        low, high, circular = map(np.array, columns)
        return cls(low, high, circular, Limits.of(space), MaskLayout.of(space))


def round_observations(limits: Limits, observations: Array, rounded: Array) -> bool:
    """Returns whether all are plainly fine. If not, each needs `validate_observation`."""
    if len(limits.low) > 1:
        return False
    values = flat(observations)
    recorded = flat(rounded)
    low, high = limits.low[0], limits.high[0]
    unusual = False
    for index, value in enumerate(values):
        usual = (low <= value) & (value <= high)
        unusual |= not usual
        recorded[index] = value if usual else low
        values[index] = recorded[index] if usual else value
    return not unusual


def validate_observation(limits: Limits, steps: Any, recorded: Array, lane: int) -> None:
    """An episode's last one may lie outside a Discrete space. It is recorded so, and learned from as if inside."""
    values = flat(steps.next_observation)
    last = steps.terminated[lane] != 0 or steps.truncated[lane] != 0
    size = len(values) // len(steps.reward)
    for element in range(size):
        index = lane * size + element
        rule = element % len(limits.low)
        if not limits.holds(rule, values[index], last):
            raise ContractError(BAD_OBSERVATION, load(steps.next_observation, lane))
        recorded[index] = values[index]
        if limits.float32[rule]:
            recorded[index] = to_float32(values[index])
        values[index] = recorded[index]
        if limits.integer[rule]:
            values[index] = min(max(values[index], limits.low[rule]), limits.high[rule])


def validate_discrete_actions(count: int, restricted: bool, steps: Any, lanes: Lanes, cursor: Array) -> None:
    actions = steps.action
    first_bad = len(actions)
    for lane, action in enumerate(actions):
        first_bad = min(first_bad, lane if (action < 0) | (action >= count) else len(actions))
    if first_bad < len(actions):
        cursor[LANE] = first_bad
        raise ContractError("its action is outside the space", actions[first_bad])
    for lane, action in enumerate(actions):
        lanes.recorded_action[lane] = lanes.applied_action[lane] = action
    if restricted:
        for lane, action in enumerate(actions):
            if lanes.playing[lane] and not steps.allowed[lane, action]:
                cursor[LANE] = lane
                raise ContractError("its action is not allowed in this state", action)


def validate_action(bounds: ActionBounds, action: Array, allowed: Array, recorded: Array, applied: Array) -> None:
    """One that is not Discrete. It is also clipped or wrapped for the environment."""
    limits = bounds.limits
    for element, value in enumerate(action):
        low, high = bounds.low[element], bounds.high[element]
        rule = element % len(limits.low)
        if limits.integer[rule] and not (low <= value <= high and limits.holds(rule, value, False)):
            raise ContractError("its action is outside the space", action)
        recorded[element] = value
        if limits.float32[rule]:
            recorded[element] = to_float32(value)
        if not math.isfinite(recorded[element]):
            raise ContractError("its action is not finite", action)
        applied[element] = action[element] = recorded[element]
        if not limits.integer[rule]:
            applied[element] = confine(action[element], low, high, bounds.circular[element])
    if not bounds.mask.permits(allowed, action):
        raise ContractError("its action is not allowed in this state", action)


def validate_rewards(rewards: Array, cursor: Array) -> None:
    bad = False
    for reward in rewards:
        bad |= not abs(reward) < math.inf
    if bad:
        for lane, reward in enumerate(rewards):
            if not abs(reward) < math.inf:
                cursor[LANE] = lane
                raise ContractError("its reward is not finite", reward)
