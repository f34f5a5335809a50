"""Action values in a table. `TileValues` and `NetworkValues` have the same methods. An action is its cell's number."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.parts.normalizers import RunningRange, Unchanged


class Table(NamedTuple):
    visits: Array  # (state, action); fractional under `forgetting`
    values: Array  # (state, action)
    state_visits: Array
    steps: int  # targets seen
    repeats: int  # those that were not their entry's first
    within: float  # squared deviations of targets from their entry's value
    mean: float  # of all targets
    overall: float  # squared deviations from that
    extent: Array  # the lowest and highest of each observed number, under bin_range=observed


@attrs.frozen
class TableValues:
    states: Any  # a grid
    normalizer: RunningRange | Unchanged
    cells: int  # of actions
    initial_value: float
    recency: float  # the step size, or 0 for the plain average
    forgetting: float
    tries_all: bool

    @cached_property
    def rate(self) -> float:
        """How far an error of 1 moves each of the `features`."""
        return self.recency

    def start(self, rng: Rng) -> Table:
        shape = self.states.count, self.cells
        values = np.full(shape, self.initial_value) if self.initial_value else np.zeros(shape)
        return Table(np.zeros(shape), values, np.zeros(shape[0]), 0, 0, 0.0, 0.0, 0.0, self.normalizer.start())

    def adapt_to(self, memory: Table, observation: Any) -> Table:
        self.normalizer.update(memory.extent, observation)
        return memory

    def state(self, memory: Table, observation: Any) -> int:
        return int(self.states.cell(self.normalizer.apply(memory.extent, observation)))

    def features(self, memory: Table, observation: Any) -> Array:
        """The rows of `values` whose sum is the estimate."""
        return np.array([self.state(memory, observation)])

    def estimates(self, memory: Table, observation: Any) -> Array:
        estimates: Array = memory.values[self.state(memory, observation)]
        return estimates

    def priorities(self, memory: Table, observation: Any, untried: float) -> Array:
        """A copy of the estimates, with `untried` for the actions that have yet to be tried."""
        state = self.state(memory, observation)
        priorities = np.empty(len(memory.values[state]))
        for cell, value in enumerate(memory.values[state]):
            priorities[cell] = untried if self.tries_all and memory.visits[state, cell] == 0 else value
        return priorities

    def learn(self, memory: Table, observation: Any, cell: int, target: float) -> Table:
        state = self.state(memory, observation)
        visits = memory.visits[state]
        values = memory.values[state]
        repeat = visits[cell] > 0
        if self.forgetting < 1:
            visits *= self.forgetting
        visits[cell] += 1
        memory.state_visits[state] = memory.state_visits[state] * self.forgetting + 1
        before = values[cell]
        if self.recency and (repeat or not self.tries_all):
            values[cell] += self.recency * (target - before)
        elif repeat:
            values[cell] += (target - before) / visits[cell]
        else:
            values[cell] = target
        if not abs(values[cell]) < math.inf:
            raise ValueError("learning has diverged: a value is no longer finite")
        steps = memory.steps + 1
        mean = memory.mean + (target - memory.mean) / steps
        within = memory.within + ((target - before) * (target - values[cell]) if repeat else 0.0)
        overall = memory.overall + (target - memory.mean) * (target - mean)
        return memory._replace(
            steps=steps, repeats=memory.repeats + int(repeat), within=within, mean=mean, overall=overall
        )

    def scores(self, memory: Table, observation: Any) -> Mapping[str, Any]:
        state = self.state(memory, observation)
        visits = memory.visits[state]
        values = memory.values[state]
        if self.recency:
            return {"visits": visits, "value": values}
        return {"visits": visits, "total reward": visits * values, "average": values}
