import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, Policy, hookimpl, setting
from rlsim.math import log, sqrt
from rlsim.parts import Table, TablePolicy, shares_of_highest


@attrs.frozen
class UpperConfidenceBound(TablePolicy):
    """Upper confidence bound: the action with the highest average + c · scale · √(ln k / n).

    n counts this action in this state, and k counts the state.
    """

    c: float = setting(2.0, "how much to explore", at_least=0)
    scale: float | Auto = setting(AUTO, "1 is the textbook rule; auto is the rewards' estimated deviation", above=0)

    @cached_property
    def fixed_scale(self) -> float:
        """0 for `auto`."""
        return 0.0 if self.scale == AUTO else float(self.scale)

    def width(self, table: Table, state: int) -> float:
        """The bonus of an action that has one visit."""
        scale = self.fixed_scale if self.fixed_scale else self.deviation(table)
        return self.c * scale * sqrt(log(max(table.state_visits[state], 1.0)))

    def priorities(self, table: Table, state: int) -> Array:
        width = self.width(table, state)
        bounds = np.zeros(len(table.values[state]))
        for action, value in enumerate(table.values[state]):
            bounds[action] = value + bonus(width, table.visits[state, action])
        return bounds

    def probabilities(self, memory: Table, observation: Any, allowed: Array) -> Array:
        return shares_of_highest(self.allowed_priorities(memory, observation, allowed))

    def scores(self, memory: Table, observation: Any, allowed: Array) -> Mapping[str, Any]:
        state = self.state(memory, observation)
        bonuses = np.array([bonus(self.width(memory, state), visits) for visits in memory.visits[state]])
        return {
            **super().scores(memory, observation, allowed),
            "bonus": bonuses,
            "bound": memory.values[state] + bonuses,
        }


def bonus(width: float, visits: float) -> float:
    return width / math.sqrt(visits) if visits > 0 else math.inf


@hookimpl
def rlsim_policy() -> type[Policy]:
    return UpperConfidenceBound
