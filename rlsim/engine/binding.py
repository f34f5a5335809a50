"""Decides which stages of the loop are compiled, and says why when a plugin cannot be."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from rlsim.contract.errors import log
from rlsim.engine import banks
from rlsim.engine.team import Team

if TYPE_CHECKING:
    from rlsim.engine.compiler.program import Program

# Each stage that calls plugins, and whose code it runs. The first is blamed if it does not compile.
_STAGES = {"reset": ["environment"], "move": ["environment"], "act": ["policy"], "learn": ["agent", "policy"]}


def _program(team: Team, interpreted: Collection[str]) -> "Program":
    from rlsim.engine.compiler.program import Program  # imports Numba, which --interpret does without

    stages = {stage: not any(role in interpreted for role in roles) for stage, roles in _STAGES.items()}
    return Program(team.tile, "advance", stages, team.cast.title)


def compile_loop(team: Team) -> "Program":
    """A plugin is compiled whole or not at all, as compiled code would not see what its other methods change."""
    cast = team.cast
    interpreted = {role for role in cast.found if not getattr(cast, role).compiled}
    foreign = [role for role in cast.found if role not in interpreted and banks.is_foreign(team.bank(role))]
    reasons = dict.fromkeys(foreign, "It holds more than numbers and arrays")
    program = _program(team, {*interpreted, *foreign})
    if failed := {_STAGES[stage][0]: why for stage, why in reversed(program.failures.items())}:
        if "agent" in failed and failed["agent"] == failed.get("policy"):
            del failed["agent"]
        reasons |= failed
        if any(stage not in program.failures for stage, roles in _STAGES.items() if failed.keys() & roles):
            program = _program(team, {*interpreted, *reasons})
    for role, why in reasons.items():
        log.warning("The %s %s runs interpreted, which is slower. %s.", role, cast.found[role].name, why)
    return program
