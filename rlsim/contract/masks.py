"""What the entries of `allowed` stand for.

For Discrete actions there is one for each action. For any other space there is one for each value of each whole
element, an element after another, and an action is allowed if all of its elements are.
"""

from typing import Self

import attrs
import numpy as np

from rlsim.contract.spaces import Array, Discrete, Space, integer_elements

_MOST_VALUES = 2**16  # of one element that can be masked


@attrs.frozen(eq=False)
class MaskLayout:
    """Each array has a number for each element of an action."""

    first: Array  # the entry of its lowest value
    count: Array  # of its values; 0 if it is continuous
    low: Array

    @classmethod
    def of(cls, space: Space) -> Self:
        low, high = np.array([(element.low, element.high) for element in space.elements]).T
        with np.errstate(invalid="ignore"):
            maskable = integer_elements(space) & ((high - low < _MOST_VALUES) | isinstance(space, Discrete))
            count = np.where(maskable, high - low + 1, 0).astype(np.int64)
        return cls(count.cumsum() - count, count, np.where(maskable, low, 0).astype(np.int64))

    @property
    def size(self) -> int:
        return int(self.count.sum())

    def entries(self, values: Array, element: int) -> Array:
        """One element's part of an array that has a number for each entry."""
        return values[self.first[element] : self.first[element] + self.count[element]]

    def permits(self, allowed: Array, action: Array) -> bool:
        """Whether a flat action is allowed. Any is, if `allowed` is empty."""
        if len(allowed) == 0:
            return True
        if len(allowed) != self.size or len(action) != len(self.count):
            raise IndexError("a mask or an action does not have the size of its space")
        permitted = True
        for element in range(len(self.count)):
            if self.count[element]:
                value = int(action[element]) - self.low[element]
                permitted &= 0 <= value < self.count[element] and allowed[self.first[element] + value] != 0
        return permitted

    def leaves_a_choice(self, allowed: Array) -> bool:
        """Whether any action is allowed."""
        return all(count == 0 or self.entries(allowed, element).any() for element, count in enumerate(self.count))
