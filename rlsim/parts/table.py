"""What `eg`, `ucb` and `thompson` share: the settings, bins and masks of a policy that keeps a table of values."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.math import sqrt
from rlsim.contract.policy import ValuePolicy
from rlsim.contract.rng import Rng
from rlsim.contract.sampling import random_argmax
from rlsim.contract.settings import AUTO, Auto, setting
from rlsim.contract.spaces import Array, element_names, integer_elements
from rlsim.parts.grid import Grid, make_action_grid, make_grid, resolve_bins
from rlsim.parts.normalizers import RunningRange, Unchanged, unknown_ranges
from rlsim.parts.table_values import Table, TableValues
from rlsim.parts.tile_values import TileValues
from rlsim.parts.uniform import count_allowed, random_allowed

MOST_ENTRIES = 200_000_000  # 3.2 GB

Range = tuple[float, float]


@attrs.frozen(kw_only=True)
class TablePolicy(ValuePolicy):
    """A subclass defines `priorities`, and plays the highest unless it defines `act` too."""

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
        observation_space = self.problem.observations
        bins = resolve_bins(observation_space, self.bins, "bins", 6, 8)
        action_bins = self.resolved_action_bins()
        counts = [*(bins or [getattr(observation_space, "count", 1)]), *(action_bins or [self.problem.choices])]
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

    def resolved_action_bins(self) -> list[int]:
        return resolve_bins(self.problem.actions, self.action_bins, "action_bins", 5, 8)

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
        given: Any = {} if self.bin_range in (None, "observed", AUTO) else self.bin_range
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

    def range_normalizer(self) -> RunningRange | Unchanged:
        return RunningRange(self._measurable()) if self.bin_range == "observed" else Unchanged()

    def tile_values(self, tilings: int) -> TileValues:
        if not isinstance(self.states, Grid):
            raise InputError("tilings need observations that are numbers. Those of a Discrete space have a row each.")
        if self.step_size is None or self.forgetting < 1:
            raise InputError("Tiles keep no plain average. Give step_size a number, and leave out forgetting.")
        tiles = TileValues(
            self.states, self.range_normalizer(), tilings, self.actions.count, self.initial_value, self.recency
        )
        if (entries := tiles.rows * tiles.cells) > MOST_ENTRIES:
            raise InputError(f"The tiles would have {entries:,} entries, and the most is {MOST_ENTRIES:,}. Use fewer.")
        return tiles

    def value_function(self) -> Any:
        return TableValues(
            states=self.states,
            normalizer=self.range_normalizer(),
            cells=self.actions.count,
            initial_value=self.initial_value,
            recency=self.recency,
            forgetting=self.forgetting,
            tries_all=self.tries_all,
        )

    @cached_property
    def q(self) -> Any:
        """Where the values are kept."""
        return self.value_function()

    def state(self, table: Table, observation: Any) -> int:
        """The table's row for an observation."""
        return int(self.q.state(table, observation))

    def adapt_to(self, memory: Any, observation: Any) -> Any:
        return self.q.adapt_to(memory, observation)

    @cached_property
    def actions(self) -> Any:
        return make_action_grid(self.problem, self.action_bins, self._ranges())  # type: ignore[arg-type]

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

    def start(self, rng: Rng) -> Any:
        return self.q.start(rng)

    def priorities(self, table: Table, state: int) -> Array:
        """A new array with a number for each action of a state."""
        raise NotImplementedError

    def masked(self, priorities: Array, allowed: Array) -> Array:
        """With minus infinity for the actions that are not allowed."""
        return np.where(self.actions.allowed_cells(allowed), priorities, -math.inf) if self.restricted else priorities

    def count_allowed(self, allowed: Array) -> int:
        return count_allowed(self.actions.allowed_cells(allowed)) if self.restricted else int(self.actions.count)

    def random_allowed(self, allowed: Array, count: int, rng: Rng) -> int:
        """The cell of one of the `count` allowed actions, uniformly."""
        return (
            random_allowed(self.actions.allowed_cells(allowed), count, rng) if self.restricted else rng.integers(count)
        )

    def allowed_priorities(self, memory: Table, observation: Any, allowed: Array) -> Array:
        return self.masked(self.priorities(memory, self.state(memory, observation)), allowed)

    def act(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        cell, probability = random_argmax(self.allowed_priorities(memory, observation, allowed), rng)
        return self.actions.point(cell), probability

    def estimate(self, visits: float, value: float) -> float:
        """What an action is believed to be worth."""
        return value

    def likeliest(self, memory: Table, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        """The best estimate, with no exploring."""
        state = self.state(memory, observation)
        estimates = memory.values[state].copy()
        for cell, visits in enumerate(memory.visits[state]):
            if self.tries_all and visits == 0:
                estimates[cell] = self.untried_estimate
            else:
                estimates[cell] = self.estimate(visits, estimates[cell])
        cell, probability = random_argmax(self.masked(estimates, allowed), rng)
        return self.actions.point(cell), probability

    def listed_actions(self) -> Sequence[Any] | Array:
        points: Sequence[Any] | Array = self.actions.points()
        return points

    def probability(self, memory: Table, observation: Any, allowed: Array, action: Any) -> float:
        if not self.actions.holds(action):
            return 0.0
        return float(self.probabilities(memory, observation, allowed)[self.actions.cell(action)])

    def value(self, memory: Any, observation: Any, action: Any) -> float:
        return float(self.q.estimates(memory, observation)[self.actions.cell(action)])

    def best_value(self, memory: Any, observation: Any, allowed: Array) -> float:
        highest = -math.inf
        for value in self.masked(self.q.estimates(memory, observation), allowed):
            highest = max(highest, value)
        return highest

    def learn(self, memory: Any, observation: Any, action: Any, target: float) -> Any:
        return self.q.learn(memory, observation, self.actions.cell(action), target)

    def deviation(self, table: Table) -> float:
        """The pooled standard deviation of targets within an entry.

        The spread of all targets counts as one more sample, so there is an estimate before any entry has two.
        """
        return sqrt(max(table.within + table.overall / max(table.steps, 1), 0.0) / (table.repeats + 1))

    def scores(self, memory: Any, observation: Any, allowed: Array) -> Mapping[str, Any]:
        scores: Mapping[str, Any] = self.q.scores(memory, observation)
        return scores
