"""Explains why the loop stopped: which plugin did what, in which run and at which step."""

import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlsim.contract import rng
from rlsim.contract.errors import RunError
from rlsim.contract.plugin import HELD
from rlsim.contract.rows import DtypeMismatch, ShapeMismatch, has_mutables
from rlsim.contract.spaces import Discrete
from rlsim.engine import loop as loop_module
from rlsim.engine import object_loop, trees
from rlsim.engine.buffers import STREAM
from rlsim.engine.loop import BatchLoop
from rlsim.engine.templates import opaque
from rlsim.engine.validation import BAD_OBSERVATION, ContractError
from rlsim.loading.plugin_errors import describe
from rlsim.loading.plugin_set import PluginSet

_LOOP_FILES = loop_module.__file__, object_loop.__file__
_ROLES = {rng.ENVIRONMENT: "environment", rng.RESET: "environment", rng.POLICY: "policy", rng.AGENT: "agent"}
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


class PluginError(RunError):
    """A plugin stopped a run that can be played up to `step`. With the `wider` types of fields, it would not have."""

    def __init__(self, message: str, step: int = 0, wider: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.step = step
        self.wider = wider or {}


def wider_types(error: DtypeMismatch | ShapeMismatch, batched: Mapping[str, Any]) -> dict[str, Any]:
    path = error.args[0]
    role = path.partition("/")[0]
    if role not in batched:
        return {}
    if isinstance(error, DtypeMismatch):
        field = dict(trees.leaves(batched[role], role))[path]
        return {trees.field_name(path): np.int64 if field.dtype == bool else np.float64}
    return opaque(role) if has_mutables(batched[role]) else {}


def _mismatch(error: DtypeMismatch | ShapeMismatch) -> str:
    owner, *fields = error.args[0].split("/")
    name = ".".join([HELD.get(owner, owner), *fields])
    if isinstance(error, DtypeMismatch):
        remedy = ". Start it as a float, such as 0.0" if owner in HELD else ""
        return f"its {name} is not a whole number{remedy}"
    source = "it started with" if owner in HELD else "describe() gives"
    return f"its {name} does not have the shape that {source}. {_RETURNS.get(owner, '')}".rstrip(". ")


def culprit(loop: BatchLoop) -> str:
    """The role whose code the loop last called."""
    return _ROLES[int(loop.cursor[STREAM])]


def plugin_error(
    error: BaseException, loop: BatchLoop, plugins: PluginSet, batched: Mapping[str, Any], runs: range
) -> PluginError:
    stream, tick, lane = loop.cursor.tolist()
    copy, run = divmod(lane, len(runs))
    step = tick * loop.copies + copy
    role = culprit(loop)
    who = f"The {role} {plugins.refs[role].name}"
    if role == "agent":
        who += f", teaching the policy {plugins.refs['policy'].name},"
    wider = {}
    if isinstance(error, ContractError):
        what = f"{error.args[0]}: {np.array2string(np.asarray(error.args[1]), threshold=12)}"
        if error.args[0] == BAD_OBSERVATION and plugins.problem.observations == Discrete(1):
            what += ". Give `observations` in describe(), or define observe() to return 0"
        if stream == rng.POLICY and step == loop.forced_step:
            who = "The fork"
            what = what.replace("its action", "the forced action")
    elif isinstance(error, DtypeMismatch | ShapeMismatch):
        wider = wider_types(error, batched)
        what = _mismatch(error)
    elif traceback.extract_tb(error.__traceback__)[-1].filename in _LOOP_FILES:  # on taking a result apart
        what = f"it returned the wrong thing ({error}). {_RETURNS['action' if role == 'policy' else role]}"
    else:
        what = describe(error)
    playable_ticks = tick - 1 if stream == rng.RESET else tick
    return PluginError(f"{who} failed in run {runs[run]} at step {step}: {what}.", playable_ticks * loop.copies, wider)
