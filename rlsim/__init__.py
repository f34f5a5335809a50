"""Reinforcement-learning experiments that are compiled, recorded step by step, and exactly repeatable.

Names are imported when they are first used, so that a command only waits for the libraries it needs.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlsim.api.authoring import check as check
    from rlsim.api.authoring import new as new
    from rlsim.api.comparing import compare as compare
    from rlsim.api.comparing import evaluate as evaluate
    from rlsim.api.comparing import sweep as sweep
    from rlsim.api.drawing import plot as plot
    from rlsim.api.drawing import replay as replay
    from rlsim.api.drawing import report as report
    from rlsim.api.exporting import export as export
    from rlsim.api.listing import list_plugins as list_plugins
    from rlsim.api.proving import diff as diff
    from rlsim.api.proving import explain as explain
    from rlsim.api.proving import verify as verify
    from rlsim.api.recording import Recording as Recording
    from rlsim.api.recording import info as info
    from rlsim.api.recording import open as open
    from rlsim.api.running import fork as fork
    from rlsim.api.running import recover as recover
    from rlsim.api.running import resume as resume
    from rlsim.api.running import run as run
    from rlsim.contract.agent import Agent as Agent
    from rlsim.contract.agent import Step as Step
    from rlsim.contract.environment import Environment as Environment
    from rlsim.contract.environment import Outcome as Outcome
    from rlsim.contract.errors import InputError as InputError
    from rlsim.contract.errors import Interrupted as Interrupted
    from rlsim.contract.errors import RunError as RunError
    from rlsim.contract.hooks import hookimpl as hookimpl
    from rlsim.contract.policy import GradientPolicy as GradientPolicy
    from rlsim.contract.policy import Policy as Policy
    from rlsim.contract.policy import ValuePolicy as ValuePolicy
    from rlsim.contract.problem import Problem as Problem
    from rlsim.contract.rng import Rng as Rng
    from rlsim.contract.settings import AUTO as AUTO
    from rlsim.contract.settings import Auto as Auto
    from rlsim.contract.settings import argument as argument
    from rlsim.contract.settings import attached as attached
    from rlsim.contract.settings import options as options
    from rlsim.contract.settings import setting as setting
    from rlsim.contract.spaces import Array as Array
    from rlsim.contract.spaces import Box as Box
    from rlsim.contract.spaces import Coordinate as Coordinate
    from rlsim.contract.spaces import Dimension as Dimension
    from rlsim.contract.spaces import Discrete as Discrete
    from rlsim.contract.spaces import Group as Group
    from rlsim.contract.spaces import Space as Space

_HOMES = {
    "api.authoring": "check new",
    "api.comparing": "compare evaluate sweep",
    "api.drawing": "plot replay report",
    "api.exporting": "export",
    "api.listing": "list_plugins",
    "api.proving": "diff explain verify",
    "api.recording": "Recording info open",
    "api.running": "fork recover resume run",
    "contract.agent": "Agent Step",
    "contract.environment": "Environment Outcome",
    "contract.errors": "InputError Interrupted RunError",
    "contract.hooks": "hookimpl",
    "contract.policy": "GradientPolicy Policy ValuePolicy",
    "contract.problem": "Problem",
    "contract.rng": "Rng",
    "contract.settings": "AUTO Auto argument attached options setting",
    "contract.spaces": "Array Box Coordinate Dimension Discrete Group Space",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
_MODULES = ("gymnasium", "math", "parts", "scene")
__all__ = [name for name in _HOME_OF if name != "open"]  # which would hide Python's own


def __dir__() -> list[str]:
    return [*_HOME_OF, *_MODULES]


def _look_up(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"rlsim.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'rlsim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rlsim.{_HOME_OF[name]}"), name)


if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __getattr__ = _look_up

if hasattr(sys.modules.get("gymnasium"), "registry"):  # it has no entry points, so this is what adds rlsim/NAME-v0
    importlib.import_module("rlsim.interop.exported").register()
