"""A number that changes over a set number of steps. It never depends on the budget, so a run can be extended."""

from typing import Self

import attrs


@attrs.frozen
class Schedule:
    """Moves in a straight line from `first` to `last` over `steps` steps, and stays there."""

    first: float
    last: float
    steps: int

    @classmethod
    def of(cls, first: float, last: float | None, steps: int) -> Self:
        """Without `last`, a constant."""
        return cls(float(first), float(first if last is None else last), steps)

    def at(self, step: int) -> float:
        return self.last if step >= self.steps else self.first + (self.last - self.first) * (step / self.steps)
