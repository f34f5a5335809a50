"""Explains why a tile stopped: which plugin did what, in which run and at which step."""

import traceback
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract import rng
from rlsim.contract.errors import RunError
from rlsim.contract.rows import Inexact, Misshapen, has_records
from rlsim.contract.spaces import Discrete
from rlsim.engine.banks import HELD, leaves, opaque
from rlsim.engine.outfit import BANKS
from rlsim.engine.tile import CULPRIT, Tile, Violation
from rlsim.experiment.blame import describe
from rlsim.experiment.cast import Cast

_ROLES = {rng.ENVIRONMENT: "environment", rng.RESET: "environment", rng.POLICY: "policy", rng.AGENT: "agent"}
_ENGINE = Path(__file__).parent
_RETURNS = {
    "environment": "step() must return Outcome(state, reward, terminated), with a state like that of reset(), "
    "or 0 in both if there is none",
    "observation": "observe(), or else the state, must be an int for a Discrete space and otherwise one number for "
    "each element",
    "info": "Outcome.info must be a tuple with one number for each name in Problem.info",
    "reward": "Outcome.reward must be one number",
    "action": "act() must return (action, probability)",
    "policy": "A policy's learn() or ascend() must return its memory, laid out as start() made it",
    "agent": "An agent's learn() must return (notes, memory), with notes laid out as start() made them",
}


class Fault(RunError):
    """A plugin stopped a run that can be played up to `step`. `widen` gives the type that a field needs."""

    def __init__(self, message: str, step: int = 0, widen: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.step, self.widen = step, widen or {}


def _wider(tile: Tile, path: str) -> dict[str, Any]:
    fields = {name: field for role, bank in BANKS.items() for name, field in leaves(getattr(tile, bank), role)}
    return {path: np.int64 if fields[path].dtype == bool else np.float64} if path in fields else {}


def _misfit(error: Inexact | Misshapen, widens: bool) -> str:
    owner, *fields = error.args[0].split("/")
    name = ".".join([HELD.get(owner, owner), *fields])
    if isinstance(error, Inexact):
        return f"its {name} is not a whole number" + ". Start it as a float, such as 0.0" * widens
    source = "it started with" if owner in BANKS else "describe() gives"
    return f"its {name} does not have the shape that {source}. {_RETURNS.get(owner, '')}".rstrip(". ")


def _raised_in(error: BaseException) -> Path:
    return Path(traceback.extract_tb(error.__traceback__)[-1].filename)


def culprit(tile: Tile) -> str:
    """The role whose code the loop last called."""
    return _ROLES[int(tile.cursor[CULPRIT])]


def fault(error: BaseException, tile: Tile, cast: Cast, first_run: int) -> Fault:
    stream, step, lane = tile.cursor.tolist()
    role, widen = culprit(tile), {}
    who = f"The {role} {cast.found[role].name}"
    if role == "agent":
        who += f", teaching the policy {cast.found['policy'].name},"
    if isinstance(error, Violation):
        what = f"{error.args[0]}: {np.array2string(np.asarray(getattr(tile, error.args[1])[lane]), threshold=12)}"
        if error.args[1] == "next_observation" and cast.problem.observations == Discrete(1):
            what += ". Give `observations` in describe(), or define observe() to return 0"
        if stream == rng.POLICY and step == tile.forced_step:
            who, what = "The fork", what.replace("its action", "the forced action")
    elif isinstance(error, Inexact | Misshapen):
        widen = _wider(tile, error.args[0]) if isinstance(error, Inexact) else {}
        owner = error.args[0].partition("/")[0]
        if not widen and owner in BANKS and has_records(getattr(tile, BANKS[owner])):
            widen = opaque(owner)
        what = _misfit(error, bool(widen))
    elif _raised_in(error) == _ENGINE / "tile.py":  # on taking apart what a plugin returned
        what = f"it returned the wrong thing ({error}). {_RETURNS['action' if role == 'policy' else role]}"
    else:
        what = describe(error)
    return Fault(f"{who} failed in run {first_run + lane} at step {step}: {what}.", step - (stream == rng.RESET), widen)
