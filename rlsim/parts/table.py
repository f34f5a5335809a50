"""A table of visits and values for each state and action, which `eg`, `ucb` and `thompson` share."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.math import sqrt
from rlsim.contract.policy import ValuePolicy
from rlsim.contract.rng import Rng
from rlsim.contract.rows import stretch
from rlsim.contract.sampling import best
from rlsim.contract.settings import AUTO, Auto, setting
from rlsim.contract.spaces import Array, element_names, integer_elements
from rlsim.parts.grid import make_action_grid, make_grid, resolve_bins
from rlsim.parts.normalizers import RunningRange, Unchanged, unknown_ranges
from rlsim.parts.vectors import scale

MOST_ENTRIES = 200_000_000  # 3.2 GB

_LOWEST = -sys.float_info.max  # above only what is not allowed

Range = tuple[float, float]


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


@attrs.frozen(kw_only=True)
class TablePolicy(ValuePolicy):
    """A subclass defines `rank`, and plays the best by it unless it defines `act` too."""

    init: Literal["full", "free"] = setting("full", "full tries every allowed action of a state before choosing")
    initial_value: float = setting(0.0, "the value of an action that has not been tried")
    step_size: float | None | Auto = setting(
        AUTO,
        "weight of the newest target; none is the plain average, as auto is on a bandit (else 0.1)",
        above=0,
        at_most=1,
    )
    forgetting: float = setting(
        1.0, "factor on a state's old visits at each new one, such as 0.99; 1 forgets nothing", at_least=0.5, at_most=1
    )
    bins: int | list[int] | Auto = setting(AUTO, "cells for each continuous observation; auto is 6", at_least=1)
    action_bins: int | list[int] | Auto = setting(
        AUTO, "values for each continuous action, both ends included; auto is 5, or 8 on a circle", at_least=1
    )
    bin_range: dict[str, Any] | Range | list[Range] | Literal["observed"] | None | Auto = setting(
        AUTO,
        "what bins span: [low,high] for all observations, a list of one for each, or {NAME=[low,high]}. "
        "Where there is no typical range, auto is what has been observed, and none is the bounds",
    )

    def prepare(self) -> Self:
        seen, done = self.problem.observations, self.problem.actions
        bins, action_bins = (
            resolve_bins(seen, self.bins, "bins", 6, 8),
            resolve_bins(done, self.action_bins, "action_bins", 5, 8),
        )
        counts = [*(bins or [getattr(seen, "count", 1)]), *(action_bins or [self.problem.choices])]
        if (digits := sum(map(math.log10, counts))) > math.log10(MOST_ENTRIES):
            entries = f"{math.prod(counts):,}" if digits < 30 else f"about 10^{digits:.0f}"
            raise InputError(
                f"The table would have {entries} entries, and the most is {MOST_ENTRIES:,}. "
                "Use fewer bins and action_bins, or the policy pg."
            )
        step_size = (None if self.problem.bandit else 0.1) if self.step_size == AUTO else self.step_size
        ready = attrs.evolve(
            self, bins=bins or self.bins, action_bins=action_bins or self.action_bins, step_size=step_size
        )
        if self.bin_range == AUTO:
            ready = attrs.evolve(ready, bin_range="observed" if ready._measurable().any() else None)
        _ = ready.states, ready.actions  # these refuse what cannot be binned
        return ready

    def _measurable(self) -> Array:
        """The binned dimensions that have only bounds. One without bounds might drift for ever, and is refused."""
        space = self.problem.observations
        widths = np.array([element.high - element.low for element in space.elements])
        counts = np.array(self.bins if isinstance(self.bins, list) else 1)
        one_bin_each = integer_elements(space) & (widths < counts)
        measurable: Array = unknown_ranges(space) & (widths < 1e30) & (counts > 1) & ~one_bin_each
        return measurable

    def _ranges(self) -> dict[str, Range]:
        names = element_names(self.problem.observations)
        given: Any = {} if self.bin_range in (None, "observed") else self.bin_range
        if not isinstance(given, dict):
            pairs = [given] * len(names) if isinstance(given, tuple) else given
            if len(pairs) != len(names):
                raise InputError(f"bin_range needs one [low,high], or one for each of: {', '.join(names[:12])}.")
            given = dict(zip(names, pairs, strict=True))
        known = [*names, *element_names(self.problem.actions)]
        for name, pair in given.items():
            if name not in known:
                raise unknown("dimension", name, known)
            if np.shape(pair) != (2,) or np.asarray(pair).dtype.kind not in "if" or not pair[0] < pair[1]:
                raise InputError(f"bin_range of {name} must be [low,high], with low below high.")
        return dict(given)

    @cached_property
    def states(self) -> Any:
        grid = make_grid(self.problem.observations, self.bins, False, self._ranges())  # type: ignore[arg-type]
        if self.bin_range != "observed":
            return grid
        measured = self._measurable()  # the normalizer puts these between 0 and 1
        spacing = np.where(measured, 1 / grid.counts, grid.spacing)
        return attrs.evolve(grid, first=np.where(measured, spacing / 2, grid.first), spacing=spacing)

    @cached_property
    def normalizer(self) -> RunningRange | Unchanged:
        return RunningRange.of(self._measurable()) if self.bin_range == "observed" else Unchanged()

    def state(self, table: Table, observation: Any) -> int:
        """The table's row for an observation."""
        return int(self.states.cell(self.normalizer.apply(table.extent, observation)))

    def adapt_to(self, memory: Table, observation: Any) -> Table:
        self.normalizer.update(memory.extent, observation)
        return memory

    @cached_property
    def actions(self) -> Any:
        return make_action_grid(self.problem, self.action_bins, self._ranges())  # type: ignore[arg-type]

    @cached_property
    def ranking(self) -> Array:
        """Scratch space with a number for each action."""
        return np.zeros(self.actions.count)

    @cached_property
    def restricted(self) -> bool:
        return self.problem.restricted

    @cached_property
    def tries_all(self) -> bool:
        return self.init == "full"

    @cached_property
    def recency(self) -> float:
        """`step_size`, or 0 for the plain average."""
        return float(self.step_size or 0)

    def start(self, rng: Rng) -> Table:
        shape = self.states.count, self.actions.count
        values = np.full(shape, self.initial_value) if self.initial_value else np.zeros(shape)
        return Table(np.zeros(shape), values, np.zeros(shape[0]), 0, 0, 0.0, 0.0, 0.0, self.normalizer.start())

    def rank(self, table: Table, state: int, scores: Array) -> None:
        """Fill in a score for each action of a state."""
        raise NotImplementedError

    def row(self, table: Table, state: int) -> tuple[Array, Array]:
        """A state's visits and values. They are visibly as long as `ranking`, which frees loops of bounds checks."""
        visits, values, count = table.visits[state], table.values[state], len(self.ranking)
        if min(len(visits), len(values)) < count:
            raise IndexError("the table has too few actions")
        return stretch(visits, 0, count), stretch(values, 0, count)

    def ranked(self, table: Table, observation: Any, allowed: Array) -> Array:
        """The scores of `rank`, and minus infinity for actions that are not allowed."""
        self.rank(table, self.state(table, observation), self.ranking)
        return self.masked(self.ranking, allowed)

    def masked(self, scores: Array, allowed: Array) -> Array:
        if self.restricted:
            cells = self.actions.allowed_cells(allowed)
            for cell in range(min(len(scores), len(cells))):
                scores[cell] = scores[cell] if cells[cell] else -math.inf
        return scores

    def act(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        cell, chance = best(self.ranked(memory, observation, allowed), rng)
        return self.actions.point(cell), chance

    def estimate(self, visits: float, value: float) -> float:
        """What an action is believed to be worth."""
        return value

    def likeliest(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        """The best estimate, with no exploring. Under init=full, an untried action comes first, or if frozen, last."""
        visits, values = self.row(memory, self.state(memory, observation))
        untried = _LOWEST if self.is_frozen else math.inf
        for cell in range(len(self.ranking)):
            is_untried = self.tries_all and visits[cell] == 0
            self.ranking[cell] = untried if is_untried else self.estimate(visits[cell], values[cell])
        cell, chance = best(self.masked(self.ranking, allowed), rng)
        return self.actions.point(cell), chance

    def listed_actions(self) -> Sequence[Any] | Array:
        points: Sequence[Any] | Array = self.actions.points()
        return points

    def probability(self, memory: Table, observation: Any, allowed: Array, action: Any) -> float:
        if not self.actions.holds(action):
            return 0.0
        return float(self.probabilities(memory, observation, allowed)[self.actions.cell(action)])

    def value(self, memory: Table, observation: Any, action: Any) -> float:
        return float(memory.values[self.state(memory, observation), self.actions.cell(action)])

    def best_value(self, memory: Table, observation: Any, allowed: Array) -> float:
        values, highest = memory.values[self.state(memory, observation)], -math.inf
        cells = self.actions.allowed_cells(allowed)
        for action in range(len(values)):
            if values[action] > highest and (not self.restricted or cells[action]):
                highest = values[action]
        return highest

    def learn(self, memory: Table, observation: Any, action: Any, target: float) -> Table:
        state, cell = self.state(memory, observation), self.actions.cell(action)
        visits, values = memory.visits[state], memory.values[state]
        repeat = visits[cell] > 0
        if self.forgetting < 1:
            scale(visits, self.forgetting)
        visits[cell] += 1
        memory.state_visits[state] = memory.state_visits[state] * self.forgetting + 1
        before = values[cell]
        if self.recency and (repeat or not self.tries_all):
            values[cell] += self.recency * (target - before)
        else:
            values[cell] = before + (target - before) / visits[cell] if repeat else target
        if not abs(values[cell]) < math.inf:
            raise ValueError("learning has diverged: a value is no longer finite")
        steps = memory.steps + 1
        mean = memory.mean + (target - memory.mean) / steps
        within = memory.within + ((target - before) * (target - values[cell]) if repeat else 0.0)
        overall = memory.overall + (target - memory.mean) * (target - mean)
        return Table(
            memory.visits,
            memory.values,
            memory.state_visits,
            steps,
            memory.repeats + int(repeat),
            within,
            mean,
            overall,
            memory.extent,
        )

    def deviation(self, table: Table) -> float:
        """The pooled standard deviation of targets within an entry.

        The spread of all targets counts as one more sample, so there is an estimate before any entry has two.
        """
        return sqrt(max(table.within + table.overall / max(table.steps, 1), 0.0) / (table.repeats + 1))

    def scores(self, memory: Table, observation: Any, allowed: Array) -> Mapping[str, Any]:
        state = self.state(memory, observation)
        visits, values = memory.visits[state], memory.values[state]
        if self.recency:
            return {"visits": visits, "value": values}
        return {"visits": visits, "total reward": visits * values, "average": values}
