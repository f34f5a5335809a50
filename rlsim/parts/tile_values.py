"""Action values by tile coding: the sum of a weight from each of several grids, shifted against each other."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from rlsim.contract.math import clip, wrap
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.parts.grid import Grid
from rlsim.parts.normalizers import RunningRange, Unchanged
from rlsim.parts.table_values import Table


@attrs.frozen
class TileValues:
    """Its memory is a `Table` with a row for each tile."""

    grid: Grid  # the first tiling
    normalizer: RunningRange | Unchanged
    tilings: int
    cells: int  # of actions
    initial_value: float
    step_size: float

    @cached_property
    def tiles(self) -> Array:
        """Along each dimension. A shifted grid needs one more to cover the same range."""
        tiles: Array = self.grid.counts + (~self.grid.circular & (self.grid.counts > 1))
        return tiles

    @cached_property
    def shifts(self) -> Array:
        """In tiles, for each tiling and dimension. Steps of 1, 3, 5 … keep the tilings off one diagonal."""
        steps = np.outer(np.arange(self.tilings), 2 * np.arange(len(self.tiles)) + 1)
        shifts: Array = steps % self.tilings / self.tilings
        return shifts

    @cached_property
    def rate(self) -> float:
        """How far an error of 1 moves each of the `features`."""
        return self.step_size / self.tilings

    @property
    def rows(self) -> int:
        return int(self.tilings * math.prod(self.tiles.tolist()))

    def start(self, rng: Rng) -> Table:
        shape = self.rows, self.cells
        values = np.full(shape, self.initial_value / self.tilings) if self.initial_value else np.zeros(shape)
        return Table(np.zeros(shape), values, np.zeros(0), 0, 0, 0.0, 0.0, 0.0, self.normalizer.start())

    def adapt_to(self, memory: Table, observation: Any) -> Table:
        self.normalizer.update(memory.extent, observation)
        return memory

    def features(self, memory: Table, observation: Any) -> Array:
        """The rows of `values` whose sum is the estimate: a tile of each tiling."""
        grid = self.grid
        rows = np.arange(self.tilings)
        for axis, value in enumerate(self.normalizer.apply(memory.extent, observation)):
            count = float(grid.counts[axis])
            place = (value - grid.first[axis]) / grid.spacing[axis] + 0.5
            place = wrap(place, 0.0, count) if grid.circular[axis] else clip(place, 0.0, count)
            for tiling in range(self.tilings):
                tile = int(place + self.shifts[tiling, axis]) if place == place else 0
                rows[tiling] = rows[tiling] * self.tiles[axis] + tile % self.tiles[axis]
        return rows

    def estimates(self, memory: Table, observation: Any) -> Array:
        estimates = np.zeros(memory.values.shape[1])
        for row in self.features(memory, observation):
            estimates += memory.values[row]
        return estimates

    def priorities(self, memory: Table, observation: Any, untried: float) -> Array:
        """Tiles have an estimate of every action."""
        return self.estimates(memory, observation)

    def learn(self, memory: Table, observation: Any, cell: int, target: float) -> Table:
        rows = self.features(memory, observation)
        error = target
        for row in rows:
            error -= memory.values[row, cell]
        if not abs(error) < math.inf:
            raise ValueError("learning has diverged: a value is no longer finite. Lower step_size")
        for row in rows:
            memory.values[row, cell] += self.rate * error
            memory.visits[row, cell] += 1
        return memory._replace(steps=memory.steps + 1)

    def scores(self, memory: Table, observation: Any) -> Mapping[str, Any]:
        visits = memory.visits[self.features(memory, observation)].mean(axis=0)
        return {"visits": visits, "value": self.estimates(memory, observation)}
