"""Numbered cells for the values of any space, so that a table can have a row or a column for each."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import clip, to_float32, wrap
from rlsim.contract.problem import Problem
from rlsim.contract.shell import command_line
from rlsim.contract.spaces import Array, Discrete, Space, element_names, integer_elements


@attrs.frozen
class DiscreteGrid:
    """The values of a Discrete space are their own cells."""

    count: int

    def cell(self, value: int) -> int:
        if not 0 <= value < self.count:
            raise IndexError("a value is outside its Discrete space")
        return value

    def point(self, cell: int) -> int:
        return cell

    def holds(self, value: int) -> bool:
        return 0 <= value < self.count

    def points(self) -> range:
        return range(self.count)

    def allowed_cells(self, allowed: Array) -> Array:
        return allowed


@attrs.frozen
class Grid:
    """Evenly spaced points, each at the centre of its cell. Values beyond the ends fall in the outermost cells."""

    counts: Array
    first: Array
    spacing: Array
    circular: Array

    @property
    def count(self) -> int:
        return math.prod(self.counts.tolist())

    def cell(self, value: Array) -> int:
        if len(value) != len(self.counts):
            raise IndexError("a value does not have the size of its space")
        cell = 0
        for axis in range(len(self.counts)):
            count = self.counts[axis]
            place = (value[axis] - self.first[axis]) / self.spacing[axis] + 0.5
            if self.circular[axis]:
                place = wrap(place, 0.0, float(count))
            cell = cell * count + (int(clip(place, 0.0, count - 1.0)) if place == place else 0)
        return cell

    def point(self, cell: int) -> Array:
        """The cell's centre, as it would be recorded."""
        point = np.zeros(len(self.counts))
        for axis in reversed(range(len(self.counts))):
            point[axis] = to_float32(self.first[axis] + self.spacing[axis] * (cell % self.counts[axis]))
            cell //= self.counts[axis]
        return point

    def holds(self, value: Array) -> bool:
        """Whether a value is one of the points."""
        return np.array_equal(self.point(self.cell(value)), value)

    def points(self) -> Array:
        return np.array([self.point(cell) for cell in range(self.count)])


@attrs.frozen
class ActionGrid(Grid):
    mask: MaskLayout

    def allowed_cells(self, allowed: Array) -> Array:
        """1 for each cell whose point is allowed."""
        cells = np.zeros(self.count, np.uint8)
        for cell in range(self.count):
            cells[cell] = self.mask.permits(allowed, self.point(cell))
        return cells


def resolve_bins(space: Space, bins: int | Sequence[int] | str, name: str, usual: int, on_circle: int) -> list[int]:
    """One count for each dimension. `auto` gives each value of a whole dimension its own bin."""
    if isinstance(space, Discrete):
        return []
    if isinstance(bins, int):
        return [bins] * space.size
    if isinstance(bins, str):
        counts = [on_circle if element.circular else usual for element in space.elements]
        for axis in np.flatnonzero(integer_elements(space)):
            if (width := space.elements[axis].high - space.elements[axis].low) < 2**31:
                counts[axis] = int(width + 1)
        return counts
    if len(bins) != space.size:
        raise InputError(f"{name} needs one number, or one for each of: {', '.join(element_names(space)[:12])}.")
    return list(bins)


def make_grid(
    space: Space, counts: Sequence[int], ends: bool, ranges: Mapping[str, Sequence[float]] | None = None
) -> Any:
    """With `ends`, as for actions, the outermost points lie on the ends of each range; otherwise cells' edges do."""
    if isinstance(space, Discrete):
        return DiscreteGrid(space.count)
    firsts, spacings = [], []
    for name, element, integer, count in zip(
        element_names(space), space.elements, integer_elements(space), counts, strict=True
    ):
        low, high = (ranges or {}).get(name, element.span)
        if count == 1:
            first = (low + high) / 2 if math.isfinite(high - low) else 0.0
            spacing = 1.0
        elif not high - low < 1e30:
            example = command_line([f"bin_range={{'{name}'=[-1,1]}}"])
            remedy = f"Give it a range, as in {example}, or use the policy pg."
            raise InputError(f"The dimension {name} is unbounded, so it cannot be cut into bins. {remedy}")
        elif ends:
            first = low
            spacing = (high - low) / (count - (not element.circular))
        else:
            spacing = (high - low + integer) / count
            first = low - integer / 2 + spacing / 2
        if integer and ends and (first % 1 or spacing % 1):
            raise InputError(f"{count} bins of the action {name} would not be whole numbers. Use action_bins=auto.")
        firsts.append(first)
        spacings.append(spacing or 1.0)
    circular = np.array([element.circular for element in space.elements])
    return Grid(np.array(counts), np.array(firsts, float), np.array(spacings, float), circular)


def make_action_grid(problem: Problem, counts: Sequence[int], ranges: Mapping[str, Sequence[float]]) -> Any:
    grid = make_grid(problem.actions, counts, True, ranges)
    if isinstance(grid, DiscreteGrid):
        return grid
    return ActionGrid(*attrs.astuple(grid, recurse=False), MaskLayout.of(problem.actions))  # type: ignore[call-arg]
