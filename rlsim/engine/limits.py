"""Which values a recording holds exactly as plugins see them."""

import math
from typing import Any, Self

import attrs
import numpy as np

from rlsim.contract import spaces
from rlsim.contract.spaces import Array, Box, Discrete, Group, Space

_EXACT_IN_A_FLOAT = 2**53 - 1


def _storable(leaf: Discrete | Box, among_floats: bool) -> tuple[Any, Any]:
    if not spaces.is_whole(leaf):
        largest = float(np.finfo(leaf.dtype).max)
        return -largest, largest
    limits = np.iinfo(leaf.dtype)
    low, high = leaf.storable if isinstance(leaf, Discrete) else (limits.min, limits.max)
    largest = _EXACT_IN_A_FLOAT if among_floats else 2**63 - 1
    return max(low, -largest - (not among_floats)), min(high, largest)


@attrs.frozen(eq=False)
class Limits:
    """Each array has a rule for each element of a Group, or one rule for all elements of any other space."""

    low: Array
    high: Array
    lowest: Array  # these are wider for a Discrete space, whose datasets have room to spare
    highest: Array
    whole: Array
    single: Array  # recorded as float32

    @classmethod
    def of(cls, space: Space) -> Self:
        rules, sizes = [], []
        for _, leaf, _ in spaces.leaves(space):
            storable = _storable(leaf, not spaces.is_whole(space))
            usual = (0, leaf.count - 1) if isinstance(leaf, Discrete) else storable
            rules.append((*usual, *storable, spaces.is_whole(leaf), leaf.dtype == "float32"))
            sizes.append(leaf.size if isinstance(space, Group) else 1)
        dtypes: list[Any] = [*[spaces.zeros(space, 0).dtype] * 4, bool, bool]
        columns = zip(zip(*rules, strict=True), dtypes, strict=True)
        return cls(*(np.array(column, dtype).repeat(sizes) for column, dtype in columns))

    def holds(self, rule: int, value: float, last: bool) -> bool:
        """`last` is for the observation with which an episode ends."""
        if not self.whole[rule]:
            return bool(self.low[rule] <= value <= self.high[rule]) or math.isinf(value)
        if last:
            return bool(self.lowest[rule] <= value <= self.highest[rule]) and value % 1 == 0
        return bool(self.low[rule] <= value <= self.high[rule]) and value % 1 == 0
