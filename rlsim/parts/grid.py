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
class Numbered:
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
    _point: Array

    @property
    def count(self) -> int:
        return math.prod(self.counts.tolist())

    def cell(self, value: Array) -> int:
        if len(value) != len(self.counts):
            raise IndexError("a value does not have the size of its space")
        cell = 0
        for axis in range(len(self.counts)):
            count, place = self.counts[axis], (value[axis] - self.first[axis]) / self.spacing[axis] + 0.5
            place = wrap(place, 0.0, float(count)) if self.circular[axis] else place
            cell = cell * count + (int(clip(place, 0.0, count - 1.0)) if place == place else 0)
        return cell

    def point(self, cell: int) -> Array:
        """The cell's centre, as it would be recorded, in a scratch array."""
        for axis in range(len(self.counts) - 1, -1, -1):
            self._point[axis] = to_float32(self.first[axis] + self.spacing[axis] * (cell % self.counts[axis]))
            cell //= self.counts[axis]
        return self._point

    def holds(self, value: Array) -> bool:
        """Whether a value is one of the points."""
        point, same = self.point(self.cell(value)), True
        for axis in range(len(point)):
            same &= point[axis] == value[axis]
        return same

    def points(self) -> Array:
        return np.array([self.point(cell).copy() for cell in range(self.count)])


@attrs.frozen
class ActionGrid(Grid):
    mask: MaskLayout
    _cells: Array

    def allowed_cells(self, allowed: Array) -> Array:
        """1 for each cell whose point is allowed, in a scratch array. It is empty if nothing is ever restricted."""
        for cell in range(len(self._cells)):
            self._cells[cell] = self.mask.permits(allowed, self.point(cell))
        return self._cells


def resolve_bins(space: Space, bins: int | Sequence[int] | str, name: str, usual: int, on_circle: int) -> list[int]:
    """One count for each dimension. `auto` gives each value of a whole dimension its own bin."""
    if isinstance(space, Discrete):
        return []
    if isinstance(bins, int):
        return [bins] * space.size
    if isinstance(bins, str):
        return [
            int(one.high - one.low + 1)
            if whole and one.high - one.low < 2**31
            else on_circle
            if one.circular
            else usual
            for one, whole in zip(space.elements, integer_elements(space), strict=True)
        ]
    if len(bins) != space.size:
        raise InputError(f"{name} needs one number, or one for each of: {', '.join(element_names(space)[:12])}.")
    return list(bins)


def make_grid(
    space: Space, counts: Sequence[int], ends: bool, ranges: Mapping[str, Sequence[float]] | None = None
) -> Any:
    """With `ends`, as for actions, the outermost points lie on the ends of each range; otherwise cells' edges do."""
    if isinstance(space, Discrete):
        return Numbered(space.count)
    firsts, spacings = [], []
    for name, one, whole, count in zip(
        element_names(space), space.elements, integer_elements(space), counts, strict=True
    ):
        low, high = (ranges or {}).get(name, one.span)
        if count == 1:
            first, spacing = (low + high) / 2 if math.isfinite(high - low) else 0.0, 1.0
        elif not high - low < 1e30:
            example = command_line([f"bin_range={{'{name}'=[-1,1]}}"])
            remedy = f"Give it a range, as in {example}, or use the policy pg."
            raise InputError(f"The dimension {name} is unbounded, so it cannot be cut into bins. {remedy}")
        elif ends:
            first, spacing = low, (high - low) / (count - (not one.circular))
        else:
            spacing = (high - low + whole) / count
            first = low - whole / 2 + spacing / 2
        if whole and ends and (first % 1 or spacing % 1):
            raise InputError(f"{count} bins of the action {name} would not be whole numbers. Use action_bins=auto.")
        firsts.append(first)
        spacings.append(spacing or 1.0)
    circular = np.array([one.circular for one in space.elements])
    return Grid(np.array(counts), np.array(firsts, float), np.array(spacings, float), circular, np.zeros(space.size))


def make_action_grid(problem: Problem, counts: Sequence[int], ranges: Mapping[str, Sequence[float]]) -> Any:
    grid = make_grid(problem.actions, counts, True, ranges)
    if isinstance(grid, Numbered):
        return grid
    cells = np.zeros(grid.count if problem.restricted else 0, np.uint8)
    return ActionGrid(*attrs.astuple(grid, recurse=False), MaskLayout.of(problem.actions), cells)  # type: ignore[call-arg]
