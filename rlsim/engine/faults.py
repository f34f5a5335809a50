"""Explains why a tile stopped: which plugin did what, in which run and at which step."""

from typing import Any

import numpy as np

from rlsim.contract import rng
from rlsim.contract.errors import RunError
from rlsim.contract.rows import Inexact, Misshapen
from rlsim.engine.banks import leaves
from rlsim.engine.outfit import BANKS
from rlsim.engine.tile import Tile, Violation
from rlsim.experiment.blame import describe
from rlsim.experiment.cast import Cast

_ROLES = {rng.ENVIRONMENT: "environment", rng.RESET: "environment", rng.POLICY: "policy", rng.AGENT: "agent"}


class Fault(RunError):
    """A plugin stopped a run that can be played up to `step`. `widen` maps a field that needs a wider type to that type."""

    def __init__(self, message: str, step: int = 0, widen: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.step, self.widen = step, widen or {}


def _wider(tile: Tile, path: str) -> dict[str, Any]:
    fields = {name: field for role, bank in BANKS.items() for name, field in leaves(getattr(tile, bank), role)}
    return {path: np.int64 if fields[path].dtype == bool else np.float64} if path in fields else {}


def fault(error: BaseException, tile: Tile, cast: Cast, first_run: int) -> Fault:
    stream, step, lane = tile.cursor.tolist()
    role, widen = _ROLES[stream], {}
    who = f"The {role} {cast.found[role].name}"
    if role == "agent":
        who += f", teaching the policy {cast.found['policy'].name},"
    if isinstance(error, Violation):
        what = f"{error.args[0]}: {np.array2string(np.asarray(getattr(tile, error.args[1])[lane]), threshold=12)}"
        if stream == rng.POLICY and step == tile.forced_step:
            who, what = "The fork", what.replace("its action", "the forced action")
    elif isinstance(error, Inexact | Misshapen):
        path = error.args[0]
        widen = _wider(tile, path) if isinstance(error, Inexact) else {}
        owner, _, field = path.partition("/")
        name = {"environment": "state", "policy": "memory", "agent": "notes"}.get(owner, owner) + f".{field}" * bool(
            field
        )
        if isinstance(error, Misshapen):
            what = (
                f"its {name} does not have the shape that {'it started with' if owner in BANKS else 'describe() gives'}"
            )
        else:
            what = f"its {name} is not a whole number" + ". Start it as a float, such as 0.0" * bool(widen)
    else:
        what = describe(error)
        if isinstance(error, IndexError) and "line" not in what:
            what += ". Run with --interpret to see the line"
    return Fault(f"{who} failed in run {first_run + lane} at step {step}: {what}.", step - (stream == rng.RESET), widen)
