"""What if: the same past and the same noise, with other settings or one forced action from some step on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from rlsim.contract.errors import InputError
from rlsim.engine import banks
from rlsim.engine.experiment import Experiment, as_action
from rlsim.engine.recorder import OnCommit
from rlsim.engine.simulation import Simulation
from rlsim.experiment.cast import assemble
from rlsim.experiment.settings import route, values_of
from rlsim.history.continuation import continued
from rlsim.history.history import History
from rlsim.history.launch import checked_budget
from rlsim.history.write import record, require_disk
from rlsim.recording.claim import claim
from rlsim.recording.header import Budget, Fork, Header, jsonable


def _forked(parent: Experiment, at: int, given: Mapping[str, Any], action: Any, budget: Budget) -> Experiment:
    """The parent's later forks still happen, but for their changes to the settings that are given here."""
    header = parent.header
    changes = route(given, {role: one.cls for role, one in parent.found.items()})
    cast = assemble(parent.found, header.settings(at) | changes, trusted=False)
    resolved = {
        f"{role}.{name}": value for role in cast.found for name, value in values_of(getattr(cast, role)).items()
    }
    if action is not None:
        action = jsonable(as_action(header.problem.actions, action) + getattr(header.problem.actions, "start", 0))
    later = [
        attrs.evolve(fork, settings={key: value for key, value in fork.settings.items() if key not in changes})
        for fork in header.forks[parent.era(at) :]
    ]
    forks = *header.forks[: parent.era(at)], Fork(at, {key: resolved[key] for key in changes}, action), *later
    child = Experiment(attrs.evolve(header, forks=forks, budget=budget), parent.found)
    child.cast(at)
    return child


def _budget(parent: History, at: int, steps: int | None, changed: bool) -> Budget:
    if at > parent.steps:
        raise InputError(f"There is no step {at}: {parent.path} has {parent.steps:,} steps.")
    if steps and at > parent.lengths.min():
        raise InputError(f"One run ended at step {parent.lengths.min():,}. With --steps, fork no later than that.")
    budget = checked_budget(steps, None, parent.header) if steps else parent.header.budget
    if budget.steps and budget.steps < at + changed:
        raise InputError(f"The fork would end before anything changes. Give --steps, the new total, above {at:,}.")
    return budget


def _require_possible(simulation: Simulation, header: Header, fork: Fork) -> None:
    for team in simulation.teams:
        if banks.is_foreign(team.bank("environment")) and any(key.startswith("environment.") for key in fork.settings):
            raise InputError(
                "This environment was built with its settings, so a fork cannot change them. Start a new run."
            )
        if fork.action is not None and header.problem.restricted:
            action = as_action(header.problem.actions, fork.action).reshape(-1)
            barred = team.tile.playing > [team.tile.mask.permits(row, action) for row in team.tile.next_allowed]
            if barred.any():
                raise InputError(
                    f"Action {fork.action} is not allowed in run {team.runs[barred.argmax()]} at step {fork.step}."
                )


def fork(
    parent: History,
    at: int,
    out: Path,
    settings: Mapping[str, Any],
    action: Any,
    steps: int | None,
    force: bool,
    threads: int | None,
    on_commit: OnCommit | None,
) -> Path:
    budget = _budget(parent, at, steps, bool(settings) or action is not None)
    child = _forked(parent.experiment, at, settings, action, budget)
    with claim(out, force, [parent.path, *child.named_files()]) as held:
        require_disk(child.header, 0, held.path)
        with continued(parent, child, at, held, threads) as simulation:
            _require_possible(simulation, child.header, child.header.forks[child.era(at) - 1])
            held.publish()
            return record(held, out, simulation, on_commit)
