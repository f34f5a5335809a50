"""Stops an experiment whose runs depend on one another, by playing a few steps of one run again on its own."""

from typing import Any

import numpy as np

from rlsim.compiler.dependencies import is_built_in, members
from rlsim.contract.errors import RunError
from rlsim.contract.plugin import ROLES
from rlsim.engine.doubts import NEVER
from rlsim.engine.simulation import Simulation

_SPAN = 13  # ticks; a prime, so that a counter with a short cycle is out of phase
_GROWTH = 8  # of the step at which each audit begins


class DependentRuns(RunError):
    """A run gives other values alone than beside the others."""


def _is_built_in(cls: type) -> bool:
    return cls.__module__ == "builtins" or is_built_in(cls.__module__)


def _changeable(plugin: Any) -> list[str]:
    """The attributes of a plugin's own classes that could hold what changes."""
    names = {name for cls in type(plugin).__mro__ if not _is_built_in(cls) for name in vars(cls) if "__" not in name}
    return [name for name, value in members(plugin, names).items() if isinstance(value, np.ndarray | list | dict | set)]


class Audit:
    """Call `begin` before each block and `end` after it. It needs snapshots of every plugin."""

    def __init__(self, simulation: Simulation, enabled: bool = True) -> None:
        self._simulation = simulation
        self._suspects = [role for role in ROLES if not _is_built_in(type(getattr(simulation.plugins, role)))]
        possible = self._suspects and len(simulation.runs) > 1 and simulation.can_snapshot
        self._due = simulation.step if enabled and possible else NEVER
        self._under_way = False

    def begin(self, last: int) -> int:
        """Returns the step that the block must not go past. The final audit ends at `last`."""
        step = self._simulation.step
        self._under_way = step >= self._due
        if not self._under_way:
            return self._due
        self._simulation.set_origin()
        span = _SPAN * self._simulation.copies
        self._due = _GROWTH * (step + span)
        if step + span < last:
            self._due = min(self._due, last - span)
        return step + span

    def end(self) -> None:
        if not self._under_way:
            return
        simulation = self._simulation
        run = simulation.shards[0].runs[-1]
        alone = simulation.played_again(range(run, run + 1)).snapshot()
        together = simulation.shard_snapshot(simulation.shards[0])
        if not all(np.array_equal(values[0], together[name][-1], equal_nan=True) for name, values in alone.items()):
            raise DependentRuns(self._explanation(run))

    def _explanation(self, run: int) -> str:
        plugins = self._simulation.plugins
        who = " or ".join(f"the {role} {plugins.refs[role].name}" for role in self._suspects)
        places = [f"self.{name}" for role in self._suspects for name in _changeable(getattr(plugins, role))]
        return (
            f"By step {self._simulation.step:,}, run {run} has other values when it is played alone, so the runs "
            f"depend on one another. It seems that {who} has hidden state, in {', '.join([*places, 'a global'])} or a "
            "random generator of its own. Keep what changes in the state or memory, and draw only from rng."
        )
